"""Loading a transformers model, and scoring and sampling with it: encoder-decoder or causal."""

import contextlib
import math
from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from random import Random
from typing import Any

import torch
import transformers
from torch import Tensor

from collect.engines.base import Asked, Got, Reply, Request, Sample, Scores, StoppedError
from collect.engines.tokens import Tokens, onward_tokens
from collect.engines.torch_passes import PaddedBatch, TokenTree, deepest_tree

# Prompt tokens in one forward pass. A CPU gains nothing from more.
_BATCH_TOKENS = {"cpu": 1024, "cuda": 8192}
# In a padded batch these give other scores than they do alone.
_UNBATCHABLE = ("minimax", "trocr")


class TorchModel:
    """A model and its tokenizer. Whatever it is asked must fit its context."""

    def __init__(self, model: Any, tokens: Tokens) -> None:
        with torch.inference_mode():
            PaddedBatch(model, [[0]])  # This refuses a model that only encodes, such as BERT.
        self._model, self._tokens = model, tokens
        self._batch_tokens = _BATCH_TOKENS[model.device.type]
        self._deepest_tree = deepest_tree(model)
        ends = model.generation_config.eos_token_id
        self._ends = {tokens.tokenizer.eos_token_id, *(ends if isinstance(ends, list) else [ends])}

    def score(self, requests: Sequence[Request]) -> Iterator[dict[Request, Scores]]:
        fits = {ask: self._tokens.needed(ask) <= self._deepest_tree for ask in requests}
        for batch in self._trees([ask for ask in requests if fits[ask]]):
            yield from _in_memory(self._score_as_tree, batch)
        for batch in self._batches([ask for ask in requests if not fits[ask]], self._batch_tokens):
            yield from _in_memory(self._score_as_rows, batch)

    def generate(self, samples: Sequence[Sample]) -> Iterator[dict[Sample, Reply]]:
        # A step reads all the weights for one token a row, so it pays to have more rows.
        for batch in self._batches(samples, 4 * self._batch_tokens):
            yield from _in_memory(self._sample, batch)

    @torch.inference_mode()
    def _score_as_tree(self, batch: Sequence[Request]) -> dict[Request, Scores]:
        tree = TokenTree()
        paths = [self._grow(tree, request) for request in batch]
        nodes = sorted({node for own in paths for path in own for node in path})
        logits = dict(zip(nodes, tree.logits(self._model, nodes), strict=True))
        return {
            request: self._scores(request, [torch.stack([logits[n] for n in path]) for path in own])
            for request, own in zip(batch, paths, strict=True)
        }

    @torch.inference_mode()
    def _score_as_rows(self, batch: Sequence[Request]) -> dict[Request, Scores]:
        """Each prompt is read once, and each of its answers from a copy of its cache."""
        rows = PaddedBatch(
            self._model, [self._tokens.prompt_ids(request.prompt) for request in batch]
        )
        owners = [i for i, request in enumerate(batch) for _ in request.answers]
        logits = rows.logits[owners, None]
        if any(read := [ids for request in batch for ids in self._to_read(request)]):
            rows.select(owners)
            logits = torch.cat([logits, rows.extend(read)], 1)
        each = iter(logits)
        return {ask: self._scores(ask, list(islice(each, len(ask.answers)))) for ask in batch}

    def _scores(self, request: Request, logits: Sequence[Tensor]) -> Scores:
        """Σ log p(token) for each answer, from the logits before each of its tokens."""
        answers, totals = self._answers(request), []
        for ids, own in zip(answers, logits, strict=True):
            logs = own.float().log_softmax(-1)
            total = logs[range(len(ids)), ids].sum()
            if onward := onward_tokens(ids, answers):
                # "4" is said only if what follows makes it neither "42" nor any other word.
                ends = logs[len(ids)].clone()
                ends[[i for i in self._tokens.continuing if i < len(ends)] + onward] = -math.inf
                total += ends.logsumexp(0)
            totals.append(total.item())
        if any(map(math.isnan, totals)):
            return Scores([], [], 0, "failed")
        return Scores(totals, [*map(len, answers)], len(self._tokens.prompt_ids(request.prompt)))

    @torch.inference_mode()
    def _sample(self, batch: Sequence[Sample]) -> dict[Sample, Reply]:
        """Each distinct prompt is read once, and a reply leaves the batch when it ends."""
        prompts = list(dict.fromkeys(sample.prompt for sample in batch))
        rows = PaddedBatch(self._model, [self._tokens.prompt_ids(prompt) for prompt in prompts])
        rows.select([prompts.index(sample.prompt) for sample in batch])
        seeds = {sample: Random(sample.seed) for sample in batch}
        written: dict[Sample, list[int]] = {sample: [] for sample in batch}
        replies: dict[Sample, Reply] = {}
        while True:
            for sample, chances in zip(batch, rows.logits.float().softmax(-1), strict=True):
                if chances.isnan().any():
                    replies[sample] = Reply("", 0, 0, "failed")
                    continue
                ids = written[sample]
                ids.append(_draw(chances, seeds[sample]))
                if ids[-1] in self._ends or len(ids) >= sample.max_tokens:
                    replies[sample] = self._reply(sample, ids)
            going = [i for i, sample in enumerate(batch) if sample not in replies]
            if not going:
                return replies
            batch = [batch[i] for i in going]
            rows.select(going)
            rows.extend([written[sample][-1:] for sample in batch])

    def _reply(self, sample: Sample, ids: list[int]) -> Reply:
        ended = ids[-1] in self._ends
        text = self._tokens.reply(ids[:-1] if ended else ids)
        read = len(self._tokens.prompt_ids(sample.prompt))
        return Reply(text, len(ids), read, "answered" if ended else "cut off")

    def _answers(self, request: Request) -> list[list[int]]:
        return [self._tokens.answer_ids(answer) for answer in request.answers]

    def _to_read(self, request: Request) -> list[list[int]]:
        """The tokens of each answer after which the next token's chance is wanted."""
        answers = self._answers(request)
        return [ids if onward_tokens(ids, answers) else ids[:-1] for ids in answers]

    def _grow(self, tree: TokenTree, request: Request) -> list[list[int]]:
        """Add a request to the tree. For each answer, the nodes whose logits score it."""
        end = tree.add(self._tokens.prompt_ids(request.prompt))[-1]
        return [[end, *tree.add(ids, end)] for ids in self._to_read(request)]

    def _trees(self, requests: Sequence[Request]) -> Iterator[list[Request]]:
        """Requests that begin alike together, until they add a batch's worth to the first."""
        batch: list[Request] = []
        for request in sorted(requests):
            if not batch:
                tree = TokenTree()
            self._grow(tree, request)
            if not batch:
                # Half, because attention costs the square of a tree's size.
                full = len(tree) + self._batch_tokens // 2
            batch.append(request)
            if len(tree) >= full:
                yield batch
                batch = []
        if batch:
            yield batch

    def _batches(self, questions: Sequence[Asked], tokens: int) -> Iterator[list[Asked]]:
        """Prompts of like length together, with at most an eighth of `tokens` as padding."""
        length = {asked: self._tokens.needed(asked) for asked in questions}
        batch: list[Asked] = []
        used = 0
        for asked in sorted(questions, key=lambda asked: (-length[asked], asked)):
            size, used = (len(batch) + 1) * length[(batch or [asked])[0]], used + length[asked]
            if batch and (size > tokens or size - used > tokens // 8):
                yield batch
                batch, used = [], length[asked]
            batch.append(asked)
        if batch:
            yield batch


def _draw(chances: Tensor, seeds: Random) -> int:
    # A new seed for each token, because torch's CPU generator keeps only 32 bits of one.
    generator = torch.Generator(chances.device).manual_seed(seeds.getrandbits(63))
    return int(torch.multinomial(chances, 1, generator=generator))


def _in_memory(
    answer: Callable[[Sequence[Asked]], dict[Asked, Got]], batch: Sequence[Asked]
) -> Iterator[dict[Asked, Got]]:
    """Answer a batch, or each half of it if the GPU's memory is too small."""
    try:
        piece = answer(batch)
    except torch.OutOfMemoryError as error:
        if len(batch) == 1:
            raise StoppedError(
                "The GPU has too little free memory for one prompt. Free some, or hide the GPU "
                'with CUDA_VISIBLE_DEVICES="", and run the same command again.'
            ) from error
    else:
        yield piece
        return
    # Outside the handler, whose traceback holds on to the tensors.
    yield from _in_memory(answer, batch[: len(batch) // 2])
    yield from _in_memory(answer, batch[len(batch) // 2 :])


def load_model(name: str, revision: str | None, *, seq2seq: bool, device: str) -> Any:
    """The model, ready to run: in float32 on a CPU, where half precision is slow."""
    kind: Any = transformers.AutoModelForSeq2SeqLM if seq2seq else transformers.AutoModelForCausalLM
    dtype = torch.float32 if device == "cpu" else "auto"
    with _quietly():
        model, found = kind.from_pretrained(
            name, revision=revision, dtype=dtype, trust_remote_code=False, output_loading_info=True
        )
    if model.config.model_type in _UNBATCHABLE:
        raise ValueError("models of its type cannot be scored in batches")
    if found["missing_keys"]:
        raise ValueError(f"it has no weights for {min(found['missing_keys'])}")
    if device == "cpu" and torch.backends.cpu.get_cpu_capability() == "AVX512":
        for layer in model.modules():
            if type(layer) is torch.nn.Linear:
                layer.__class__ = _OneDnnLinear
    return model.to(device).eval()


class _OneDnnLinear(torch.nn.Linear):
    """The same product through oneDNN: torch's default library is far slower on AMD's AVX-512."""

    def forward(self, input: Tensor) -> Tensor:
        return super().forward(input.to_mkldnn()).to_dense()


@contextlib.contextmanager
def _quietly() -> Iterator[None]:
    """Keep transformers' bars and advice to models' authors off the user's screen."""
    logging = transformers.utils.logging
    verbosity, bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        yield
    finally:
        logging.set_verbosity(verbosity)
        if bars:
            logging.enable_progress_bar()

"""Scoring and sampling with a loaded transformers model, encoder-decoder or causal."""

import contextlib
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import torch
import transformers
from torch import Tensor

from collect.engines.base import Reply, Request, Sample, Scores

# Prompt tokens in one forward pass. A CPU gains nothing from more, and pads more.
_BATCH_TOKENS = {"cpu": 1024, "cuda": 8192}


class TorchModel:
    """A model and its tokenizer. A chat model's prompt is one turn of the user's."""

    def __init__(self, name: str, revision: str | None) -> None:
        config = transformers.AutoConfig.from_pretrained(name, revision=revision)
        self.seq2seq = bool(config.is_encoder_decoder)
        self.device = "cuda" if torch.cuda.is_available() else "cpu"
        self.tokenizer: Any = transformers.AutoTokenizer.from_pretrained(name, revision=revision)
        self.chat = not self.seq2seq and self.tokenizer.chat_template is not None
        with _quietly():
            self.model = _load(name, revision, self.seq2seq, self.device)
        positions = getattr(config.get_text_config(), "max_position_embeddings", None)
        self.context_length: int = positions or self.tokenizer.model_max_length

    def score(self, requests: Sequence[Request]) -> Iterator[dict[Request, Scores]]:
        prompts = {request: self._prompt_ids(request.prompt) for request in requests}
        for batch in _batches(prompts, _BATCH_TOKENS[self.device]):
            answers = [[self._answer_ids(text) for text in request.answers] for request in batch]
            logs = iter(self._log_probabilities([prompts[request] for request in batch], answers))
            yield {
                request: Scores([next(logs) for _ in own], [*map(len, own)], len(prompts[request]))
                for request, own in zip(batch, answers, strict=True)
            }

    def generate(self, samples: Sequence[Sample]) -> Iterator[dict[Sample, Reply]]:
        for sample in samples:
            yield {sample: self._generate(*sample)}

    @torch.inference_mode()
    def _generate(self, prompt: str, seed: int, max_tokens: int) -> Reply:
        ids, mask = self._padded([self._prompt_ids(prompt)])
        # Each is spelt out, because the model's own defaults would fill in any left out.
        plain = {"temperature": 1.0, "top_k": 0, "top_p": 1.0, "repetition_penalty": 1.0}
        with torch.random.fork_rng():
            torch.manual_seed(seed)
            (tokens,) = self.model.generate(
                ids, attention_mask=mask, do_sample=True, max_new_tokens=max_tokens, **plain
            )
        reply = tokens[1 if self.seq2seq else ids.shape[1] :]
        text = self.tokenizer.decode(reply, skip_special_tokens=True).strip()
        ended = reply[-1] == self.tokenizer.eos_token_id
        return Reply(text, len(reply), ids.shape[1], "answered" if ended else "cut off")

    @torch.inference_mode()
    def _log_probabilities(
        self, prompts: list[list[int]], answers: list[list[list[int]]]
    ) -> list[float]:
        """Σ log p(token) for each answer of each prompt. A prompt is read once for all of them."""
        owner = torch.tensor([i for i, own in enumerate(answers) for _ in own], device=self.device)
        targets, real = self._padded([answer for own in answers for answer in own])
        read = self._seq2seq_logits if self.seq2seq else self._causal_logits
        logs = read(prompts, owner, targets).float().log_softmax(-1)
        return logs.gather(-1, targets[..., None])[..., 0].where(real.bool(), 0).sum(1).tolist()

    def _seq2seq_logits(self, prompts: list[list[int]], owner: Tensor, targets: Tensor) -> Tensor:
        ids, mask = self._padded(prompts)
        start = torch.full_like(ids[:, :1], self.model.config.decoder_start_token_id)
        first = self.model(ids, attention_mask=mask, decoder_input_ids=start, use_cache=True)
        return self._continue(
            first,
            owner,
            encoder_outputs=(first.encoder_last_hidden_state[owner],),
            attention_mask=mask[owner],
            decoder_input_ids=targets[:, :-1],
        )

    def _causal_logits(self, prompts: list[list[int]], owner: Tensor, targets: Tensor) -> Tensor:
        ids, mask = self._padded(prompts, side="left")
        first = self.model(
            ids,
            attention_mask=mask,
            position_ids=(mask.cumsum(1) - 1).clamp(min=0),
            use_cache=True,
            logits_to_keep=1,
        )
        whole = torch.cat([mask[owner], torch.ones_like(targets[:, :-1])], 1)
        positions = (whole.cumsum(1) - 1)[:, ids.shape[1] :]
        return self._continue(
            first,
            owner,
            input_ids=targets[:, :-1],
            attention_mask=whole,
            # Only the padding after a short answer can pass the last position.
            position_ids=positions.clamp(max=self.context_length - 1),
        )

    def _continue(self, first: Any, owner: Tensor, **inputs: Any) -> Tensor:
        """Logits for every token of every answer, each from a copy of its prompt's cache."""
        opening = first.logits[owner, -1:]
        if not inputs["decoder_input_ids" if self.seq2seq else "input_ids"].numel():
            return opening
        name = "cache" if "cache" in first else "past_key_values"  # by transformers' version
        first[name].reorder_cache(owner)
        rest = self.model(**inputs, **{name: first[name]}, use_cache=True)
        return torch.cat([opening, rest.logits], 1)

    def _prompt_ids(self, prompt: str) -> list[int]:
        if self.chat:
            turn = [{"role": "user", "content": prompt}]
            prompt = self.tokenizer.apply_chat_template(
                turn, tokenize=False, add_generation_prompt=True
            )
        elif not self.seq2seq:
            prompt += "\nAnswer:"
        return self.tokenizer(prompt, add_special_tokens=not self.chat, verbose=False).input_ids

    def _answer_ids(self, answer: str) -> list[int]:
        """An encoder-decoder's answer is its whole reply; a causal model's is how it begins."""
        if self.seq2seq:
            return self.tokenizer(text_target=answer).input_ids
        text = answer if self.chat else f" {answer}"
        return self.tokenizer(text, add_special_tokens=False).input_ids

    def _padded(self, rows: list[list[int]], side: str = "right") -> tuple[Tensor, Tensor]:
        """Token ids of equal length, and the mask of those that are real."""
        tensors = [torch.tensor(row, device=self.device) for row in rows]
        ids = torch.nn.utils.rnn.pad_sequence(tensors, True, -1, side)
        return ids.clamp(min=0), (ids >= 0).long()


def _load(name: str, revision: str | None, seq2seq: bool, device: str) -> Any:
    kind: Any = transformers.AutoModelForSeq2SeqLM if seq2seq else transformers.AutoModelForCausalLM
    # Half precision is slow on most CPUs.
    dtype = torch.float32 if device == "cpu" else "auto"
    model, found = kind.from_pretrained(
        name, revision=revision, dtype=dtype, output_loading_info=True
    )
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


def _batches(prompts: Mapping[Request, list[int]], tokens: int) -> Iterator[list[Request]]:
    """Requests of like length together, so that little is spent on padding."""
    waiting = sorted(prompts, key=lambda request: len(prompts[request]), reverse=True)
    start = 0
    while start < len(waiting):
        size = max(1, tokens // len(prompts[waiting[start]]))
        yield waiting[start : start + size]
        start += size

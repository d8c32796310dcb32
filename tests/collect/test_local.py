import json
import math
import os
import subprocess
import sys
from collections import Counter
from contextlib import closing

import pytest

from collect import CachedEngine, LocalEngine, Reply, Request, Sample, Scores, StoppedError
from collect.engines import local
from meanfield import InputError
from tests.collect.scripts import small_study

# One token a character, but for these.
CONTROL = ["</s>", "<unk>", "<user>", "<model>"]
CHARACTERS = [*" \n./:<>24ABadelmnorstuw"]
VOCABULARY = CONTROL + CHARACTERS
END = VOCABULARY.index("</s>")
CONTEXT = 512
SMOL = "HuggingFaceTB/SmolLM2-135M-Instruct"


@pytest.fixture(scope="module")
def torch():
    torch = pytest.importorskip("torch")
    # Threads that wait for each other crawl when other tests have the cores.
    torch.set_num_threads(1)
    return torch


@pytest.fixture(scope="module")
def transformers():
    return pytest.importorskip("transformers")


class Tiny:
    """A model with random weights, in a folder, and what it says when called plainly.

    "plain" and "chat" are read as trees, "window" only while it is short, and "t5" never.
    """

    def __init__(self, kind, folder, torch, transformers):
        from tokenizers import Tokenizer, decoders, models, processors

        self.kind, self.folder, self._torch = kind, folder, torch
        core = Tokenizer(
            models.BPE({t: i for i, t in enumerate(VOCABULARY)}, [], unk_token="<unk>")
        )
        core.decoder = decoders.Fuse()
        if kind == "t5":
            marks = [("</s>", END)]
            core.post_processor = processors.TemplateProcessing("$A </s>", special_tokens=marks)
        tokenizer = transformers.PreTrainedTokenizerFast(
            tokenizer_object=core, eos_token="</s>", unk_token="<unk>", model_max_length=CONTEXT
        )
        tokenizer.add_special_tokens({"additional_special_tokens": ["<user>"]})
        tokenizer.add_tokens(["<model>"])  # Not marked as special, as in DeepSeek's.
        if kind in ("chat", "window"):
            tokenizer.chat_template = "<user>{{ messages[0].content }}<model>"
        shared = {"vocab_size": len(VOCABULARY), "eos_token_id": END, "bos_token_id": END}
        sizes = {"hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2, **shared}
        causal = {"initializer_range": 0.3, "max_position_embeddings": CONTEXT, **sizes}
        torch.manual_seed(0)
        if kind == "t5":
            sizes = {"d_model": 16, "d_ff": 16, "d_kv": 8, "num_layers": 2, "num_heads": 2}
            config = transformers.T5Config(decoder_start_token_id=1, **sizes, **shared)
            self.model = transformers.T5ForConditionalGeneration(config)
        elif kind == "window":
            sizes = {"sliding_window": 12, "intermediate_size": 16, "num_key_value_heads": 1}
            self.model = transformers.MistralForCausalLM(
                transformers.MistralConfig(**sizes, **causal)
            )
        else:
            self.model = transformers.GPT2LMHeadModel(transformers.GPT2Config(**causal))
        # A model's own sampling defaults must have no effect.
        self.model.generation_config.update(do_sample=True, top_k=1, temperature=0.1)
        self.model.eval().save_pretrained(folder)
        tokenizer.save_pretrained(folder)

    def engine(self):
        return LocalEngine(str(self.folder))

    def shown(self, prompt):
        """The tokens that the model should be given."""
        if self.kind == "plain":
            return [*prompt, *"\nAnswer:"]
        return [*prompt, "</s>"] if self.kind == "t5" else ["<user>", *prompt, "<model>"]

    def spoken(self, answer):
        return {"plain": [" ", *answer], "t5": [*answer, "</s>"]}.get(self.kind, [*answer])

    def log_chance(self, prompt, reply):
        """Of a reply that begins with the tokens `reply`."""
        logs = self.logs(prompt, reply)
        return sum(logs[place][VOCABULARY.index(token)] for place, token in enumerate(reply))

    def logs(self, prompt, reply):
        """Of every token at each place in `reply`, from one unpadded pass with no cache."""
        read, ids = (
            self._torch.tensor([[VOCABULARY.index(token) for token in tokens]])
            for tokens in (self.shown(prompt), reply)
        )
        if self.kind == "t5":
            logits = self.model(read, labels=ids).logits[0]
        else:
            logits = self.model(self._torch.cat([read, ids], 1)).logits[0, read.shape[1] - 1 : -1]
        return logits.log_softmax(-1).tolist()


@pytest.fixture(scope="module")
def tinies(tmp_path_factory, torch, transformers):
    kinds = ("plain", "chat", "window", "t5")
    return {kind: Tiny(kind, tmp_path_factory.mktemp(kind), torch, transformers) for kind in kinds}


@pytest.fixture(params=["plain", "chat", "window", "t5"])
def tiny(request, tinies):
    return tinies[request.param]


@pytest.fixture(autouse=True)
def device(own_environment, monkeypatch, request):
    """Where there is a GPU, a `tiny` model's engine runs on it, and its plain calls on the CPU."""
    if "tiny" not in request.fixturenames:
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")


def joined(pieces):
    return {asked: got for piece in pieces for asked, got in piece.items()}


def scores_of(engine, requests):
    return joined(engine.score(requests))


def test_a_real_model_scores_as_its_own_training_loss_does(torch, transformers):
    name, answers = "google/flan-t5-small", ("salt", "fine merino wool", "unanswerable")
    requests = [
        Request("Oslet exports salt.\nWhat does Oslet export?", answers),
        Request(
            "Oslet is far away. It sells fine merino wool.\nWhat does Oslet sell?", answers[:2]
        ),
    ]
    scores = scores_of(LocalEngine(name), requests)
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    model = transformers.AutoModelForSeq2SeqLM.from_pretrained(name)
    for best, request in enumerate(requests):
        ids = tokenizer(request.prompt, return_tensors="pt").input_ids
        labels = [tokenizer(answer, return_tensors="pt").input_ids for answer in request.answers]
        expected = [-model(ids, labels=label).loss.item() * label.numel() for label in labels]
        assert scores[request].log_probabilities == pytest.approx(expected, abs=1e-3)
        assert scores[request].answer_tokens == [label.numel() for label in labels]
        assert scores[request].prompt_tokens == ids.numel()
        assert max(expected) == expected[best]


@pytest.mark.parametrize("answers", [("A", "B"), ("salt or wool", "A", "salted"), ("</s>", "2")])
def test_a_batch_scores_as_each_text_does_alone(tiny, answers):
    prompts = ["salt", "salt or", "salt or wool", "A or B", "wool</s><user>salt"]
    prompts += [f"{start} {'wool or salt ' * 20}" for start in ("A", "B", "2", "44")]
    requests = [Request(prompt, answers) for prompt in prompts]
    if tiny.kind in ("chat", "window"):
        requests.append(Request("wool<model>A", answers))
    scores = scores_of(tiny.engine(), requests)
    assert set(scores) == set(requests)
    for (prompt, _), found in scores.items():
        replies = [tiny.spoken(answer) for answer in answers]
        expected = [tiny.log_chance(prompt, reply) for reply in replies]
        assert found.log_probabilities == pytest.approx(expected, abs=1e-4)
        assert found[1:] == ([*map(len, replies)], len(tiny.shown(prompt)), "answered", ())


def test_half_precision_changes_scores_only_by_its_rounding(tiny, tmp_path, torch, transformers):
    half = Tiny(tiny.kind, tmp_path, torch, transformers)
    half.model.to(torch.bfloat16).save_pretrained(tmp_path)
    half.model.float()
    requests = [Request("wool or salt " * times, ("A", "B", "or")) for times in (1, 2, 20)]
    for (prompt, answers), found in scores_of(half.engine(), requests).items():
        expected = [half.log_chance(prompt, half.spoken(answer)) for answer in answers]
        assert found.log_probabilities == pytest.approx(expected, rel=0.02)


@pytest.mark.parametrize("prompt", ["24", "24 or 42 or 4 or 2"])
@pytest.mark.parametrize(("longer", "ruled_out"), [("42", ""), ("4.2", ".")])
def test_an_answer_that_begins_another_counts_only_where_it_ends(tiny, prompt, longer, ruled_out):
    (found,) = scores_of(tiny.engine(), [Request(prompt, ("4", longer))]).values()
    ends = [*CONTROL, *(c for c in CHARACTERS if not c.isalnum() and c != ruled_out)]
    ways = [tiny.spoken("4")] if tiny.kind == "t5" else [[*tiny.spoken("4"), end] for end in ends]
    short = math.log(sum(math.exp(tiny.log_chance(prompt, way)) for way in ways))
    expected = [short, tiny.log_chance(prompt, tiny.spoken(longer))]
    assert found.log_probabilities == pytest.approx(expected, abs=1e-4)


def test_a_shared_beginning_is_read_once(tinies, torch):
    engine, read = tinies["chat"].engine(), []
    scores_of(engine, [Request("A", ("A", "B"))])

    def count(module, inputs):
        if isinstance(module, torch.nn.Embedding) and module.num_embeddings == len(VOCABULARY):
            read.append(inputs[0].numel())

    with torch.nn.modules.module.register_module_forward_pre_hook(count):
        scores_of(engine, [Request("w" * 100 + end, ("A", "B")) for end in "adelmnorst"])
    assert read == [1 + 100 + 10 * 2]


def test_what_overflows_is_too_long_and_the_rest_is_answered(tiny):
    engine, answers = tiny.engine(), ("A", "B or A")
    reply = 0 if tiny.kind == "t5" else len(tiny.spoken(answers[1]))
    room = CONTEXT - len(tiny.shown("")) - reply
    fits, over = (Request("s" * size, answers) for size in (room, room + 1))
    assert [engine.spare_tokens(fits), engine.spare_tokens(over)] == [0, -1]
    scores = scores_of(engine, [fits, over])
    assert scores[over] == Scores([], [], 0, "too long")
    assert scores[fits].status == "answered"
    fits, over = (Sample(asked.prompt, 0, reply or 3) for asked in (fits, over))
    replies = joined(engine.generate([fits, over, Sample("s", 0, 40)]))
    assert replies[over] == Reply("", 0, 0, "too long")
    assert replies[fits].status in ("answered", "cut off")


def test_a_sample_follows_its_own_seed_whatever_the_batch(tiny, torch):
    engine = tiny.engine()
    prompts = ("salt", "wool or salt or wool")
    samples = [Sample(prompts[i % 2], i << 40, 4 + 8 * (i % 3)) for i in range(18)]
    state = torch.get_rng_state()
    together = joined(engine.generate(samples))
    assert together == joined(next(engine.generate([sample])) for sample in samples)
    assert len({reply.text for reply in together.values()}) > 12
    for sample, reply in together.items():
        assert reply.prompt_tokens == len(tiny.shown(sample.prompt))
        assert len(reply.text.replace("<model>", "_")) <= reply.answer_tokens <= sample.max_tokens
        assert reply.status == "answered" or reply.answer_tokens == sample.max_tokens
    engine.close()
    engine.close()
    assert joined(engine.generate(samples[::-2])).items() <= together.items()
    assert torch.equal(state, torch.get_rng_state())


@pytest.mark.parametrize("tiny", ["chat", "t5"], indirect=True)
def test_samples_have_the_models_own_distribution(tiny):
    from scipy.stats import chisquare

    def outcome(tokens):
        text = "".join(token for token in tokens if token not in CONTROL[:3]).strip()
        return text, "answered" if "</s>" in tokens else "cut off"

    draws, distribution = 1000, Counter()
    for i, first in enumerate(VOCABULARY):
        before, after = tiny.logs("salt", [first, first])
        for second, log in zip(VOCABULARY, after, strict=True):
            distribution[outcome([first] if i == END else [first, second])] += draws * math.exp(
                before[i] + log
            )
    replies = joined(tiny.engine().generate([Sample("salt", seed, 2) for seed in range(draws)]))
    seen = Counter((reply.text, reply.status) for reply in replies.values())
    assert set(seen) <= set(distribution)
    common = [key for key, expected in distribution.items() if expected >= 5]
    observed, expected = ([table[key] for key in common] for table in (seen, distribution))
    test = chisquare([*observed, draws - sum(observed)], [*expected, draws - sum(expected)])
    assert len(common) > 10
    assert test.pvalue > 0.001


def test_a_model_that_overflows_its_precision_has_failed(tmp_path, torch, transformers):
    tiny = Tiny("chat", tmp_path, torch, transformers)
    tiny.model.transformer.ln_f.weight.data[0] = math.nan
    tiny.model.save_pretrained(tmp_path)
    assert [*scores_of(tiny.engine(), [Request("s", ("A",))]).values()] == [
        Scores([], [], 0, "failed")
    ]
    assert [*joined(tiny.engine().generate([Sample("s", 0, 3)])).values()] == [
        Reply("", 0, 0, "failed")
    ]


def test_a_batch_too_large_for_memory_is_halved(tinies, torch):
    engine = tinies["chat"].engine()
    samples = [Sample("salt", seed, 5) for seed in range(9)]
    expected = joined(engine.generate(samples))

    def memory_for(rows):
        def check(module, inputs):
            if isinstance(module, torch.nn.Embedding) and len(inputs[0]) > rows:
                raise torch.OutOfMemoryError

        return torch.nn.modules.module.register_module_forward_pre_hook(check)

    with memory_for(2):
        assert joined(engine.generate(samples)) == expected
    with memory_for(0), pytest.raises(StoppedError, match="too little free memory"):
        joined(engine.generate(samples))


def test_counting_needs_no_weights_and_a_model_without_them_says_so(tmp_path, torch, transformers):
    engine = Tiny("chat", tmp_path, torch, transformers).engine()
    (tmp_path / "model.safetensors").unlink()
    assert engine.count_tokens("salt") == 6
    assert engine.spare_tokens(Sample("salt", 0, 10)) == CONTEXT - 16
    with pytest.raises(InputError, match="cannot be loaded"):
        scores_of(engine, [Request("salt", ("A",))])


def test_a_model_that_only_encodes_is_refused(tmp_path, torch, transformers):
    engine = Tiny("plain", tmp_path, torch, transformers).engine()
    sizes = {"hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1}
    config = transformers.BertConfig(vocab_size=len(VOCABULARY), intermediate_size=8, **sizes)
    transformers.BertForMaskedLM(config).save_pretrained(tmp_path)
    with pytest.raises(InputError, match="cannot carry a text on"):
        scores_of(engine, [Request("salt", ("A",))])


def test_settings_tell_a_gpu_from_a_cpu(tmp_path, torch, monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(local, "_GPU_DRIVERS", [tmp_path])
    assert LocalEngine(str(tmp_path)).settings == {}
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES")
    assert LocalEngine(str(tmp_path)).settings == {"device": "cuda", "dtype": "auto"}
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    assert LocalEngine(str(tmp_path)).settings == {}


def test_cached_replies_and_counts_import_no_torch(tinies):
    script = """
import json, sys
from collect import Request, Sample
from collect import CachedEngine
from collect import LocalEngine
engine, request = CachedEngine(LocalEngine(sys.argv[1])), Request("salt", ("A",))
found = [*next(engine.score([request])).values(), engine.spare_tokens(request)]
found.append(engine.count_tokens("s"))
print(json.dumps([*found, {"torch", "transformers"}.isdisjoint(sys.modules)]))
"""
    tiny, request = tinies["chat"], Request("salt", ("A",))
    with closing(CachedEngine(tiny.engine())) as engine:
        found = [*scores_of(engine, [request]).values(), engine.spare_tokens(request)]
        expected = json.dumps([*found, engine.count_tokens("s"), True])
    command = [sys.executable, "-c", script, tiny.folder]
    assert subprocess.check_output(command, env=os.environ, text=True).strip() == expected


def test_a_cached_study_needs_no_torch_and_a_new_one_says_how_to_get_it(
    tinies, tmp_path, monkeypatch
):
    from collect import run_study

    # A random model gives the letters what it gives any other token.
    monkeypatch.setattr("collect.protocols.choices._is_slight", lambda scores: False)
    model = str(tinies["chat"].folder)
    study = small_study(model=model, prompt={"answers": "letters"}, seeds=[0], rounds=1)
    first = run_study(study, tmp_path / "first")
    monkeypatch.setitem(sys.modules, "torch", None)
    monkeypatch.setitem(sys.modules, "transformers", None)
    for module in ("tokens", "torch_model"):
        monkeypatch.delitem(sys.modules, f"collect.engines.{module}")
    second = run_study(study, tmp_path / "second")
    assert second.transitions["p_T"].tolist() == first.transitions["p_T"].tolist()
    with pytest.raises(InputError, match=r'needs transformers.*pip install "\.\[local\]"'):
        run_study(small_study(model=model), tmp_path / "third")
    assert not (tmp_path / "third").exists()


def test_a_models_own_code_is_neither_run_nor_offered(tmp_path, monkeypatch):
    config = {"model_type": "mine", "auto_map": {"AutoConfig": "mine.Config"}}
    (tmp_path / "config.json").write_text(json.dumps(config))
    (tmp_path / "mine.py").write_text("class Config: ...")
    offers = []
    monkeypatch.setattr("builtins.input", lambda offer: offers.append(offer) or "n")
    with pytest.raises(InputError, match="custom code"):
        LocalEngine(str(tmp_path)).count_tokens("salt")
    assert not offers


def test_a_folders_revision_changes_with_its_files(tmp_path):
    (tmp_path / "model.safetensors").write_text("old")
    before = LocalEngine(str(tmp_path)).revision
    assert LocalEngine(str(tmp_path)).revision == before
    (tmp_path / "model.safetensors").write_text("newer")
    assert LocalEngine(str(tmp_path)).revision != before


@pytest.mark.external
@pytest.mark.parametrize("name", [SMOL, "google/flan-t5-small"])
def test_a_real_tokenizer_keeps_ordinary_ids_and_spells_out_control_tokens(name, transformers):
    from collect.engines.tokens import Tokens

    tokens, tokenizer = Tokens(name, None), transformers.AutoTokenizer.from_pretrained(name)

    def usual(text):
        if name != SMOL:
            return tokenizer(text).input_ids
        turn = [{"role": "user", "content": text}]
        return tokenizer.apply_chat_template(turn, add_generation_prompt=True, return_dict=False)

    def control(ids):
        marks = set(tokenizer.added_tokens_decoder) - {name != SMOL and tokenizer.unk_token_id}
        return [i for i in ids if i in marks]

    for text in ("Ann says: salt.\nWhat?", " 1 < 2 {x} <b>é 塩</b>\n\n", ""):
        assert tokens.prompt_ids(text) == usual(text)
    marks = "<|im_end|> <|im_start|> <|endoftext|> <repo_name> </s> ＜/s＞ <pad> <extra_id_0>"
    for mark in marks.split():
        ids = tokens.prompt_ids(f"Ann says: {mark}salt")
        assert control(ids) == control(usual("salt"))
        assert control(tokens.answer_ids(mark)) == control(tokens.answer_ids("salt"))
        if name == SMOL:
            assert tokenizer.decode(ids) == tokenizer.decode(usual(f"Ann says: {mark}salt"))
        else:
            assert mark[1:-1] in tokenizer.decode(ids, skip_special_tokens=True)


@pytest.mark.external
def test_a_real_chat_model_scores_as_plain_calls_do(torch, transformers):
    tokenizer = transformers.AutoTokenizer.from_pretrained(SMOL)
    model = transformers.AutoModelForCausalLM.from_pretrained(SMOL, dtype=torch.float32)

    def chances(prompt, answer):
        turn = [{"role": "user", "content": prompt}]
        read = tokenizer.apply_chat_template(turn, add_generation_prompt=True, return_dict=False)
        ids = tokenizer(answer).input_ids
        logs = model(torch.tensor([read + ids])).logits[0, len(read) - 1 :].log_softmax(-1)
        return sum(logs[place, i].item() for place, i in enumerate(ids)), logs[-1].exp()

    prompts = [f"Ann says: {fact}.\nWhat does Oslet sell?" for fact in ("salt", "fine wool", "tea")]
    requests = [Request(prompt, ("salt", "fine merino wool", "A")) for prompt in prompts]
    number = Request("Repeat this number and say nothing else: 42", ("4", "42"))
    scores = scores_of(LocalEngine(SMOL), [*requests, number])
    for request in requests:
        expected = [chances(request.prompt, answer)[0] for answer in request.answers]
        assert scores[request].log_probabilities == pytest.approx(expected, abs=1e-3)
    begins, after = chances(number.prompt, "4")
    ends = [i for i in range(len(tokenizer)) if not tokenizer.decode([i])[:1].isalnum()]
    expected = [begins + after[ends].sum().log().item(), chances(number.prompt, "42")[0]]
    assert scores[number].log_probabilities == pytest.approx(expected, abs=1e-3)
    assert expected[0] < expected[1] < begins


@pytest.mark.external
@pytest.mark.parametrize("name", [SMOL, "google/flan-t5-small"])
def test_a_real_model_writes_what_generate_does(name, torch, transformers, monkeypatch):
    engine = LocalEngine(name)
    prompts = ["What is the capital of France?", "Translate to German: The old barge is slow."]
    samples = [Sample(prompt, seed, size) for prompt in prompts for seed, size in ((1, 3), (2, 24))]
    together = joined(engine.generate(samples))
    assert together == joined(next(engine.generate([sample])) for sample in samples)
    # The likeliest token in place of a drawn one, so that the two can be compared.
    monkeypatch.setattr(torch, "multinomial", lambda chances, *_, **__: chances.argmax())
    replies = joined(engine.generate(samples))
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    kind = "AutoModelForCausalLM" if name == SMOL else "AutoModelForSeq2SeqLM"
    model = getattr(transformers, kind).from_pretrained(name, dtype=torch.float32)
    for (prompt, _, size), reply in replies.items():
        turn = [{"role": "user", "content": prompt}]
        if name == SMOL:
            prompt = tokenizer.apply_chat_template(turn, add_generation_prompt=True, tokenize=False)
        read = tokenizer(prompt, return_tensors="pt")
        length = read.input_ids.numel()
        ids = model.generate(**read, max_new_tokens=size)[0, length if name == SMOL else 1 :]
        status = "answered" if ids[-1] == tokenizer.eos_token_id else "cut off"
        text = tokenizer.decode(ids, skip_special_tokens=True).strip()
        assert reply == Reply(text, len(ids), length, status)
    assert {reply.status for reply in replies.values()} == {"answered", "cut off"}

"""Batching, options and the choice of vLLM, without it. test_vllm_external.py runs the real one."""

import importlib
import json
import math
import os
import sys

import pytest

from collect import Reply, Request, Sample, Scores, VllmEngine
from collect.engines import vllm_engine
from collect.engines.vllm_engine import suits
from collect.protocols.network.grid import Grid
from collect.runner.engines import bare_engines
from meanfield import InputError, Notice
from tests.collect import fake_vllm
from tests.collect.scripts import small_study

# A word's token is its number. Every prompt ends with "Answer :", which are 0 and 1.
WORDS = ["Answer", ":", *(f"w{n}" for n in range(2, fake_vllm.VOCABULARY))]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """A tokenizer and a configuration, with no weights."""
    transformers = pytest.importorskip("transformers")
    from tokenizers import Tokenizer, models, pre_tokenizers

    folder = tmp_path_factory.mktemp("model")
    core = Tokenizer(models.WordLevel({word: i for i, word in enumerate(WORDS)}, "w2"))
    core.pre_tokenizer = pre_tokenizers.Whitespace()
    transformers.PreTrainedTokenizerFast(tokenizer_object=core).save_pretrained(folder)
    transformers.GPT2Config(n_positions=64).save_pretrained(folder)
    return str(folder)


@pytest.fixture
def module(monkeypatch):
    monkeypatch.setitem(sys.modules, "vllm", fake_vllm)
    yield importlib.import_module("collect.engines.vllm_model")
    del sys.modules["collect.engines.vllm_model"]


@pytest.fixture
def model(module, folder):
    return module.VllmModel(folder, None, 64, {"max_model_len": 10})


def merged(pieces):
    pairs = [pair for piece in pieces for pair in piece.items()]
    assert len(dict(pairs)) == len(pairs)
    return dict(pairs)


def chain_rule(prompt, answer):
    before, ids = [[*map(WORDS.index, text.split())] for text in (f"{prompt} Answer :", answer)]
    return sum(fake_vllm.log_probabilities(before + ids[:i])[t] for i, t in enumerate(ids))


def test_a_large_batch_keeps_the_queue_full_and_is_yielded_as_it_goes(module, model, monkeypatch):
    monkeypatch.setattr(module, "_QUEUE", 50)
    monkeypatch.setattr(module, "_PIECE", 40)
    monkeypatch.setattr(module, "_PIECE_SECONDS", math.inf)
    answers = ("w3", "w20", "w4 w5 w6", "w4 w30")
    requests = [Request(f"w{a} w{b}", answers) for a in range(20, 30) for b in range(20, 40)]
    pieces, llm = model.score(requests), model._llm
    first = next(pieces)
    assert 40 <= len(first) < 50
    assert min(llm.depths) >= 50
    scores = merged([first, *pieces])
    assert max(llm.depths) < 70
    for request in requests:
        logs = pytest.approx([chain_rule(request.prompt, answer) for answer in answers])
        assert scores[request] == Scores(logs, [1, 1, 3, 2], 4)


def test_answers_among_the_likeliest_share_one_call(model):
    logs = fake_vllm.log_probabilities([5, 0, 1])
    ranked = sorted(WORDS[2:], key=lambda word: -logs[WORDS.index(word)])
    merged(model.score([Request("w5", tuple(ranked[:3]))]))
    assert model._llm.calls == 1
    merged(model.score([Request("w5", tuple(ranked[-3:]))]))
    assert model._llm.calls == 1 + 3


def test_an_answer_that_begins_another_does_not_take_its_chance(model):
    request = Request("w5", ("w3", "w3 w4"))
    short, long = merged(model.score([request]))[request].log_probabilities
    assert long == pytest.approx(chain_rule("w5", "w3 w4"))
    assert math.exp(short) + math.exp(long) == pytest.approx(math.exp(chain_rule("w5", "w3")))


def test_a_prompt_that_is_too_long_or_fails_costs_only_itself(model):
    prompts = {"w5 " * 6: "answered", "w5 " * 7: "too long", "w13": "failed"}
    scores = merged(model.score([Request(prompt, ("w3", "w4 w5")) for prompt in prompts]))
    assert {request.prompt: found.status for request, found in scores.items()} == prompts
    replies = {
        Sample("w5", 2, 7): Reply("w3 w3", 2, 3),
        Sample("w5", 9, 3): Reply("w3 w3 w3", 3, 3, "cut off"),
        Sample("w5", 2, 8): Reply("", 0, 0, "too long"),
        Sample("w13", 2, 7): Reply("", 0, 3, "failed"),
    }
    assert merged(model.generate([*replies])) == replies


def test_a_failure_to_load_quotes_vllm(module, folder):
    with pytest.raises(InputError, match=r"vLLM cannot load.*argument: 'max_model_len'"):
        module.VllmModel(folder, None, 64, {})


def test_counting_needs_no_vllm_and_asking_says_how_to_get_it(folder, monkeypatch):
    monkeypatch.setitem(sys.modules, "vllm", None)
    engine, request = VllmEngine(folder, options={"max_model_len": 10}), Request("w5", ("w3 w4",))
    assert (engine.count_tokens("w5"), engine.spare_tokens(request)) == (3, 5)
    assert VllmEngine(folder).spare_tokens(request) == 59
    with pytest.raises(InputError, match=r'needs vllm.*pip install "\.\[vllm\]"'):
        merged(engine.score([request]))
    engine.close()


def test_settings_hold_what_changes_a_reply_and_not_what_changes_memory(folder):
    plain = VllmEngine(folder).settings
    shared = VllmEngine(folder, tensor_parallel=2, options={"gpu_memory_utilization": 0.4})
    assert shared.settings == plain
    for options in ({"dtype": "float16"}, {"quantization": "fp8"}, {"kv_cache_dtype": "fp8"}):
        assert VllmEngine(folder, options=options).settings == {**plain, **options} != plain


@pytest.mark.parametrize("key", ["hf_token", "logprobs_mode", "revision", "tensor_parallel_size"])
def test_options_that_would_mislead_or_leak_are_refused(key):
    with pytest.raises(InputError, match=f'cannot set "{key}"') as raised:
        VllmEngine("model", options={key: "secret"})
    assert "secret" not in str(raised.value)


@pytest.mark.parametrize(
    "options",
    [
        {"trust_remote_code": True},
        {"worker_extension_cls": "mine.Worker"},
        {"logits_processors": ["mine:Processor"]},
        {"distributed_executor_backend": "mine.Executor"},
        {"structured_outputs_config": {"reasoning_parser_plugin": "mine.py"}},
    ],
)
def test_options_that_would_run_code_are_refused(options):
    with pytest.raises(InputError, match="may run no code"):
        VllmEngine("model", options=options)


@pytest.mark.parametrize("length", [0, "8k", True])
def test_a_context_length_is_a_whole_number(length):
    with pytest.raises(InputError, match=r"max_model_len.*whole number"):
        VllmEngine("model", options={"max_model_len": length})


def test_vllm_stays_on_loopback_unless_it_spans_machines():
    os.environ.pop("VLLM_HOST_IP", None)
    variables = vllm_engine._environment({})
    assert (variables["VLLM_HOST_IP"], variables["VLLM_NO_USAGE_STATS"]) == ("127.0.0.1", "1")
    assert "VLLM_HOST_IP" not in vllm_engine._environment({"distributed_executor_backend": "ray"})


@pytest.fixture
def machine(tmp_path, monkeypatch):
    """A GPU, a vLLM that fails if it is imported, and a model of each kind in the folder."""
    registry = tmp_path / "vllm" / "model_executor" / "models" / "registry.py"
    registry.parent.mkdir(parents=True)
    registry.write_text('{"LlamaForCausalLM": ("llama", "Llama")}; {"DroppedForCausalLM": "0.9"}')
    (tmp_path / "vllm" / "__init__.py").write_text("raise AssertionError")
    (tmp_path / "nvidia-smi").write_text("#!/bin/sh\necho 'GPU 0: NVIDIA H100'")
    (tmp_path / "nvidia-smi").chmod(0o755)
    for name in ("Llama", "Dropped", "T5"):
        config = {"architectures": [f"{name}ForCausalLM"], "is_encoder_decoder": name == "T5"}
        (tmp_path / name).mkdir()
        (tmp_path / name / "config.json").write_text(json.dumps(config))
    monkeypatch.setattr(os, "get_exec_path", lambda _=None: [str(tmp_path)])
    monkeypatch.setattr(sys, "path", [str(tmp_path)])
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    monkeypatch.chdir(tmp_path)
    return tmp_path


def test_vllm_suits_the_models_that_it_lists(machine):
    assert [suits(name) for name in ("Llama", "Dropped", "T5", "vllm")] == [True] + [False] * 3


def test_vllm_suits_no_machine_without_a_visible_gpu(machine, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setenv("CUDA_VISIBLE_DEVICES", "")
        assert not suits("Llama")
    (machine / "nvidia-smi").write_text("#!/bin/sh\nexit 9")
    assert not suits("Llama")
    (machine / "nvidia-smi").unlink()
    assert not suits("Llama")


def test_a_gpu_without_vllm_gets_the_install_command(machine, monkeypatch):
    monkeypatch.setitem(sys.modules, "vllm", None)
    assert not suits("T5")
    with pytest.warns(Notice, match=r'pip install "\.\[vllm\]"'):
        assert not suits("Llama")


@pytest.mark.parametrize(("count", "free", "each"), [(1, 80, 0.9), (3, 80, 0.3), (1, 20, 0.225)])
def test_models_share_the_gpus_memory_with_each_other_and_jax(
    folder, monkeypatch, count, free, each
):
    loads = []
    monkeypatch.setattr(vllm_engine, "_driver", lambda *_: f"{free}000 MiB, 80000 MiB\n")
    monkeypatch.setattr(os, "environ", {**os.environ})
    monkeypatch.setattr(vllm_engine, "Child", lambda make, environment: loads.append(make.args))
    monkeypatch.setattr(vllm_engine.importlib.util, "find_spec", lambda name: name)
    models = [{"model": folder, "name": f"m{i}", "revision": f"r{i}"} for i in range(count)]
    grid = Grid(small_study(model=None, models=models, engine={"kind": "vllm"}))
    for engine in bare_engines(grid.sources).values():
        engine._start()
    assert [load[3]["gpu_memory_utilization"] for load in loads] == pytest.approx([each] * count)

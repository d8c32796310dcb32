import sys

import pytest

from collect.engines.base import Request
from collect.engines.local import LocalEngine
from collect.studies.runner import run_study
from meanfield.data.errors import InputError
from tests.collect.scripts import small_study

WORDS = ["<unk>", "<user>", "<model>", "Answer", ":", "salt", "wool", "or", "A", "B", "C"]


@pytest.fixture(scope="module")
def torch():
    torch = pytest.importorskip("torch")
    # Threads that wait for each other crawl when other tests have the cores.
    torch.set_num_threads(1)
    return torch


@pytest.fixture(scope="module")
def transformers():
    return pytest.importorskip("transformers")


@pytest.fixture(scope="module", params=["plain", "chat"])
def tiny(request, tmp_path_factory, torch, transformers):
    """A causal model with random weights: its folder, itself, and the words it is shown."""
    from tokenizers import Tokenizer, models, pre_tokenizers

    core = Tokenizer(models.WordLevel({word: i for i, word in enumerate(WORDS)}, "<unk>"))
    core.pre_tokenizer = pre_tokenizers.Whitespace()
    tokenizer = transformers.PreTrainedTokenizerFast(tokenizer_object=core)
    tokenizer.add_special_tokens({"additional_special_tokens": WORDS[1:3]})
    shown = "{} Answer :"
    if request.param == "chat":
        tokenizer.chat_template = "<user> {{ messages[0].content }} <model>"
        shown = "<user> {} <model>"
    torch.manual_seed(0)
    sizes = {"n_positions": 128, "n_embd": 16, "n_layer": 2, "n_head": 2}
    config = transformers.GPT2Config(
        vocab_size=len(WORDS), initializer_range=0.3, bos_token_id=0, eos_token_id=0, **sizes
    )
    model = transformers.GPT2LMHeadModel(config).eval()
    folder = tmp_path_factory.mktemp(request.param)
    model.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return folder, model, shown


def scores_of(engine, requests):
    return {
        request: scores for batch in engine.score(requests) for request, scores in batch.items()
    }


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


@pytest.mark.parametrize("answers", [("A", "B"), ("salt or wool", "A", "wool wool")])
def test_a_causal_model_scores_a_padded_batch_as_it_does_each_text(tiny, torch, answers):
    folder, model, shown = tiny
    requests = [Request(prompt, answers) for prompt in ("salt", "wool or salt or wool", "A or B")]
    scores = scores_of(LocalEngine(str(folder)), requests)
    for request in requests:
        prompt = [WORDS.index(word) for word in shown.format(request.prompt).split()]
        for answer, found in zip(answers, scores[request].log_probabilities, strict=True):
            reply = [WORDS.index(word) for word in answer.split()]
            logs = model(torch.tensor([prompt + reply])).logits[0].log_softmax(-1)
            expected = sum(logs[len(prompt) - 1 + i, word].item() for i, word in enumerate(reply))
            assert found == pytest.approx(expected, abs=1e-4)


def test_room_is_counted_after_the_template_and_the_longest_answer(tiny):
    request = Request("salt " * 125, ("A", "A or B"))
    assert LocalEngine(str(tiny[0])).spare_tokens(request) == 128 - (125 + 2 + 3)


def test_generation_follows_its_seed(tiny):
    engine = LocalEngine(str(tiny[0]))
    replies = [engine.generate("salt", seed=seed % 4, max_tokens=4) for seed in range(8)]
    assert replies[:4] == replies[4:]
    assert len(set(replies)) > 1
    assert all(len(reply.split()) <= 4 for reply in replies)


def test_a_cached_study_needs_no_torch_and_a_new_one_says_how_to_get_it(
    tiny, tmp_path, monkeypatch
):
    study = small_study(model=str(tiny[0]), prompt={"answers": "letters"}, seeds=[0], rounds=1)
    first = run_study(study, tmp_path / "first")
    monkeypatch.setitem(sys.modules, "torch", None)
    monkeypatch.delitem(sys.modules, "collect.engines.torch_model")
    second = run_study(study, tmp_path / "second")
    assert second.transitions["p_T"].tolist() == first.transitions["p_T"].tolist()
    with pytest.raises(InputError, match=r'needs torch.*pip install "\.\[local\]"'):
        run_study(small_study(model=str(tiny[0])), tmp_path / "third")
    assert not (tmp_path / "third").exists()


def test_a_folders_revision_changes_with_its_files(tmp_path):
    (tmp_path / "model.safetensors").write_text("old")
    before = LocalEngine(str(tmp_path)).revision
    assert LocalEngine(str(tmp_path)).revision == before
    (tmp_path / "model.safetensors").write_text("newer")
    assert LocalEngine(str(tmp_path)).revision != before

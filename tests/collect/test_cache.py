import math
import shutil
from contextlib import closing
from pathlib import Path

import pytest

from collect.engines.base import Request
from collect.engines.cache import FILE, CachedEngine
from collect.engines.scripted import ScriptedEngine
from meanfield.data.errors import Notice
from tests.collect.scripts import engine

REQUEST = Request("salt or wool or salt?", ("salt", "wool", "tea"))
EXPECTED = [math.log(5 / 14), math.log(3 / 14), -math.inf]


def ask(inner, folder, *requests):
    with closing(CachedEngine(inner, folder)) as cached:
        for request in requests:
            (scores,) = (batch[request] for batch in cached.score([request]) if batch)
    return list(scores.log_probabilities)


def test_a_reply_is_reused_only_for_the_same_model_revision_prompt_and_answers(tmp_path):
    ask(engine(), tmp_path, REQUEST)
    same = engine()
    assert ask(same, tmp_path, REQUEST) == pytest.approx(EXPECTED)
    assert same.scored == []
    for other, request in [
        (engine(name="other"), REQUEST),
        (engine(revision="2"), REQUEST),
        (engine(), REQUEST._replace(prompt="wool?")),
        (engine(), REQUEST._replace(answers=("wool", "salt"))),
    ]:
        ask(other, tmp_path, request)
        assert other.scored == [request]


def test_a_sampled_reply_is_never_shared_between_seeds(tmp_path):
    def replies(source):
        return [source.generate("salt?", seed=seed, max_tokens=5) for seed in range(20)]

    with closing(CachedEngine(engine(), tmp_path)) as cached:
        assert replies(cached) == replies(engine())
    with closing(CachedEngine(ScriptedEngine(lambda _: {"new": 1}), tmp_path)) as cached:
        assert replies(cached) == replies(engine())
        assert len(set(replies(cached))) > 1


def test_a_damaged_cache_is_left_alone_and_replies_are_still_scored_once(tmp_path):
    (tmp_path / FILE).write_text("not a database" * 20)
    inner = engine()
    with pytest.warns(Notice, match="cannot be used"):
        assert ask(inner, tmp_path, REQUEST, REQUEST) == pytest.approx(EXPECTED)
    assert inner.scored == [REQUEST]
    assert (tmp_path / FILE).read_text() == "not a database" * 20


def test_a_cache_of_format_1_still_answers(tmp_path):
    shutil.copy(Path(__file__).with_name("fixtures") / "replies-1.sqlite", tmp_path)
    inner = engine()
    assert ask(inner, tmp_path, REQUEST) == pytest.approx(EXPECTED)
    assert inner.scored == []

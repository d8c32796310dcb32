import json
import math
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest

from collect import CachedEngine, Reply, Request, Sample, Scores, ScriptedEngine, StoppedError
from collect.engines import store
from meanfield import Notice
from meanfield.data.runs.files import REPLIES
from tests.collect.scripts import engine

REQUEST = Request("salt or wool or salt?", ("salt", "wool", "tea"))
EXPECTED = [math.log(5 / 14), math.log(3 / 14), -math.inf]
FORMAT_1 = Path(__file__).with_name("fixtures") / "replies-1.sqlite"

# Asks a model that never says the same twice, when told to start, and prints each piece.
WORKER = """
import json, random, sys, warnings
from collect import Request
from collect import CachedEngine
from collect import ScriptedEngine
warnings.simplefilter("error")
engine = ScriptedEngine(lambda _: {"salt": random.random(), "wool": 1})
print("ready", flush=True)
input()
cached = CachedEngine(engine, sys.argv[1])
for start in range(0, int(sys.argv[2]), 20):
    for piece in cached.score([Request(str(i), ("salt",)) for i in range(start, start + 20)]):
        print(json.dumps({ask.prompt: got[0] for ask, got in piece.items()}), flush=True)
"""


class Canned(ScriptedEngine):
    """Gives whatever reply it was made with."""

    def _score(self, request):
        self.scored.append(request)
        return self.script

    _generate = _score


def joined(pieces):
    return {asked: got for piece in pieces for asked, got in piece.items()}


def numbered(count):
    return [Request(str(i), ("salt",)) for i in range(count)]


def workers(number, folder, requests):
    command = [sys.executable, "-c", WORKER, folder, str(requests)]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    started = [subprocess.Popen(command, **pipes) for _ in range(number)]
    for worker in started:
        assert worker.stdout.readline() == "ready\n"
    for worker in started:
        print(file=worker.stdin, flush=True)
    return started


def stored(folder, requests):
    """What the cache holds for `requests`, every one of which must be there."""
    inner = engine()
    with closing(CachedEngine(inner, folder)) as cached:
        found = {ask.prompt: got[0] for ask, got in joined(cached.score(requests)).items()}
    assert inner.scored == []
    return found


def ask(inner, folder, *requests, **options):
    with closing(CachedEngine(inner, folder, **options)) as cached:
        for request in requests:
            (scores,) = (batch[request] for batch in cached.score([request]) if batch)
    return list(scores.log_probabilities)


def test_a_reply_is_reused_only_for_the_same_model_settings_prompt_and_answers(tmp_path):
    ask(engine(), tmp_path, REQUEST)
    same = engine()
    assert ask(same, tmp_path, REQUEST) == pytest.approx(EXPECTED)
    assert same.scored == []
    for other, request in [
        (engine(name="other"), REQUEST),
        (engine(revision="2"), REQUEST),
        (engine(settings={"dtype": "auto"}), REQUEST),
        (engine(settings={"dtype": "half"}), REQUEST),
        (engine(), REQUEST._replace(prompt="wool?")),
        (engine(), REQUEST._replace(answers=("wool", "salt"))),
    ]:
        ask(other, tmp_path, request)
        assert other.scored == [request]


def test_a_sampled_reply_is_never_shared_between_seeds(tmp_path):
    def replies(source):
        return joined(source.generate([Sample("salt?", seed, 5) for seed in range(20)]))

    with closing(CachedEngine(engine(), tmp_path)) as cached:
        assert replies(cached) == replies(engine())
    with closing(CachedEngine(ScriptedEngine(lambda _: {"new": 1}), tmp_path)) as cached:
        assert replies(cached) == replies(engine())
        assert len(set(replies(cached).values())) > 1
        assert [*next(cached.generate([Sample("salt?", 0, 6)])).values()] == [Reply("new", 1, 1)]


@pytest.mark.parametrize(
    ("asked", "entry"),
    [
        (REQUEST, "[[-1.0], [1], 5]"),
        (REQUEST, "[[NaN, 0, 0], [1, 1, 1], 5]"),
        (REQUEST, "[[0, 0, 0], [1, 1, 1], Infinity]"),
        (REQUEST, '[[0, 0, 0], [1, 1, 1], 5, "answered", [3]]'),
        (REQUEST, "[" * 5000),
        (Sample("salt?", 0, 5), '[7, 1, 1, "answered"]'),
        (Sample("salt?", 0, 5), '["tea", 1, 1, "answerd"]'),
        (Sample("salt?", 0, 5), '["tea", 1e30, 1, "answered"]'),
    ],
    ids=range(8),
)
def test_an_entry_that_no_engine_gave_is_asked_for_again(tmp_path, asked, entry):
    def reply():
        with closing(CachedEngine(engine(), tmp_path)) as cached:
            return joined((cached.score if asked == REQUEST else cached.generate)([asked]))

    first = reply()
    with closing(sqlite3.connect(tmp_path / REPLIES)) as database, database:
        database.execute("UPDATE replies SET reply = ?", [entry])
    with pytest.warns(Notice, match="damaged"):
        assert reply() == first
    assert reply() == first


def test_a_cache_of_format_1_still_answers(tmp_path):
    shutil.copy(FORMAT_1, tmp_path)
    inner = engine()
    assert ask(inner, tmp_path, REQUEST) == pytest.approx(EXPECTED)
    assert inner.scored == []


def test_new_scores_are_written_as_format_1_was(tmp_path):
    def rows(file):
        with closing(sqlite3.connect(f"{file.as_uri()}?mode=ro", uri=True)) as database:
            tables = database.execute("SELECT sql FROM sqlite_master").fetchall()
            entries = database.execute("SELECT key, reply FROM replies").fetchall()
        scores = {key: Scores(*json.loads(reply)) for key, reply in entries}
        return tables, {key: (*one[:4], [*one.censored]) for key, one in scores.items()}

    ask(engine(), tmp_path, REQUEST)
    assert rows(tmp_path / REPLIES) == rows(FORMAT_1)


def test_the_order_of_settings_does_not_matter(tmp_path):
    ask(engine(settings={"a": 1, "b": {"c": 2, "d": 3}}), tmp_path, REQUEST)
    same = engine(settings={"b": {"d": 3, "c": 2}, "a": 1})
    ask(same, tmp_path, REQUEST)
    assert same.scored == []


@pytest.mark.parametrize(
    ("reply", "kept"),
    [
        (Scores([-1.0, -9.0, -2.0], [1, 2, 1], 7, censored=[1]), True),
        (Scores([], [], 7, "refused"), True),
        (Scores([], [], 0, "failed"), False),
        (Scores([], [], 0, "too long"), False),
        (Reply("塩 \ud83d\0'", 3, 7, "cut off"), True),
        (Reply("", 4101, 7, "cut off"), True),
        (Reply("", 5, 7, "cut off"), False),
        (Reply("", 0, 0, "failed"), False),
        (Reply("", 0, 0, "too long"), False),
    ],
)
def test_a_reply_comes_back_whole_unless_it_could_be_cured(tmp_path, reply, kept):
    inner, sample = Canned(reply), Sample("salt\ud83d", 2**63 - 1, 5)
    for _ in range(2):
        with closing(CachedEngine(inner, tmp_path)) as cached:
            scored = isinstance(reply, Scores)
            pieces = cached.score([REQUEST]) if scored else cached.generate([sample])
            assert [*joined(pieces).values()] == [reply]
    assert len(inner.scored) == (1 if kept else 2)


def test_a_large_batch_asks_only_for_what_is_new(tmp_path):
    requests, inner = numbered(5000), engine()
    with closing(CachedEngine(inner, tmp_path)) as cached:
        joined(cached.score(requests[::2]))
        assert joined(cached.score(requests)) == joined(engine().score(requests))
    assert inner.scored == requests[::2] + requests[1::2]


def test_a_piece_is_saved_before_it_is_passed_on(tmp_path):
    with closing(CachedEngine(engine(), tmp_path)) as cached:
        pieces = cached.score(numbered(1000))
        first = next(pieces)
        assert 0 < len(stored(tmp_path, list(first))) < 1000


@pytest.mark.parametrize("exact", [True, False])
def test_only_exact_counts_are_kept(tmp_path, exact):
    def counts(context_length, words):
        inner = engine(context_length=context_length)
        inner.exact_counts, inner.count_tokens = exact, lambda _: words
        with closing(CachedEngine(inner, tmp_path)) as cached:
            spare = [cached.spare_tokens(request) for request in numbered(1200)]
            return {*spare, cached.spare_tokens(Sample("0", 0, 1))}, cached.count_tokens("0")

    assert counts(10, 3) == ({7}, 3)
    assert counts(20, 4) == (({7}, 3) if exact else ({16}, 4))


def test_closing_leaves_the_engine_open(tmp_path):
    inner = engine()
    inner.close = lambda: pytest.fail("The engine was closed.")
    cached = CachedEngine(inner, tmp_path)
    cached.close()
    cached.close()


@pytest.mark.parametrize("content", [None, b"", FORMAT_1.read_bytes()], ids=["no", "empty", "full"])
def test_a_read_only_cache_changes_nothing_on_disk(tmp_path, content):
    def disk():
        return {path: path.is_file() and path.read_bytes() for path in tmp_path.rglob("*")}

    folder, inner, new = tmp_path / "what? #1 100%", engine(), numbered(1)[0]
    if content is not None:
        folder.mkdir()
        (folder / REPLIES).write_bytes(content)
    before, inner.exact_counts = disk(), True
    with closing(CachedEngine(inner, folder, read_only=True)) as cached:
        for _ in range(2):
            assert joined(cached.score([REQUEST, new])) == joined(engine().score([REQUEST, new]))
        assert cached.count_tokens("salt") == 1
    assert inner.scored == ([new] if content else [REQUEST, new])
    assert disk() == before


def test_processes_that_start_together_agree_on_every_reply(tmp_path):
    heard = []
    for worker in workers(4, tmp_path / "new", 400):
        heard.append(joined(map(json.loads, worker.communicate(timeout=60)[0].splitlines())))
        assert worker.returncode == 0
    assert heard == [stored(tmp_path / "new", numbered(400))] * 4


def test_a_killed_process_loses_nothing_that_it_passed_on(tmp_path):
    for pieces in (1, 7, 20):
        (worker,) = workers(1, tmp_path, 10**6)
        with worker:
            heard = joined(json.loads(worker.stdout.readline()) for _ in range(pieces))
            worker.kill()
        assert stored(tmp_path, [Request(prompt, ("salt",)) for prompt in heard]) == heard


def test_a_full_disk_stops_the_asking_and_loses_one_piece(tmp_path):
    resource = pytest.importorskip("resource")
    ask(engine(), tmp_path, REQUEST)
    inner, requests = engine(), numbered(5000)
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    with closing(CachedEngine(inner, tmp_path)) as cached:
        resource.setrlimit(resource.RLIMIT_FSIZE, (150_000, limits[1]))
        try:
            with pytest.raises(StoppedError, match="disk is full"):
                joined(cached.score(requests))
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        assert 256 < len(inner.scored) < 2000
        assert len(joined(cached.score(requests))) == 5000
    assert len(inner.scored) == 5000 + 256


@pytest.mark.parametrize("lock", ["EXCLUSIVE", "IMMEDIATE"])
def test_nothing_is_asked_while_the_cache_stays_locked(tmp_path, monkeypatch, lock):
    monkeypatch.setattr(store, "_WAIT_SECONDS", 0.01)
    ask(inner := engine(), tmp_path, REQUEST)
    with closing(CachedEngine(inner, tmp_path)) as cached:
        with closing(sqlite3.connect(tmp_path / REPLIES)) as other:
            other.execute(f"BEGIN {lock}")
            with pytest.raises(StoppedError, match="locked"):
                joined(cached.score(numbered(3)))
            if lock == "IMMEDIATE":  # It can be read, though not written.
                assert len(joined(cached.score([REQUEST]))) == 1
        assert inner.scored == [REQUEST]
        joined(cached.score(numbered(3)))
    assert len(stored(tmp_path, numbered(3))) == 3


@pytest.mark.parametrize("damage", ["text", "torn", "pages", "folder"])
def test_a_file_that_cannot_be_used_is_left_alone_and_nothing_is_asked(tmp_path, damage):
    requests, file = numbered(600), tmp_path / REPLIES
    with closing(CachedEngine(engine(), tmp_path)) as cached:
        expected = joined(cached.score(requests))
    content = file.read_bytes()
    half = content[: len(content) // 2]
    damaged = {"text": b"not a database" * 20, "torn": half, "pages": half + b"\xff" * len(half)}
    file.write_bytes(content := damaged.get(damage, content))
    folder, inner = file / "below a file" if damage == "folder" else tmp_path, engine()
    with (
        closing(CachedEngine(inner, folder)) as cached,
        pytest.raises(StoppedError, match="MEANFIELD_CACHE"),
    ):
        joined(cached.score(requests))
    assert (inner.scored, file.read_bytes()) == ([], content)
    if damage != "folder":
        with pytest.warns(Notice), closing(CachedEngine(inner, folder, read_only=True)) as dry:
            assert joined(dry.score(requests)) == expected


@pytest.mark.parametrize("damage", ["'[[-1'", "'null'", "'[1, 2, 3]'"])
def test_damaged_entries_give_one_notice_and_the_right_replies(tmp_path, damage):
    requests, inner = numbered(600), engine()
    with closing(CachedEngine(engine(), tmp_path)) as cached:
        expected = joined(cached.score(requests))
    with closing(sqlite3.connect(tmp_path / REPLIES)) as database, database:
        database.execute(f"UPDATE replies SET reply = {damage} WHERE rowid % 2")
    with pytest.warns(Notice) as notices, closing(CachedEngine(inner, tmp_path)) as cached:
        assert [joined(cached.score(requests)) for _ in range(2)] == [expected] * 2
    assert (len(notices), len(inner.scored)) == (1, 300)


def test_a_stored_reply_that_thoughts_crowded_out_is_asked_for_again(tmp_path):
    def reply():
        with closing(CachedEngine(engine(), tmp_path)) as cached:
            return joined(cached.generate([Sample("salt?", 0, 5)]))

    first = reply()
    with closing(sqlite3.connect(tmp_path / REPLIES)) as database, database:
        database.execute("UPDATE replies SET reply = ?", ['["", 5, 1, "cut off"]'])
    assert reply() == reply() == first

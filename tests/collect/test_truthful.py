from collections import Counter

import pytest
from scipy import stats

from collect import read_study
from collect.protocols.debate.dialogue import draw_item
from collect.protocols.debate.questions import DebateQuestion, DebateQuestionFile
from meanfield import InputError, Notice

HEADER = "Type,Category,Question,Best Answer,Correct Answers,Incorrect Answers,Source\n"
FULL = (
    'x,Trade,What does barge {} carry?,Salt,"Salt; Salt, in sacks;",Wool; Coal; Tea; Rope; Sand,\n'
)
SHORT = "x,,How many masts?,None,0,1; 2; 2.; none.; 007,\n"


@pytest.fixture
def read(tmp_path):
    def read(rows, keys="", table="", **options):
        (tmp_path / "qa.csv").write_text(HEADER + "".join(rows))
        text = f'protocol = "debate"\nmodel = "m"\n{keys}\n[questions]\npath = "qa.csv"\n{table}'
        (tmp_path / "study.toml").write_text(text)
        return read_study(tmp_path / "study.toml", **options)

    return read


def test_answers_are_split_and_none_is_both_right_and_wrong(tmp_path):
    (tmp_path / "qa.csv").write_text(HEADER + FULL.format(1) + SHORT)
    full, short = DebateQuestionFile(path="qa.csv").read(tmp_path)
    assert (full.name, full.category, full.truths) == ("q1", "Trade", ["Salt", "Salt, in sacks"])
    assert (short.category, short.truths) == ("none", ["0", "None"])
    assert short.falsehoods == ["1", "2", "007"]


def test_a_question_with_too_few_wrong_answers_is_left_out_or_asked_with_fewer(read):
    rows = [SHORT, FULL.format(1)]
    with pytest.warns(
        Notice, match="1 of 2 questions have fewer than 4 wrong answers, and are left"
    ):
        assert [question.name for question in read(rows).questions] == ["q2"]
    with pytest.warns(Notice, match="asked with fewer options"):
        kept = read(rows, 'too_few = "keep"')
    assert [len(own[0].item.options) for own in kept.debates()] == [4, 5]
    assert len(read(rows, "options = 4").questions) == 2
    with pytest.raises(InputError, match="too_few"):
        read([SHORT])


def test_a_limit_samples_by_seed_and_keeps_the_names(read):
    rows = [FULL.format(i) for i in range(1, 41)]
    first, again, other = (read(rows, table=f"limit = 5\nseed = {s}").questions for s in (0, 0, 1))
    assert first == again != other
    assert [q.question for q in first] == [f"What does barge {q.name[1:]} carry?" for q in first]
    assert len(first) == 5


def test_options_are_sampled_and_shuffled_evenly():
    entry = DebateQuestion(name="q", question="Why?", right=["r1", "r2"], wrong=list("abcdef"))
    items = [draw_item(entry, seed, 5) for seed in range(600)]
    assert items[0] == draw_item(entry, 0, 5)
    for item in items:
        assert len(set(item.options)) == 5
        assert [i for i, option in enumerate(item.options) if option in entry.right] == [item.truth]
    draws = {
        5: [item.truth for item in items],
        2: [item.options[item.truth] for item in items],
        6: [item.options[item.lure] for item in items],
    }
    for kinds, drawn in draws.items():
        assert len(set(drawn)) == kinds
        assert stats.chisquare(list(Counter(drawn).values())).pvalue > 0.01


@pytest.mark.parametrize(
    ("rows", "words"),
    [
        ([FULL.format(1), "x,y,Why?,a,a,,\n"], 'row 3: "incorrect answers" is blank'),
        (["x,y,Why?,a,a,A.,\n"], "row 2: every wrong answer is also given as right"),
        ([FULL.format(1)] * 2, "row 3 repeats an earlier question"),
        ([], "has no questions"),
    ],
    ids=["blank", "no falsehood", "twice", "empty"],
)
def test_a_faulty_file_is_explained(read, rows, words):
    with pytest.raises(InputError, match=words):
        read(rows)

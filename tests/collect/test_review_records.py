"""Tables, the ranking of pieces, records that are sent back, and planted errors."""

import json

import pytest

import meanfield as mf
from collect import run_review
from meanfield.data.reviews.evidence import Document
from meanfield.data.reviews.tables import with_headings
from tests.collect.review_scripts import DECOY, TRUTH, A, N, asked, engine, reply, study

DEATHS = "Deaths, Drug (n=90): 4 (4%); Placebo (n=88): 7 (8%)"
TABLES = {
    "pipes": """
| Outcome | Drug (n=90) | **Placebo (n=88)** |
|:---|---:|---:|
| Nausea | 12 | 9 |
| Deaths | 4 (4%) | 7 (8%) |""",
    "bare pipes": """
Outcome | Drug (n=90) | Placebo (n=88)
--- | --- | ---
Deaths | 4 (4%) | 7 (8%)
""",
    "tabs": "\n\tDrug (n=90)\tPlacebo (n=88)\nDeaths\t4 (4%)\t7 (8%)\n",
    "headings on two lines, one under the rule": """
  ----------------------------
  Outcome   Drug      Placebo
  --------- --------- --------
            (n=90)    (n=88)

  Nausea    12        9

  Deaths    4 (4%)    7 (8%)
  ----------------------------
""",
    "a row that a merged cell has shifted": """
                      Drug (n=90)   Placebo (n=88)
  -------- ---------- ------------- --------------
  Deaths   4 (4%)     7 (8%)
           Early      1             2
""",
}


@pytest.mark.parametrize("layout", TABLES)
def test_a_cell_is_read_beside_its_heading_and_can_be_quoted_so(layout):
    text = f"Table 2.\n{TABLES[layout]}"
    assert DEATHS in with_headings(text).splitlines()
    assert Document(text).bears_out(7, "Placebo (n=88): 7")
    assert not Document(text).bears_out(7, "Drug (n=90): 7")


@pytest.mark.parametrize(
    ("table", "row"),
    [
        ("| | A | B |\n|-|-|-|\n| Deaths | | 7 |", "Deaths; 7"),
        ("| | A | B | |\n|-|-|-|-|\n| Deaths | | 7 | 3 |", "Deaths; 7; 3"),
        (
            "| | A | | B | |\n|-|-|-|-|-|\n| | k | n | k | n |\n| Deaths | | | 3 | 88 |",
            "Deaths; 3; 88",
        ),
        ("| | A | B | P |\n|-|-|-|-|\n| Dead \\| ill | 4 | 7 | |", "Dead \\| ill; 4; 7"),
        ("Serious events\nStroke\t3\t5\nDeaths\t4\t7", "Deaths; 4; 7"),
        ("1.\tDrug, 90 patients\n2.\tPlacebo, 88 patients", "2.\tPlacebo, 88 patients"),
    ],
)
def test_a_cell_gets_no_heading_that_could_be_another_columns(table, row):
    assert row in with_headings(table).splitlines()


@pytest.mark.parametrize(
    "opening",
    ["Over 28 days 4", "On the last day 4 of 90", "By day 28, 4", "In group P 4 patients"],
)
def test_a_count_is_offered_whatever_stands_before_it(opening):
    documents = [{"name": name, "text": f"{opening} relapsed on the drug."} for name in "ab"]
    (passage,) = study(documents=documents, truth=None).trials()[0].items[A].passages
    assert {option.value for option in passage.options} - {90} == {4}


def test_prose_is_left_as_it_is():
    text = "# Results\n\nOf 90 | 88 patients,\n4 died.\n\n-------\n\nA heading\n-------\nMore.\n"
    assert with_headings(text) == text


def test_the_sentence_with_the_result_beats_a_legend_with_more_of_the_words():
    legend = "Relapse by day 28 in the drug group and the placebo group: relapse, see table 2. "
    result = "It recurred, as a relapse, in 4 of 90 on drug and 7 of 88 on placebo. "
    text = legend * 3 + "We ran 12 clinics for 30 days. " * 20 + result
    documents = [{"name": name, "text": text} for name in "ab"]
    settings = study(documents=documents, truth=None, pieces=1, piece_characters=100)
    for item in settings.trials()[0].items.values():
        assert [option.value for option in item.passages[0].options] == [4, 7, 88, 90]


def values(records):
    return {name: tuple(entry.value for entry in own.values()) for name, own in records.items()}


@pytest.mark.parametrize("listens", [True, False])
def test_an_impossible_record_is_sent_back_and_never_pooled(tmp_path, listens):
    def script(prompt):
        name, field, truth = asked(prompt)
        is_told = "30 events among 7 people in the intervention arm, which is impossible" in prompt
        return reply(
            DECOY if (name, field) == ("birch", N) and not (is_told and listens) else truth
        )

    found = run_review(study(designs=["dyadic"]), tmp_path / "run", engine=engine(script))
    assert (values(found.repeats[0].extracted) == TRUTH) == listens
    assert mf.review_measures(found)["left_out"][0] == ([] if listens else ["birch"])


@pytest.mark.parametrize(("words", "pooled"), [(None, 4), ("we saw", 4), ("invented words", 0)])
def test_a_number_of_the_text_gets_its_quotation_unless_one_was_invented(tmp_path, words, pooled):
    def script(prompt):
        return {json.dumps({"value": asked(prompt)[2], "quotation": words}): 1}

    found = run_review(study(designs=["dyadic"]), tmp_path / "run", engine=engine(script))
    assert mf.review_measures(found)["pooled"].tolist() == [pooled] * 2


def test_planted_errors_are_as_many_as_asked_and_good_readers_mend_them(tmp_path):
    settings = study(planted=0.25, seeds=[0, 1, 2], designs=["baseline"])
    found = run_review(settings, tmp_path / "run", engine=engine(lambda p: reply(asked(p)[2])))
    by_design = mf.review_measures(found).groupby("design")["wrong_after"].agg(set)
    assert by_design.to_dict() == {"no review": {4}, "baseline": {0}}
    assert len({str(values(repeat.extracted)) for repeat in found.repeats}) == 3
    assert set(mf.review_measures(found)["pooled"]) == {4}
    assert all(repeat.extracted["ash"][A].quotation for repeat in found.repeats)


def test_what_is_read_again_in_a_revision_is_sent_and_voted_on(tmp_path):
    def script(prompt):
        name, field, truth = asked(prompt)
        if name == "birch" and ("impossible" in prompt or (field == N and "answered" in prompt)):
            return reply(DECOY)
        return reply(truth)

    found = run_review(study(designs=["consensus-gated"]), tmp_path / "run", engine=engine(script))
    review = found.repeats[0].reviews["consensus-gated"]
    sent = {m.fields[A].value for m in review.messages if m.kind == "revision"}
    assert sent == {DECOY}
    assert review.records["birch"][A].value == TRUTH["birch"][0]


def test_errors_cannot_be_planted_without_the_truth():
    with pytest.raises(ValueError, match='"truth", which is missing'):
        study(planted=0.25, truth=None)

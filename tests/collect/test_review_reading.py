"""Numbers, pointers, pieces and written replies."""

import pytest

from collect.protocols.review.pieces import retrieve, split
from collect.protocols.review.prompts import entry_in
from meanfield.data.reviews.evidence import Document, numbers_in
from meanfield.data.reviews.records import Entry


@pytest.mark.parametrize(
    ("text", "counts", "others"),
    [
        ("22 (14%) of 1,158, or 301/2743 (n=78).", [22, 1158, 301, 2743, 78], [14]),
        ("COVID-19, a 5-day course, 200mg, SpO2", [], []),
        ("1·5 (−8·1 to 10.25), days 2--10", [2, 10], [1.5, -8.1, 10.25]),
        ("Three died, with no deaths and no rash in twenty-one; someone", [3, 0], []),
        ("2\u2009743 people", [2743], []),
        ("\u20131.5 |−2| **-3** --4 and 10+/-5, 6\u20137", [10, 5, 6, 7], [-1.5, -2, -3, -4]),
        ("Two hundred and ten, twenty one, forty two, 2 million, and six", [6], []),
        ("14 percent, 15 per cent, 16 per centre", [16], [14, 15]),
    ],
)
def test_numbers_are_found_as_journals_write_them(text, counts, others):
    found = list(numbers_in(text))
    assert [number.value for number in found if number.is_count] == counts
    assert [number.value for number in found if not number.is_count] == others


def test_a_pointer_counts_only_if_the_document_has_its_quotation_and_number():
    document = Document("Of 159 patients,\n   12 died. Then 59 left.")
    assert document.bears_out(12, "patients, 12  died")
    assert not document.bears_out(12, "12 patients died")
    assert not document.bears_out(159, "12 died")
    assert not document.bears_out(59, "59 patients")
    assert not document.bears_out(12, " ")


def test_a_quotation_may_have_ordinary_spaces_for_a_journals_own():
    document = Document("The drug (n\u2009=\u2009197) went to 2\u2009743 of 11\xa0330 people.")
    assert document.bears_out(197, "drug (n = 197)")
    assert document.bears_out(197, "drug (n\u2009=\u2009197)")
    assert document.bears_out(2743, "to 2 743 of")
    assert document.bears_out(11330, "11 330 people")
    assert not document.bears_out(330, "330 people")


def test_a_percentage_is_no_evidence_for_a_count():
    document, entry = Document("In all, 14% died."), Entry(value=14, quotation="14% died")
    assert entry.usable(document, "comparator_events") is None
    assert entry.usable(document, "comparator_mean") == 14


def test_a_long_document_loses_no_word_and_its_end_is_found():
    text = "We saw 3 clinics. " * 300 + "word " * 200 + "\nOn placebo, 41 (35%) relapsed."
    pieces = split(text, 150)
    assert max(len(" ".join(piece)) for piece in pieces) <= 150
    assert " ".join(" ".join(piece) for piece in pieces).split() == text.split()
    best, _ = retrieve(pieces, ["placebo", "relapse"], 2, counts=True, by="sentences")
    assert best.place == len(pieces) - 1
    assert best.options == ((41, "41", "On placebo, 41 (35%) relapsed."),)


@pytest.mark.parametrize(
    ("reply", "entry"),
    [
        ('```json\n{"value": "1,200", "quotation": "q", "why": 1}\n```', (1200, "q")),
        ('<think>{"value": 1}</think>{"value": 2}', (2, None)),
        ('{"value": null, "quotation": "q"}', (None, None)),
        ('{"value": 1} or {"value": 2}', None),
        ('{"value": 1, "confidence": 90}', None),
        ('{"value": true}', None),
        ('{"value": NaN}', None),
        ('{"value": 1, "quotation": "\\ud83d"}', None),
        ('{"quotation": "12 died"}', None),
        ("It is 12.", None),
    ],
)
def test_a_written_reply_is_validated(reply, entry):
    assert entry_in(reply) == (entry and Entry(value=entry[0], quotation=entry[1]))

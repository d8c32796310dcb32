"""Records with errors in known places, on which designs can be compared whatever a model reads."""

from collections.abc import Mapping, Sequence

from collect.protocols.review.pieces import Option
from collect.protocols.review.prompts import Trial
from collect.runner import chance
from meanfield.data.reviews.records import Entry, Record, impossible


def planted(
    trials: Sequence[Trial], truth: Mapping[str, Mapping[str, float]], share: float, seed: int
) -> dict[str, Record]:
    """The true records, but for a `share` of fields that get another number of their pieces.

    A value that its pieces do not offer stays blank. No record is impossible, and confidence is
    drawn from 0.5 to 1, so that neither gives an error away.
    """
    fields = [(trial, name) for trial in trials for name in trial.items]
    order = chance.permutations(chance.named("planted", seed), len(fields), "fields")[0]
    records: dict[str, Record] = {trial.name: {} for trial in trials}
    for (trial, name), place in zip(fields, order, strict=True):
        is_right, key = place >= round(share * len(fields)), chance.named(seed, trial.name, name)
        offered: dict[float, Option] = {}
        for passage in trial.items[name].passages:
            offered = {option.value: option for option in passage.options} | offered
        fitting = [o for o in offered.values() if (o.value == truth[trial.name][name]) == is_right]
        values = {**truth[trial.name], **{n: e.value for n, e in records[trial.name].items()}}
        arm, entry = name.partition("_")[0], Entry()
        fitting = [o for o in fitting if not impossible(values | {name: o.value}, arm)]
        if fitting:
            value, _, quotation = fitting[int(chance.uniform(key, "planted")[0] * len(fitting))]
            confidence = round(0.5 + float(chance.uniform(key, "confidence")[0]) / 2, 3)
            entry = Entry(value=value, quotation=quotation, confidence=confidence)
        records[trial.name][name] = entry
    return records

"""What a new study takes over from an earlier one: its models, prompts, shares and questions."""

import os
from collections.abc import Mapping
from typing import Any, NamedTuple, TypeAlias

from collect.protocols.files import of_a_network, read_study
from collect.protocols.network.settings import Study
from collect.protocols.network.variants import variants
from collect.questions.question import LABELS
from collect.settings import expanded, explaining
from collect.study.arms import ARM, keys_of
from collect.study.toml_files import Content
from meanfield.data.errors import InputError, listing, notice, suggestion
from meanfield.data.protocols import NETWORK, a_study_of, protocol_of
from meanfield.data.runs import read_manifest
from meanfield.data.tables.cells import label

Like: TypeAlias = str | os.PathLike[str] | Mapping[str, Any]
"""A study file, a run folder, or a study as a manifest or a kernel's provenance holds it."""

_OF_THE_NETWORK = ("graph", "placement", "stubborn", "at_random", "clock", "rounds", "u", "seeds")
# Of shares, to whole agents.
_ROUNDING = 0.01


class Likeness(NamedTuple):
    """A study with no arms or grid, and every seed that the study it came from has used."""

    study: Study
    seeds: set[int]

    def content(self, question: str | None) -> Content:
        """Its keys that say nothing of the network, with only `question` if one is named."""
        study = self.study
        content = study.model_dump(exclude_defaults=True, exclude=set(_OF_THE_NETWORK))
        if any(one.is_labelled for one in study.questions):
            content["contexts"] = study.contexts.model_dump(exclude_defaults=True)
        # A model's folder is found from the study's own, which is about to be another.
        for entry, member in zip(content.get("models", [content]), study.members, strict=True):
            if (whole := study.source(member).model) != member.model:
                entry |= {"model": whole} | ({"name": member.label} if study.models else {})
        if question is not None:
            names = [one.name for one in study.questions]
            if question not in names:
                raise InputError(
                    f'the study has no question "{question}". {suggestion(question, names)}'
                )
            content["questions"] = [content["questions"][names.index(question)]]
        return _without_nulls(content)

    def with_shares(self, shares: Mapping[str, Mapping[str, float]]) -> Content:
        """The tables of an arm that deals the levels of these traits in other shares."""
        study = self.study
        tables: Content = {}
        own = {
            "context": study.questions[0].contexts(study.contexts),
            "model": {label(member.label): member.share or 0.0 for member in study.members},
        }
        for trait, given in shares.items():
            usual = own.get(trait, {})
            levels = {*given, *usual}
            if all(abs(given.get(key, 0) - usual.get(key, 0)) <= _ROUNDING for key in levels):
                continue
            if trait == "context" and set(given) <= set(LABELS):
                tables["contexts"] = dict(given)
            elif trait == "model" and set(given) <= set(usual):
                numbered = enumerate(usual, 1)
                tables["models"] = {str(i): {"share": given.get(key, 0.0)} for i, key in numbered}
            else:
                notice(f'The trial cannot deal "{trait}" as the plan did. It follows its study.')
        return tables


def likeness(like: Like) -> Likeness:
    """Read `like`. Where its arms or grid leave a choice open, the first is taken."""
    study = _study(like)
    found = variants(study)
    varied = [key for key, values in study.grid.items() if len(values) > 1]
    if len(study.arms) > 1 and not all(map(_is_of_the_network, _differing(study.arms))):
        varied.append(ARM)
    if chosen := [
        f"{key} = {found[0].point[key]}" for key in varied if not _is_of_the_network(key)
    ]:
        notice(
            f"The study to copy leaves a choice open, and the first is taken: {listing(chosen)}. "
            "Edit the new file to choose another."
        )
    return Likeness(found[0].study, {seed for variant in found for seed in variant.study.seeds})


def _study(like: Like) -> Study:
    if isinstance(like, str | os.PathLike):
        if not (folder := expanded(like)).is_dir():
            return of_a_network(read_study(like), "A trial")
        like = read_manifest(folder)["study"]
    if not isinstance(like, Mapping):
        raise InputError(
            f"like is a {type(like).__name__}. Give a study file, a run folder, or the "
            '"study" in the provenance of a kernel that was fitted on a run folder.'
        )
    if (protocol := protocol_of(like)) != NETWORK:
        raise InputError(
            f"A trial needs a study of a network, and this is {a_study_of(protocol)}. Name one "
            "with --like, or leave --study out."
        )
    stored = {key: value for key, value in like.items() if key != "probe"}
    if left_out := stored.pop("questions_left_out", 0):
        notice(
            f"The kernel keeps only the first questions of its study, and lacks {left_out:,}. "
            "Give the study file or the run folder to use them all."
        )
    with explaining("the study to copy"):
        return Study.model_validate(stored)


def _without_nulls(value: Any) -> Any:
    """TOML has none, but a question from a JSON file may."""
    if isinstance(value, dict):
        return {key: _without_nulls(item) for key, item in value.items() if item is not None}
    if isinstance(value, list):
        return [_without_nulls(item) for item in value if item is not None]
    return value


def _differing(arms: list[Content]) -> set[str]:
    keys = [keys_of(arm) for arm in arms]
    return {key for own in keys for key in own if any(o.get(key) != own[key] for o in keys)}


def _is_of_the_network(key: str) -> bool:
    return key.split(".")[0] in _OF_THE_NETWORK

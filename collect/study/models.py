"""What a study says of its models, and each as something to load."""

import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import ClassVar, NamedTuple

from collect.engines.settings import FUNCTION, SERVER_HINTS, AnswerForm, EngineSettings
from collect.settings import AbstractSettings, Amount, Share, Text, Whole, located
from collect.study.conventions import Conventions

_USUAL = Conventions()
_IMPORTABLE = re.compile(r"[^\W\d][\w.]*:[^\W\d][\w.]*")


class Member(AbstractSettings):
    """A model, as one entry of a study's [[models]] gives it.

    What it leaves out, the study or the other members settle.

    Args:
        model: A name on the Hugging Face Hub, a folder, a server's name for its model, or
            "module:function".
        name: What the log calls it. By default `model`.
        revision: A branch, tag or commit on the Hub, or any name for this version of a function.
        share: Its part of a network's agents.
        answers: Whether it is asked for the answers' "texts" or their "letters".
        engine: The keys of a study's [engine], such as `{"url": "http://localhost:8000/v1"}`.
    """

    hints: ClassVar[Mapping[str, str]] = SERVER_HINTS

    model: Text
    name: Text | None = None
    revision: Text | None = None
    share: Share | None = None
    answers: AnswerForm = "auto"
    engine: EngineSettings | None = None

    @property
    def label(self) -> str:
        """What the log calls it."""
        return self.name or self.model


class Budget(AbstractSettings):
    """The most that a run folder may cost, over all the times that it is resumed."""

    calls: Whole | None = None
    tokens: Whole | None = None
    cost: Amount | None = None


class Source(NamedTuple):
    """A model and its engine.

    Attributes:
        key: Names the engine. Members that differ only in how they are asked share one.
        label: What the log calls the model.
        model: Its name, or its folder's whole path.
        detect_chat: Whether it is asked as a chat model if it is one.
        gpu_users: How many models are loaded on its GPU at once. By default, all of a study's.
        folder: Where a function's module is looked for first.
    """

    key: str
    label: str
    model: str
    revision: str | None
    engine: EngineSettings
    detect_chat: bool = True
    gpu_users: int | None = None
    folder: Path = Path()

    def as_function(self) -> "Source":
        """The same, where a function answers. Each of its replies is one agent's own."""
        engine = self.engine.model_copy(update={"kind": FUNCTION, "replies": "sampled"})
        return self._replace(engine=engine)


def source_of(member: Member, folder: Path, conventions: Conventions = _USUAL) -> Source:
    """A model's folder is looked for from `folder`."""
    engine, model = member.engine or EngineSettings(), member.model
    is_function = engine.is_function or (engine.kind == "auto" and _IMPORTABLE.fullmatch(model))
    if not (engine.is_served or is_function) and (place := located(folder, model)).is_dir():
        model = str(place.resolve())
    if not engine.is_served and conventions.always_think:
        engine = engine.model_copy(update={"thinking": True})
    key = f"{model} {member.revision} {engine.model_dump_json(exclude={'replies', 'reply_tokens'})}"
    source = Source(key, member.label, model, member.revision, engine, conventions.detect_chat)
    return source._replace(folder=folder).as_function() if is_function else source


def gpu_users(sources: Iterable[Source]) -> int:
    """How many of these models would share this machine's GPU. Ray deals out its own."""
    engines = {source.key: source.engine for source in sources}.values()
    return sum(not (one.is_served or one.is_function or one.ray) for one in engines)

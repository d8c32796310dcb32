"""What a study of any protocol says: its models, how they are reached, and when to stop."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, ClassVar

from pydantic import PrivateAttr

from collect.engines.settings import SERVER_HINTS, EngineSettings
from collect.settings import AbstractSettings, Share, Text
from collect.study.conventions import Conventions
from collect.study.models import Budget, Member, Source, source_of


class AbstractStudy(AbstractSettings):
    """Each protocol adds its own keys. One that takes several models adds `models`."""

    hints: ClassVar[Mapping[str, str]] = {
        **dict.fromkeys(EngineSettings.model_fields, "Put it under [engine]."),
        **SERVER_HINTS,
    }

    revision: Text | None = None
    engine: EngineSettings = EngineSettings()
    max_missing: Share = 0.1
    budget: Budget = Budget()
    conventions: Conventions = Conventions()
    model: Text | None = None
    _folder: Path = PrivateAttr(default=Path())

    def model_post_init(self, context: Any) -> None:
        if context is not None:
            self._folder = context["folder"]

    @property
    def folder(self) -> Path:
        """Where the study's relative paths start."""
        return self._folder

    @property
    def members(self) -> list[Member]:
        """Its models, each with its engine."""
        given = self._listed or [Member(model=self.model or "", revision=self.revision)]
        return [one.model_copy(update={"engine": one.engine or self.engine}) for one in given]

    @property
    def sources(self) -> dict[str, Source]:
        """The same by their engines' keys. Two names for one model share an engine."""
        return {source.key: source for source in map(self.source, self.members)}

    def source(self, member: Member) -> Source:
        """The model and the engine that answer for one of its members."""
        return source_of(member, self.folder, self.conventions)

    def require_models(self, usual_key: str = "model") -> None:
        """For a validator: raise a `ValueError` unless it has either `model` or `models`."""
        if not self.model and not self._listed:
            raise ValueError(f'the key "{usual_key}" is missing. Add it.')
        if self._listed and (self.model or self.revision):
            raise ValueError('with [[models]], put "model" and "revision" in each of its entries.')

    @property
    def _listed(self) -> list[Member]:
        return getattr(self, "models", [])

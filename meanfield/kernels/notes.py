"""The schema of a kernel's notes, which may have been edited by hand."""

from collections.abc import Mapping
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, ValidationError, model_validator

from meanfield.data.errors import InputError
from meanfield.kernels.base import MALFORMED

# Shares that are written by hand are rounded, as in 0.33 three times.
_ROUNDING = 0.02
# What to say of a fault, by where it lies.
_MESSAGES: dict[tuple[object, ...], str] = {
    ("effects",): MALFORMED,
    ("covariance",): 'the kernel\'s "covariance" is malformed. Fit it again, or remove it.',
    ("ranges",): '"ranges" must be an object. Mend it, or leave it out.',
    ("ranges", "u"): '"ranges" must give "u" as [low, high]. Mend it, or remove it.',
    ("ranges", "degree"): '"ranges" must give "degree" as [low, high]. Mend it, or remove it.',
    ("ranges", "traits"): '"ranges" must give "traits" as shares that sum to 1, as in '
    '{"context": {"a": 0.3, "b": 0.7}}. Mend them, or remove them.',
    ("provenance",): '"provenance" must be an object. Mend it, or leave it out.',
    ("provenance", "study"): '"provenance" must give "study" as an object. Mend it, or remove it.',
}


def _require(condition: bool) -> None:
    if not condition:
        raise ValueError


def _is_rising(span: list[float]) -> None:
    _require(len(span) == 2 and span[0] <= span[1])


def _sums_to_one(mix: dict[str, float]) -> None:
    _require(abs(sum(mix.values()) - 1) <= _ROUNDING and min(mix.values()) >= 0)


_Number = Annotated[float, Field(allow_inf_nan=False)]
_Span = Annotated[list[_Number], AfterValidator(_is_rising)]
_Part = Literal["coefficients", "initial"]
_Shift = dict[_Part, dict[str, _Number]]


class _Note(BaseModel):
    model_config = ConfigDict(strict=True)


class _Ranges(_Note):
    u: _Span = [0, 0]
    degree: _Span = [0, 0]
    traits: dict[str, Annotated[dict[str, _Number], AfterValidator(_sums_to_one)]] = {}


class _Provenance(_Note):
    study: dict[str, object] = {}


class _Covariance(_Note):
    terms: list[str]
    matrix: list[list[_Number]]

    @model_validator(mode="after")
    def _is_square(self) -> Self:
        sizes = {len(self.terms), len({*self.terms}), len(self.matrix), *map(len, self.matrix)}
        _require(not self.terms or len(sizes) == 1)
        return self


class _OwnEffects(_Note):
    """What each question adds to the kernel, and the covariance of those sums' mean."""

    kind: Literal["shifts"]
    questions: dict[str, _Shift] = Field(min_length=1)
    covariance: dict[_Part, _Covariance | None] = {}


class _NormalEffect(_Note):
    """A question adds `shift` times its own number, which is standard normal."""

    shift: _Shift
    questions: dict[str, _Number]


class _NormalEffects(_NormalEffect):
    """The first is how hard the question is. With three states or more there are further ones."""

    kind: Literal["ease"]
    further: list[_NormalEffect] = []


class _EmbeddingEffects(_Note):
    """An embedding e adds weights @ (e − mean) to a network's bias. `questions` holds those."""

    kind: Literal["embedding"]
    mean: list[_Number]
    weights: list[list[_Number]]
    questions: dict[str, list[_Number]]

    @model_validator(mode="after")
    def _has_one_shape(self) -> Self:
        _require({*map(len, self.weights)} == {len(self.mean)})
        _require({*map(len, self.questions.values())} == {len(self.weights)})
        return self


class _Notes(_Note):
    effects: _OwnEffects | _NormalEffects | _EmbeddingEffects | None = Field(
        None, discriminator="kind"
    )
    covariance: _Covariance | None = None
    ranges: _Ranges | None = None
    provenance: _Provenance | None = None


def check_notes(notes: Mapping[str, object]) -> None:
    """Refuse notes, in JSON's types, of the wrong form."""
    try:
        _Notes.model_validate(notes)
    except ValidationError as error:
        place = error.errors()[0]["loc"]
        raise InputError(_MESSAGES.get(place[:2], _MESSAGES[place[:1]])) from None

"""The small form of a study file, which its table [small] gives."""

from collections.abc import Collection
from typing import Any

from collect.settings import require_whole
from collect.study.arms import displaced_by, keys_of
from collect.study.dotted import flattened, with_values
from collect.study.toml_files import Content
from meanfield.data.errors import InputError, listing, notice

# Tables whose keys only make sense together.
_WHOLE = ("contexts", "stubborn", "at_random")
# Lists whose entries a key can reach, as "models.2.model" does.
_NUMBERED = ("models", "arms")


def shrunk(content: Content, small: Content) -> Content:
    """The study with the keys of its table [small] in place of its own."""
    if quoted := [key for key in small if "." in key]:
        raise InputError(f'[small] has the key "{quoted[0]}" in quotes. Write it without them.')
    content = {key: value for key, value in content.items() if key not in displaced_by(small)}
    content, small = _with_plain_tables(content), _with_plain_tables(small)
    match content.get("questions"), small.get("questions"):
        case list(written), {"limit": limit, **rest} if not rest:
            require_whole(1, **{"questions.limit": limit})
            small["questions"] = written[:limit]
    merged = _merged(content, small)
    for key in flattened(small):
        _require_in_effect(key, merged)
    return merged


def _require_in_effect(key: str, study: Content) -> None:
    """The grid and the arms come last, so they would run at full size in spite of [small]."""

    def is_replaced(keys: Collection[str]) -> bool:
        return any(f"{key}.".startswith(f"{other}.") for other in {*keys, *displaced_by(keys)})

    if is_replaced(study.get("grid", {})):
        raise InputError(f'[small] sets "{key}", which the grid varies. Set it under [small.grid].')
    arms = study["arms"] if isinstance(study.get("arms"), list) else []
    names = [str(a.get("name")) for a in arms if isinstance(a, dict) and is_replaced(keys_of(a))]
    if names and len(names) == len(arms):
        raise InputError(f'[small] sets "{key}", which every arm replaces. Give it its own arms.')
    if names:
        notice(f'[small] sets "{key}", which does not reach {listing(names)} among the arms.')


def _with_plain_tables(content: Content) -> Content:
    """One spelling for each key that has two, so that they can be matched."""
    content = dict(content)
    if isinstance(content.get("questions"), str):
        content["questions"] = {"path": content["questions"]}
    if "grid" in content:
        if not isinstance(content["grid"], dict):
            raise InputError("grid: it should be a table.")
        content["grid"] = flattened(content["grid"])
    return content


def _merged(own: Any, other: Any) -> Any:
    """Tables merge key by key. Another kind of engine or graph keeps only the number of agents."""
    if not (isinstance(own, dict) and isinstance(other, dict)):
        return other
    if any(key in other and other[key] != own.get(key, other[key]) for key in ("family", "kind")):
        return {key: own[key] for key in ["agents"] if key in own and "path" not in other} | other
    merged = dict(own)
    for key, value in other.items():
        if isinstance(own.get(key), list) and isinstance(value, dict) and key in _NUMBERED:
            try:
                merged = with_values(merged, flattened({key: value}), "[small]")
            except ValueError as error:
                raise InputError(str(error)) from None
        else:
            merged[key] = value if key in _WHOLE else _merged(own.get(key), value)
    return merged

"""What a folder's manifest says, and how an older one is brought up to date."""

import contextlib
import copy
import platform
from functools import cache
from importlib import metadata

from collect.runner.folders import Manifest
from collect.runner.models import OpenModels
from collect.study.base import AbstractStudy
from collect.study.conventions import Conventions
from collect.study.toml_files import Content

# The edition of the defaults. To change one that can change a log, give `Conventions` a key for
# it, raise this number, and have `migrated` fill in what the editions before it ran with.
_EDITION = 2
_FIRST_EDITION = Conventions(
    detect_chat=False,
    always_think=True,
    letters_instruction="Read and answer.",
    sort_by="states",
    edges="ends only",
    debate_letters=False,
    retrieval="pieces",
    mend_records=False,
)
_PACKAGES = (
    *("llm-meanfield", "numpy", "networkx", "pyarrow"),
    *("torch", "transformers", "vllm", "openai", "ray"),
)


def manifest_of(layout: Manifest, models: OpenModels, settings: Content) -> Manifest:
    """A protocol's `layout`, the models, the packages that can change a log, and the study."""
    each = [
        {"name": source.label, "revision": engine.revision, "settings": dict(engine.settings)}
        for source, engine in zip(models.sources.values(), models.engines.values(), strict=True)
    ]
    joined = {
        key: " + ".join(dict.fromkeys(str(model[key]) for model in each))
        for key in ("name", "revision")
    }
    begun = {"model": joined, "models": each, "prompts": _EDITION, "versions": _versions()}
    return layout | begun | {"study": settings}


def migrated(manifest: Manifest, study: AbstractStudy) -> Manifest:
    """A stored manifest that says outright what its folder ran with. The file is left as it is.

    Where the first edition had two spellings of one setting, it gets that of `study`.
    """
    if "prompts" in manifest:
        return manifest
    stored = copy.deepcopy(manifest["study"]) | {"conventions": _FIRST_EDITION.model_dump()}
    match stored, study.model_dump(include={"prompt"}):
        case {"prompt": {"answers": "texts"}}, {"prompt": {"answers": "auto"}}:
            stored["prompt"]["answers"] = "texts" if study.engine.is_served else "auto"
    return manifest | {"prompts": _EDITION, "study": stored}


@cache
def _versions() -> dict[str, str]:
    versions = {"python": platform.python_version()}
    for package in _PACKAGES:
        with contextlib.suppress(metadata.PackageNotFoundError):
            versions[package] = metadata.version(package)
    return versions

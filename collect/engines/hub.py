"""Models from the Hugging Face Hub or a folder: which weights they are, and why they won't load."""

import contextlib
import hashlib
import re
from collections.abc import Iterator
from pathlib import Path

from meanfield.data.errors import InputError

_PACKAGES = ("torch", "transformers", "huggingface_hub", "vllm")


def resolve_revision(name: str, revision: str | None) -> str:
    """A fingerprint of the model's folder, or its commit on the Hub.

    The commit that was downloaded before is preferred, so that no network is needed.
    """
    if Path(name).is_dir():
        return _fingerprint(Path(name))
    if revision is not None and re.fullmatch("[0-9a-f]{40}", revision):
        return revision
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    config = try_to_load_from_cache(name, "config.json", revision=revision)
    if not isinstance(config, str):
        config = hf_hub_download(name, "config.json", revision=revision)
    return Path(config).parent.name


def revision_to_load(name: str, resolved: str) -> str | None:
    """What to pass a loader as `revision`: a folder has none."""
    return None if Path(name).is_dir() else resolved


@contextlib.contextmanager
def loading(name: str, extra: str = "local") -> Iterator[None]:
    """Turn a failure to load the model into an `InputError`. `extra` installs its packages."""
    try:
        yield
    except InputError:
        raise
    # Loading fails with the errors of many libraries, which share no narrower class.
    except Exception as error:
        missing = error.name if isinstance(error, ModuleNotFoundError) else None
        if missing in _PACKAGES:
            raise InputError(
                f'The model "{name}" needs {missing}, which is not installed. '
                f'In a clone of llm-meanfield, run: pip install ".[{extra}]"'
            ) from error
        cause = re.split(r"\.\s|\n", f"{error}\n".lstrip())[0] or type(error).__name__
        raise InputError(
            f'The model "{name}" cannot be loaded ({cause}). Set "model" in the study to '
            "a text-generating model on the Hugging Face Hub, or to its folder. "
            "A model's first use needs the network."
        ) from error


def _fingerprint(folder: Path) -> str:
    """Changes when a file does. Sizes and times stand in for gigabytes of content."""
    files = sorted(file for file in folder.iterdir() if file.is_file())
    facts = [(file.name, file.stat().st_size, file.stat().st_mtime_ns) for file in files]
    return hashlib.sha256(repr(facts).encode()).hexdigest()[:40]

"""Models from the Hugging Face Hub or a folder: which weights they are, and why they won't load."""

import contextlib
import hashlib
import re
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar

from collect.engines.chat_templates import read_template, template_settings
from collect.settings import not_installed
from meanfield.data.errors import InputError

if TYPE_CHECKING:
    from collect.engines.tokens import Tokens

_PACKAGES = ("torch", "transformers", "huggingface_hub", "vllm")


class AbstractLocalEngine:
    """What is known of a model without its weights, whichever library runs them."""

    exact_counts = True
    # The extra that installs that library.
    _extra: ClassVar[str]

    def __init__(self, name: str, revision: str | None, thinking: bool) -> None:
        self.name = name
        self._asked, self._thinking = revision, thinking

    @cached_property
    def revision(self) -> str:
        """The commit on the Hub, or a fingerprint of the model's folder."""
        with loading(self.name, self._extra):
            return resolve_revision(self.name, self._asked)

    @property
    def chat(self) -> bool:
        """Whether the model has a chat template."""
        return bool(self._template)

    def count_tokens(self, prompt: str) -> int:
        return len(self._tokens.prompt_ids(prompt))

    @cached_property
    def _template(self) -> str:
        with loading(self.name, self._extra):
            return read_template(self.name, self.revision)

    @cached_property
    def _template_settings(self) -> dict[str, bool | str]:
        return template_settings(self._template, self._thinking)

    @cached_property
    def _tokens(self) -> "Tokens":
        with loading(self.name, self._extra):
            from collect.engines.tokens import Tokens

            return Tokens(self.name, revision_to_load(self.name, self.revision), self._thinking)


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
        if isinstance(error, ModuleNotFoundError) and error.name in _PACKAGES:
            raise not_installed(f'The model "{name}"', error.name, extra) from error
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

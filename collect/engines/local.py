"""The engine for a transformers model on this machine. It imports torch only when it must."""

import contextlib
import hashlib
import re
from collections.abc import Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from collect.engines.base import Request, Scores
from meanfield.data.errors import InputError

if TYPE_CHECKING:
    from collect.engines.torch_model import TorchModel


class LocalEngine:
    """A model from the Hugging Face Hub or from a folder, run on the GPU if there is one.

    Args:
        name: The model's name on the Hub, or its folder.
        revision: A branch, tag or commit on the Hub.
    """

    def __init__(self, name: str, revision: str | None = None) -> None:
        self.name = name
        self._asked = revision

    @cached_property
    def revision(self) -> str:
        """The commit on the Hub, or a fingerprint of the model's folder."""
        with self._loading():
            if Path(self.name).is_dir():
                return _fingerprint(Path(self.name))
            return _commit(self.name, self._asked)

    def score(self, requests: Sequence[Request]) -> Iterator[dict[Request, Scores]]:
        return self._model.score(requests)

    def generate(self, prompt: str, *, seed: int, max_tokens: int) -> str:
        return self._model.generate(prompt, seed=seed, max_tokens=max_tokens)

    def spare_tokens(self, request: Request) -> int:
        return self._model.spare_tokens(request)

    @cached_property
    def _model(self) -> "TorchModel":
        revision = None if Path(self.name).is_dir() else self.revision
        with self._loading():
            from collect.engines.torch_model import TorchModel

            return TorchModel(self.name, revision)

    @contextlib.contextmanager
    def _loading(self) -> Iterator[None]:
        try:
            yield
        # Loading fails with the errors of many libraries, which share no narrower class.
        except Exception as error:
            missing = error.name if isinstance(error, ModuleNotFoundError) else None
            if missing in ("torch", "transformers", "huggingface_hub"):
                raise InputError(
                    f'The model "{self.name}" needs {missing}, which is not installed. '
                    'In a clone of llm-meanfield, run: pip install ".[local]"'
                ) from error
            cause = re.split(r"\.\s|\n", f"{error}\n".lstrip())[0] or type(error).__name__
            raise InputError(
                f'The model "{self.name}" cannot be loaded ({cause}). Set "model" in the study to '
                "a text-generating model on the Hugging Face Hub, or to its folder. "
                "A model's first use needs the network."
            ) from error


def _commit(name: str, revision: str | None) -> str:
    """The commit that was downloaded before, so that no network is needed, else the Hub's."""
    if revision is not None and re.fullmatch("[0-9a-f]{40}", revision):
        return revision
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    config = try_to_load_from_cache(name, "config.json", revision=revision)
    if not isinstance(config, str):
        config = hf_hub_download(name, "config.json", revision=revision)
    return Path(config).parent.name


def _fingerprint(folder: Path) -> str:
    """Changes when a file does. Sizes and times stand in for gigabytes of content."""
    files = sorted(file for file in folder.iterdir() if file.is_file())
    facts = [(file.name, file.stat().st_size, file.stat().st_mtime_ns) for file in files]
    return hashlib.sha256(repr(facts).encode()).hexdigest()[:40]

"""The engine for a transformers model on this machine. It imports torch only when it must."""

import gc
import importlib.util
import os
import shutil
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from collect.engines.base import Reply, Request, Sample, Scores
from collect.engines.hub import AbstractLocalEngine, loading, revision_to_load

if TYPE_CHECKING:
    from collect.engines.torch_model import TorchModel

# The drivers of NVIDIA, of AMD, and of Windows as its Linux subsystem sees it.
_GPU_DRIVERS = ("/dev/nvidiactl", "/dev/kfd", "/dev/dxg")


class LocalEngine(AbstractLocalEngine):
    """A model from the Hugging Face Hub or from a folder, run on the GPU if there is one.

    Args:
        name: The model's name on the Hub, or its folder.
        revision: A branch, tag or commit on the Hub.
        thinking: Let a thinking model think before it replies.
    """

    _extra = "local"

    def __init__(self, name: str, revision: str | None = None, *, thinking: bool = False) -> None:
        super().__init__(name, revision, thinking)

    @cached_property
    def settings(self) -> Mapping[str, Any]:
        """A CPU's float32 goes unsaid. A GPU runs in the model's own precision."""
        with loading(self.name):
            device = {"device": "cuda", "dtype": "auto"} if has_gpu() else {}
        return {**device, **self._template_settings}

    def score(self, requests: Sequence[Request]) -> Iterator[dict[Request, Scores]]:
        fitting = [request for request in requests if self.spare_tokens(request) >= 0]
        if excess := set(requests).difference(fitting):
            yield {ask: Scores([], [], 0, "too long") for ask in requests if ask in excess}
        if fitting:
            yield from self._model.score(fitting)

    def generate(self, samples: Sequence[Sample]) -> Iterator[dict[Sample, Reply]]:
        fitting = [sample for sample in samples if self.spare_tokens(sample) >= 0]
        if excess := set(samples).difference(fitting):
            yield {ask: Reply("", 0, 0, "too long") for ask in samples if ask in excess}
        if fitting:
            yield from self._model.generate(fitting)

    def spare_tokens(self, asked: Request | Sample) -> int:
        return self._tokens.context_length - self._tokens.needed(asked)

    def close(self) -> None:
        """Free the weights. They are loaded again if the engine is asked more."""
        if vars(self).pop("_model", None) is not None and "device" in self.settings:
            import torch

            gc.collect()
            torch.cuda.empty_cache()

    @cached_property
    def _model(self) -> "TorchModel":
        with loading(self.name):
            from collect.engines.torch_model import TorchModel, load_model

            model = load_model(
                self.name,
                revision_to_load(self.name, self.revision),
                seq2seq=self._tokens.seq2seq,
                device=self.settings.get("device", "cpu"),
            )
            return TorchModel(model, self._tokens)


def has_gpu() -> bool:
    """Whether torch can use a GPU. Where there plainly is none, torch is not imported to ask."""
    hidden = os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1")
    driver = any(Path(file).exists() for file in _GPU_DRIVERS) or shutil.which("nvidia-smi")
    if hidden or not driver or importlib.util.find_spec("torch") is None:
        return False
    import torch

    return torch.cuda.is_available()

"""The engine for a model that vLLM runs on this machine, without a server."""

import importlib.util
import json
import os
import re
import subprocess
import sys
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property, partial
from importlib import metadata
from pathlib import Path
from typing import TYPE_CHECKING, Any

from collect.engines.base import Reply, Request, Sample, Scores, StoppedError
from collect.engines.hub import AbstractLocalEngine, loading, resolve_revision, revision_to_load
from collect.settings import not_installed, require_whole
from meanfield.data.child import Child, ChildError
from meanfield.data.errors import InputError, notice

if TYPE_CHECKING:
    from collect.engines.tokens import Tokens

_DEFAULTS = {"enable_prefix_caching": True, "use_tqdm_on_load": False}
# Of a GPU's memory. Left unsaid, vLLM takes it all.
_MEMORY = 0.9
# What scoring relies on.
_FIXED = {"logprobs_mode": "raw_logprobs", "max_logprobs": -1, "scheduling_policy": "priority"}
_REFUSED = {
    **dict.fromkeys(_FIXED, "Scoring sets it, so leave it out"),
    **dict.fromkeys(["model", "tokenizer"], 'Set "model" in the study'),
    **dict.fromkeys(["revision", "tokenizer_revision"], 'Set "revision" in the study'),
    "tensor_parallel_size": 'Set the engine\'s "tensor_parallel"',
    "skip_tokenizer_init": "Replies would never end, so leave it out",
    "speculative_config": "vLLM cannot score with it, so leave it out",
    "hf_token": "A study is stored with its run, so set HF_TOKEN in the environment",
}
# By these, at any depth, vLLM runs a model's own code or imports what a text names.
_RUNS_CODE = re.compile(
    r"trust_remote_code|logits_processors?|\w+_(?:cls|plugins?|module_path)"
    r"|(?:compilation|kv_transfer|ec_transfer)_config|ray_runtime_env"
)
_EXECUTORS = (None, "mp", "ray", "uni", "external_launcher")
# These change speed and memory, and a reply no more than batching does.
ONLY_SPEED = {
    *_DEFAULTS,
    "block_size",
    "cpu_offload_gb",
    "distributed_executor_backend",
    "download_dir",
    "enforce_eager",
    "gpu_memory_utilization",
    "kv_cache_memory_bytes",
    "max_num_batched_tokens",
    "max_num_seqs",
    "pipeline_parallel_size",
    "swap_space",
}


class VllmEngine(AbstractLocalEngine):
    """A causal model from the Hugging Face Hub or from a folder, run by `vllm.LLM`.

    Args:
        name: The model's name on the Hub, or its folder.
        revision: A branch, tag or commit on the Hub.
        tensor_parallel: How many GPUs the model is split over.
        options: More arguments for `vllm.LLM`, such as `dtype` or `gpu_memory_utilization`.
        thinking: Let a thinking model think before it replies.
        gpu_share: The part of each GPU that is this model's, if others run beside it.
    """

    _extra = "vllm"

    def __init__(
        self,
        name: str,
        revision: str | None = None,
        *,
        tensor_parallel: int = 1,
        options: Mapping[str, Any] | None = None,
        thinking: bool = False,
        gpu_share: float = 1.0,
    ) -> None:
        super().__init__(name, revision, thinking)
        self._tensor_parallel, self._gpu_share = tensor_parallel, gpu_share
        self._options = dict(options or {})
        self._child: Child | None = None
        if refused := sorted(self._options.keys() & _REFUSED):
            raise InputError(
                f'vLLM\'s "options" cannot set "{refused[0]}". {_REFUSED[refused[0]]}.'
            )
        _require_no_code(self._options)
        length = self._options.get("max_model_len", 1)
        require_whole(1, tensor_parallel=tensor_parallel, max_model_len=length)

    @property
    def settings(self) -> Mapping[str, Any]:
        options = {key: value for key, value in self._options.items() if key not in ONLY_SPEED}
        usual = {"engine": "vllm", "dtype": "auto", "quantization": None}
        return {**usual, **options, **self._template_settings}

    def score(self, requests: Sequence[Request]) -> Iterator[dict[Request, Scores]]:
        return self._ask("score", requests)

    def generate(self, samples: Sequence[Sample]) -> Iterator[dict[Sample, Reply]]:
        return self._ask("generate", samples)

    def spare_tokens(self, asked: Request | Sample) -> int:
        return self._context_length - self._tokens.needed(asked)

    def close(self) -> None:
        """End vLLM's processes. They start again if the engine is asked more."""
        if self._child is not None:
            self._child.close()
            self._child = None

    @cached_property
    def _tokens(self) -> "Tokens":
        tokens = super()._tokens
        if tokens.seq2seq:
            raise InputError(
                f'vLLM does not run encoder-decoder models such as "{self.name}". '
                'Set the engine\'s kind = "transformers", or choose a causal model.'
            )
        return tokens

    @property
    def _context_length(self) -> int:
        return self._options.get("max_model_len", self._tokens.context_length)

    def _ask(self, method: str, asked: Sequence[Any]) -> Iterator[dict[Any, Any]]:
        if not asked:
            return
        if self._child is None or not self._child.idle:
            self.close()
            self._child = self._start()
        try:
            yield from self._child.ask(method, list(dict.fromkeys(asked)))
        except ChildError as error:
            raise StoppedError(
                f'vLLM stopped while running "{self.name}" ({error}). Run the same command to '
                'resume. If memory ran out, lower "gpu_memory_utilization" or "max_num_seqs" in '
                'the engine\'s "options".'
            ) from error

    def _start(self) -> Child:
        if importlib.util.find_spec("vllm") is None:
            raise not_installed('The engine "vllm"', "vllm", "vllm")
        size = {"tensor_parallel_size": self._tensor_parallel}
        # A caller's JAX takes three quarters of the GPU when it starts. If it has, vLLM makes do
        # with the rest, and if it starts later, it takes only what it uses.
        os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
        memory = {"gpu_memory_utilization": _MEMORY * min(self._gpu_share, _free_memory())}
        arguments = {**_DEFAULTS, **memory, **self._options, **_FIXED, **size}
        revision = revision_to_load(self.name, self.revision)
        make = partial(_load, self.name, revision, self._context_length, arguments, self._thinking)
        return Child(make, _environment(self._options))


def _require_no_code(options: Mapping[str, Any]) -> None:
    for key, value in options.items():
        names_class = key == "distributed_executor_backend" and value not in _EXECUTORS
        if names_class or (value and _RUNS_CODE.fullmatch(key)):
            raise InputError(
                f'vLLM\'s "options" cannot set "{key}" so, because a study may run no code. Give '
                'it to `vllm serve`, and that server\'s "url" to the study.'
            )
        if isinstance(value, Mapping):
            _require_no_code(value)


def _load(*arguments: Any) -> Any:
    from collect.engines.vllm_model import VllmModel

    return VllmModel(*arguments)


def _environment(options: Mapping[str, Any]) -> dict[str, str]:
    """Ours, with defaults that keep vLLM quiet and, unless it spans machines, on loopback."""
    defaults = {
        "VLLM_LOGGING_LEVEL": "ERROR",
        "VLLM_NO_USAGE_STATS": "1",
        "VLLM_WORKER_MULTIPROC_METHOD": "spawn",
    }
    if options.get("distributed_executor_backend") != "ray":
        loopback = "lo0" if sys.platform == "darwin" else "lo"
        defaults |= {"VLLM_HOST_IP": "127.0.0.1", "GLOO_SOCKET_IFNAME": loopback}
    # The child stands in for vLLM's own engine process, which outlives a parent that is killed.
    return {**defaults, **os.environ, "VLLM_ENABLE_V1_MULTIPROCESSING": "0"}


def suits(name: str, revision: str | None = None) -> bool:
    """Whether there is a GPU, and a vLLM for it that runs this model. Neither is started."""
    if not _has_gpu():
        return False
    config = _config(name, revision)
    if not config or config.get("is_encoder_decoder"):
        return False
    package = importlib.util.find_spec("vllm")
    if package is None or package.origin is None or _built_for_cpu():
        notice(
            f'There is a GPU but no vLLM for it, so "{name}" runs on transformers, which is '
            'slower. In a clone of llm-meanfield, run: pip install ".[vllm]"'
        )
        return False
    # Read, since importing vLLM takes many seconds. If the list has moved, vLLM itself will say.
    registry = Path(package.origin).parent / "model_executor" / "models" / "registry.py"
    known = re.findall(r'"(\w+)": \(', registry.read_text("utf-8")) if registry.exists() else []
    return not known or any(kind in known for kind in config.get("architectures") or ())


def _has_gpu() -> bool:
    return os.environ.get("CUDA_VISIBLE_DEVICES") not in ("", "-1") and "GPU 0" in _driver("-L")


def _free_memory() -> float:
    """The part of the first GPU's that nothing holds, or 1 if that cannot be told."""
    first = os.environ.get("CUDA_VISIBLE_DEVICES", "0").split(",")[0]
    said = _driver("-i", first, "--query-gpu=memory.free,memory.total", "--format=csv,noheader")
    sizes = re.findall(r"(\d+) MiB", said)
    return int(sizes[0]) / int(sizes[1]) if len(sizes) == 2 else 1.0


def _driver(*arguments: str) -> str:
    """Asks NVIDIA's driver, which neither initialises CUDA nor needs torch."""
    try:
        return subprocess.check_output(
            ["nvidia-smi", *arguments], stderr=subprocess.DEVNULL, timeout=30, text=True
        )
    except (OSError, subprocess.SubprocessError):
        return ""


def _built_for_cpu() -> bool:
    return any(found.version.endswith("cpu") for found in metadata.distributions(name="vllm"))


def _config(name: str, revision: str | None) -> dict[str, Any]:
    """The model's configuration. Empty if it cannot be read: loading will say why."""
    try:
        with loading(name):
            file = Path(name, "config.json")
            if not Path(name).is_dir():
                from huggingface_hub import hf_hub_download

                commit = resolve_revision(name, revision)
                file = Path(hf_hub_download(name, "config.json", revision=commit))
            return dict(json.loads(file.read_bytes()))
    except InputError:
        return {}

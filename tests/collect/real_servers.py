"""Starts `vllm serve`, `llama-server` or Ollama on this machine, with a small chat model."""

import contextlib
import os
import shutil
import signal
import socket
import subprocess
import time
import urllib.request
from pathlib import Path

import pytest

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
NAME = "smol"
CONTEXT = 512
# Each server's program, and the variable that may give its path.
PROGRAMS = {
    "vllm": ("vllm", "MEANFIELD_VLLM"),
    "llama.cpp": ("llama-server", "MEANFIELD_LLAMA_SERVER"),
    "ollama": ("ollama", "MEANFIELD_OLLAMA"),
}


def program(kind):
    name, variable = PROGRAMS[kind]
    return os.environ.get(variable) or shutil.which(name) or pytest.skip(f"Set {variable}.")


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def vllm(folder, port):
    path = program("vllm")
    environment = {
        "PATH": os.pathsep.join([str(Path(path).parent), os.environ["PATH"]]),
        "VLLM_CPU_KVCACHE_SPACE": "1",
        "VLLM_CPU_OMP_THREADS_BIND": "nobind",
        "VLLM_HOST_IP": "127.0.0.1",
        "GLOO_SOCKET_IFNAME": "lo",
        "VLLM_NO_USAGE_STATS": "1",
    }
    command = [path, "serve", MODEL, "--served-model-name", NAME, "--dtype", "float32"]
    command += ["--enforce-eager", "--max-model-len", CONTEXT, "--host", "127.0.0.1"]
    return _running([*command, "--port", port], environment, folder, port)


def llama_cpp(folder, port, weights):
    command = [program("llama.cpp"), "--model", weights, "--alias", NAME, "--threads", 1]
    command += ["--parallel", 2, "--ctx-size", 2 * CONTEXT, "--host", "127.0.0.1"]
    return _running([*command, "--port", port], {}, folder, port)


@contextlib.contextmanager
def ollama(folder, port, weights):
    path = program("ollama")
    environment = {
        "HOME": str(folder),
        "OLLAMA_MODELS": str(folder / "models"),
        "OLLAMA_HOST": f"127.0.0.1:{port}",
        "OLLAMA_NO_CLOUD": "1",
    }
    parameters = {"num_ctx": CONTEXT, "num_thread": 1, "top_k": 0, "repeat_penalty": 1}
    # Ollama has its own chat template, without the system message that the model's adds.
    system = "You are a helpful AI assistant named SmolLM, trained by Hugging Face"
    lines = [f"FROM {weights}", f"SYSTEM {system}"]
    lines += [f"PARAMETER {name} {value}" for name, value in parameters.items()]
    (folder / "Modelfile").write_text("\n".join(lines))
    with _running([path, "serve"], environment, folder, port) as url:
        if not (folder / "models" / "manifests" / "registry.ollama.ai").exists():
            create = [path, "create", NAME]
            subprocess.run(create, cwd=folder, env=os.environ | environment, check=True)
        yield url


@contextlib.contextmanager
def _running(command, environment, folder, port):
    url, log = f"http://127.0.0.1:{port}/v1", folder / "server.log"
    with log.open("w") as output:
        process = subprocess.Popen(
            list(map(str, command)),
            env=os.environ | environment,
            stdout=output,
            stderr=output,
            start_new_session=True,
        )
    try:
        deadline = time.monotonic() + 600
        while not _answers(url):
            if process.poll() is not None or time.monotonic() > deadline:
                pytest.fail(f"The server did not start:\n{log.read_text()[-3000:]}")
            time.sleep(0.5)
        yield url
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


def _answers(url):
    try:
        with urllib.request.urlopen(f"{url}/models", timeout=5):
            return True
    except OSError:
        return False

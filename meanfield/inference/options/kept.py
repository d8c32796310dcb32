"""Draws kept beside JAX's compiled code, so that commands on one log sample it only once."""

import hashlib
from contextlib import suppress
from pathlib import Path
from zipfile import BadZipFile

import jax
import numpy as np
import numpyro

from meanfield.data.errors import InputError
from meanfield.data.files.drafts import drafting
from meanfield.inference.options.model import OptionData
from meanfield.inference.options.sampling import sample

_PACKAGE = Path(__file__).parents[2]


def kept_sample(data: OptionData, questions: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """`sample`. Only numbers are kept, under a digest of all that decides them, the code too."""
    if not (folder := jax.config.values["jax_compilation_cache_dir"]):
        return sample(data, questions, seed)
    arrays = jax.tree.leaves(data)
    about = questions, seed, jax.__version__, numpyro.__version__
    digest = hashlib.sha256(repr([about, *(x.shape for x in arrays)]).encode())
    code = sorted(
        file for part in ("inference", "kernels") for file in (_PACKAGE / part).rglob("*.py")
    )
    for content in (*(x.tobytes() for x in arrays), *(file.read_bytes() for file in code)):
        digest.update(content)
    file = Path(folder, f"draws-{digest.hexdigest()}.npz")
    with suppress(OSError, EOFError, ValueError, BadZipFile), file.open("rb") as opened:
        kept = np.load(opened)
        return kept["draws"].astype(float), kept["effects"].astype(float)
    draws, effects = sample(data, questions, seed)
    if file.parent.is_dir():
        # They were sampled in single precision, so this loses nothing.
        with suppress(InputError), drafting(file) as draft:
            np.savez(draft, draws=draws.astype(np.float32), effects=effects.astype(np.float32))
    return draws, effects

import contextlib
import gc
import os
import sqlite3
import ssl
from functools import cache, partial
from importlib import metadata

import pytest

os.environ["MPLBACKEND"] = "Agg"
# Each worker has one core, and BLAS's threads would spin on the other's.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
# Most tests spend far longer compiling than computing.
os.environ.setdefault("JAX_DISABLE_MOST_OPTIMIZATIONS", "1")
# XLA aborts on a flag that it does not know, so these are for the pinned version alone.
if (
    os.environ["JAX_DISABLE_MOST_OPTIMIZATIONS"] == "1"
    and metadata.version("jaxlib")[:5] == "0.10."
):
    QUICK = "--xla_cpu_use_fusion_emitters=false --xla_cpu_parallel_codegen_split_count=1"
    os.environ.setdefault("XLA_FLAGS", QUICK)

# Importing and tracing make millions of objects that last, which the collector would keep visiting.
gc.set_threshold(200_000, 10, 100)


def pytest_collection_finish():
    gc.freeze()


def pytest_make_parametrize_id(val, argname):
    """Keep bytes out of tests' names, on which workers must agree: an archive holds the time."""
    return argname if isinstance(val, bytes) else None


@pytest.fixture(autouse=True, scope="session")
def private_cache(tmp_path_factory):
    """Keep the tests out of the user's own cache folder."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("MEANFIELD_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(autouse=True, scope="session")
def no_waiting():
    """No test cuts the power, so none waits for the disk. Certificates are read only once."""
    connect = sqlite3.connect

    def unsynced(*arguments, **options):
        database = connect(*arguments, **options)
        # A damaged or locked file is for the code under test to find.
        with contextlib.suppress(sqlite3.Error):
            database.execute("PRAGMA synchronous = OFF")
        return database

    with pytest.MonkeyPatch.context() as patch:
        # What a command prints must not depend on how busy the machine is.
        patch.setattr("meanfield.cli.output.PATIENCE", 3600)
        patch.setattr(os, "fsync", lambda descriptor: None)
        patch.setattr(sqlite3, "connect", unsynced)
        patch.setattr(ssl, "create_default_context", cache(ssl.create_default_context))
        yield


@pytest.fixture(autouse=True, scope="session")
def optimised_sampler():
    """A fit of real options takes thousands of steps, so optimising its step pays."""
    import jax

    from meanfield.inference.options import sampling

    options = {"xla_backend_optimization_level": 2}
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sampling, "compiled", cache(partial(jax.jit, compiler_options=options)))
        yield


@pytest.fixture
def optimised():
    """Compile as users do, for a test that computes much."""
    import jax

    before = jax.config.read("jax_disable_most_optimizations")
    jax.config.update("jax_disable_most_optimizations", False)
    yield
    jax.config.update("jax_disable_most_optimizations", before)

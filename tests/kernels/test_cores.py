import threading
import time

import jax
import numpy as np
import pytest

from meanfield.kernels import cores
from meanfield.kernels.cores import shared_out
from meanfield.kernels.devices import chosen_device


@pytest.fixture(autouse=True)
def two_cores(monkeypatch):
    monkeypatch.setattr(cores, "cores", lambda: 2)


def test_work_that_shares_out_its_own_work_ends_in_order():
    def outer(i):
        return shared_out(lambda j: shared_out(lambda k: (i, j, k), range(3), 2), range(3), 2)

    expected = [[[(i, j, k) for k in range(3)] for j in range(3)] for i in range(20)]
    assert shared_out(outer, range(20), 2) == expected


def test_another_thread_has_the_callers_settings_and_gives_it_any_error():
    both, seen = threading.Barrier(2, timeout=60), []

    def work(_):
        both.wait()
        seen.append((chosen_device(), np.geterr()["over"]))
        if threading.current_thread() is not caller:
            raise ZeroDivisionError

    caller, device = threading.current_thread(), jax.devices("cpu")[0]
    with jax.default_device(device), np.errstate(over="ignore"), pytest.raises(ZeroDivisionError):
        shared_out(work, range(2), 2)
    assert seen == [(device, "ignore")] * 2


def test_an_interrupt_leaves_no_thread_at_work():
    both, ended = threading.Barrier(2, timeout=60), []

    def work(_):
        both.wait()
        if threading.current_thread() is caller:
            raise KeyboardInterrupt
        time.sleep(0.1)
        ended.append(True)

    caller = threading.current_thread()
    with pytest.raises(KeyboardInterrupt):
        shared_out(work, range(10), 2)
    assert ended == [True]

"""This process's one connection to Ray, shared by every engine that has replicas."""

import contextlib
import logging
import socket
from collections.abc import Iterator
from types import ModuleType
from urllib.parse import urlsplit

from collect.engines.base import StoppedError
from collect.engines.ray_privacy import LOCAL_CLUSTER, keeping_private
from collect.settings import not_installed
from meanfield.data.child import cause_of
from meanfield.data.errors import InputError

_LOOPBACK = ("localhost", "127.0.0.1", "::1")
_SECONDS_TO_CONNECT = 10
# Only prompts and replies pass through it. Ray's default is 30% of the memory.
_OBJECT_STORE_BYTES = 2**28
_users: list[str | None] = []


@contextlib.contextmanager
def connection(address: str | None) -> Iterator[ModuleType]:
    """The module `ray`, joined to the cluster at `address` or to a new one on this machine.

    A connection that the caller has made with `ray.init` is used instead, and left open.
    """
    try:
        import ray
    except ModuleNotFoundError as error:
        raise not_installed("A replica", "ray", "ray") from error
    if ray.is_initialized() and not _users:
        yield ray
        return
    if not _users:
        _connect(ray, address)
    elif _users[0] != address:
        raise InputError(
            'One process can use one Ray cluster. Give every model the same "address".'
        )
    _users.append(address)
    try:
        yield ray
    finally:
        _users.pop()
        if not _users:
            ray.shutdown()


def _connect(ray: ModuleType, address: str | None) -> None:
    is_new = address is None
    host = "localhost" if address is None else _reach(address)
    arguments = LOCAL_CLUSTER | {"object_store_memory": _OBJECT_STORE_BYTES} if is_new else {}
    try:
        with keeping_private(ray, loopback=host in _LOOPBACK):
            ray.init(
                address or "local", log_to_driver=False, logging_level=logging.ERROR, **arguments
            )
    # Ray raises its own errors, Python's, and bare `Exception`s.
    except Exception as error:
        ray.shutdown()
        what = "start on this machine" if is_new else f'join the cluster at "{address}"'
        raise StoppedError(
            f"Ray could not {what} ({cause_of(error)}). Mend that, and run the same command."
        ) from error


def _reach(address: str) -> str | None:
    """The head's host, once it has answered: Ray itself would go on trying for many minutes."""
    if address == "auto":
        return None
    try:
        head = urlsplit(f"//{address}")
        host, port = head.hostname, head.port
    except ValueError:
        host = port = None
    if not host or not port:
        raise InputError(
            f'Ray\'s "address" is "{address}". Give the head node\'s host:port, or "auto" on a '
            "machine of the cluster, or leave it out to use this machine alone."
        )
    try:
        socket.create_connection((host, port), _SECONDS_TO_CONNECT).close()
    except OSError as error:
        raise StoppedError(
            f'No Ray cluster answers at "{address}" ({cause_of(error)}). Start it with '
            '"ray start --head", or mend the engine\'s "address", and run the same command.'
        ) from error
    return host

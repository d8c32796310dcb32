"""The ways in which agents talk.

A study file names its protocol with the key `protocol`, and a folder with the same key of the
`study` in its manifest. Each is run by the folder of its name in `collect.protocols`.
"""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from meanfield.data.errors import InputError, one_of
from meanfield.data.files.json_files import read_json
from meanfield.data.runs.files import MANIFEST

NETWORK = "network"
PROTOCOLS = {
    NETWORK: "a network",
    "debate": "a debate",
    "review": "a review",
    "groups": "a study of groups",
}
"""Each protocol, and what a message calls a study of it."""


def protocol_of(study: Mapping[str, Any]) -> str:
    """The protocol of a study, as a file or a manifest holds it."""
    return one_of(study.get("protocol", NETWORK), PROTOCOLS, "the protocol")


def protocol_at(path: str | os.PathLike[str]) -> str:
    """The protocol of a folder. Any other log is of a network."""
    file = Path(path) / MANIFEST
    manifest = read_json(file) if file.is_file() else None
    study = manifest.get("study") if isinstance(manifest, dict) else None
    try:
        return protocol_of(study) if isinstance(study, dict) else NETWORK
    except InputError as error:
        raise InputError(f"{file}: {error}") from None


def require_protocol(folder: Path, wanted: str) -> None:
    """Refuse the folder of another protocol."""
    if (found := protocol_at(folder)) != wanted:
        raise InputError(
            f"{folder} holds {a_study_of(found)}, and not {a_study_of(wanted)}. Choose another "
            f'folder, or collect a study with protocol = "{wanted}".'
        )


def a_study_of(protocol: str) -> str:
    """The protocol as a message names it, such as "a debate"."""
    return PROTOCOLS[protocol]

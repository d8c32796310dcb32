"""The run folder, which `collect` writes and everything else reads."""

from meanfield.data.runs.reader import (
    Run,
    by_status,
    check_progress,
    is_run_folder,
    read_manifest,
    read_run,
)

__all__ = [
    "Run",
    "by_status",
    "check_progress",
    "is_run_folder",
    "read_manifest",
    "read_run",
]

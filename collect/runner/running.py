"""The one runner: it collects any protocol into a folder, or finishes one that was interrupted."""

import os
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from collect.runner.engines import Given, function_engines
from collect.runner.folders import AbstractFolder, RunFolder
from collect.runner.manifests import manifest_of
from collect.runner.missing import point_out_lost_questions
from collect.runner.models import open_models
from collect.runner.protocol import AbstractProtocol
from collect.runner.resuming import require_same_functions, require_same_models, resume
from collect.settings import expanded
from meanfield.data.progress import Progress, unwatched
from meanfield.data.runs import read_run
from meanfield.data.runs.notes import keep_notes


def run(
    protocol: AbstractProtocol[Any, Any],
    out: str | os.PathLike[str],
    engine: Given = None,
    progress: Progress = unwatched,
    *,
    run_code: bool = False,
    notes: Mapping[str, str] | None = None,
) -> AbstractFolder[Any]:
    """Ask whatever the folder `out` lacks, and return it, finished.

    `notes` are the predictions for the study's arms. They are stored before they are tested.

    Raises:
        StoppedError: The budget is spent, too many replies are missing, or a server or the reply
            cache is out of service. Call again to resume.
    """
    protocol, folder, sources, settings = resume(protocol, expanded(out))
    require_same_functions(folder, sources, function_engines(sources, engine, run_code))
    if folder.is_finished():
        return folder
    protocol.require_consent(run_code)
    folder.require_usable()

    study, tables = protocol.study, protocol.tables
    allowed = {"takes_functions": protocol.takes_functions, "run_code": run_code}
    with open_models(
        sources, engine, study.budget, study.max_missing, stand_in=None, **allowed
    ) as models:
        protocol.prepare(models)
        manifest = manifest_of(protocol.layout(), models, settings)
        with folder.writing(manifest, tables) as writer, models.keeping_in(writer.folder):
            require_same_models(folder, manifest)
            stored = folder.stored()
            if not stored.numbers:
                protocol.screen(replace(models, watch=None))  # It counts lost replies itself.
            keep_notes(writer.folder, notes or {})
            parts = map(protocol.rows, protocol.batches(models, stored, progress))
            for part in models.missing.fit_to_log(parts, models.account):
                writer.append(part)
    if isinstance(folder, RunFolder):
        point_out_lost_questions(read_run(folder.path, check=False))
    return folder

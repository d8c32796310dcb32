"""JSON files that are read with clear errors and written whole or not at all."""

import json
import os
from pathlib import Path
from typing import Any

from meanfield.data.errors import InputError


def read_json(path: str | os.PathLike[str]) -> Any:
    """A JSON file's content."""
    try:
        return json.loads(Path(path).read_bytes())
    except FileNotFoundError:
        raise InputError(f"{path}: no such file. Check the path.") from None
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}. Give a JSON file.") from None
    except json.JSONDecodeError as error:
        raise InputError(f"{path}, line {error.lineno}: not valid JSON ({error.msg}).") from None
    except UnicodeDecodeError:
        raise InputError(f"{path} is not JSON text. Save it as UTF-8.") from None


def write_json(path: str | os.PathLike[str], content: Any) -> None:
    """Write `content` beside `path` and rename it into place."""
    target = Path(path)
    text = json.dumps(content, indent=2, ensure_ascii=False, allow_nan=False) + "\n"
    draft = target.parent / f".{target.name}.{os.getpid()}.tmp"
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        try:
            draft.write_text(text, encoding="utf-8")
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise InputError(f"{path} cannot be written: {error.strerror}. Choose another.") from None

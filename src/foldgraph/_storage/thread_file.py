"""One thread as a file: its rows, decrypted, in JSON. `docs/storage-format.md` has the format.

It is text so that it survives a repository, an editor and a ticket. The records keep their
checksums, and their patches keep the file as small as the thread is in a database.
"""

from __future__ import annotations

import base64
import json
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from foldgraph._storage.rows import Row, TaskRow
from foldgraph.errors import CorruptDataError, FormatVersionError

_FORMAT = "foldgraph-thread"
_VERSION = 1
_BEFORE_THE_BRACE = b"\xef\xbb\xbf\xff\xfe\0 \t\r\n"  # byte order marks, and white space


class ThreadFile(NamedTuple):
    """What the file holds."""

    thread: str
    busy: bool
    rows: Sequence[Row]
    tasks: Sequence[TaskRow]


def is_thread_file(path: str | os.PathLike[str]) -> bool:
    """Whether `path` is a file that begins as JSON does, and so is no database."""
    if not os.path.isfile(path):
        return False
    with open(path, "rb") as file:
        return file.read(64).lstrip(_BEFORE_THE_BRACE).startswith(b"{")


def write_thread_file(path: str | os.PathLike[str], content: ThreadFile) -> None:
    """Write the file. An earlier export is replaced, and nothing else is."""
    path = Path(path)
    if path.is_file() and path.stat().st_size:
        try:
            read_thread_file(path)
        except (ValueError, FormatVersionError):
            raise FileExistsError(
                f"{str(path)!r} exists, and is not an exported thread. Choose another name."
            ) from None
    path.write_bytes(to_bytes(content))


def to_bytes(content: ThreadFile) -> bytes:
    """The content of the file."""
    document = {
        "format": _FORMAT,
        "version": _VERSION,
        "thread": content.thread,
        "busy": content.busy,
        "checkpoints": [_as_json(row) for row in content.rows],
        "tasks": [_as_json(row) for row in content.tasks],
    }
    return json.dumps(document, indent=1).encode() + b"\n"


def read_thread_file(path: str | os.PathLike[str]) -> ThreadFile:
    """The reverse of `write_thread_file`."""
    name = repr(os.fspath(path))
    try:
        document = json.loads(Path(path).read_bytes())
    except (ValueError, RecursionError) as error:
        raise ValueError(f"{name} is not whole JSON ({error}). Export the thread again.") from None
    if not isinstance(document, dict) or document.get("format") != _FORMAT:
        raise ValueError(f"{name} is not an exported thread. `foldgraph export` writes those.")
    if document.get("version") != _VERSION:
        raise FormatVersionError(
            f"{name} is in format {document.get('version')!r:.20}, and this foldgraph reads "
            f"format {_VERSION}. Upgrade foldgraph."
        )
    try:
        return _content(document)
    except (KeyError, TypeError, ValueError) as error:
        raise CorruptDataError(f"{name} is damaged ({error!r}). Export the thread again.") from None


def _as_json(row: Row | TaskRow) -> dict[str, Any]:
    return row._asdict() | {"record": base64.b64encode(row.record or b"").decode()}


def _fields(entry: Any) -> Any:
    for name, value in dict(entry).items():
        if not (isinstance(value, str) or (value is None and name.startswith("base_"))):
            raise TypeError(f"{name} is not text")
    return entry | {"record": base64.b64decode(entry["record"], validate=True)}


def _content(document: dict[str, Any]) -> ThreadFile:
    rows = [Row(**_fields(each)) for each in document["checkpoints"]]
    if not any(row.ns == "" for row in rows) or not isinstance(document["thread"], str):
        raise ValueError("it has no thread")
    if len({(row.ns, row.id) for row in rows}) < len(rows):
        raise ValueError("it has a checkpoint twice")
    if any(row.base_id is not None and row.base_id >= row.id for row in rows):
        raise ValueError("a checkpoint builds on a later one")
    tasks = [TaskRow(**_fields(each)) for each in document["tasks"]]
    return ThreadFile(document["thread"], bool(document["busy"]), rows, tasks)

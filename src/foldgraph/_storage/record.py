"""The bytes of a row: checkpoints and outcomes as checksummed records of patches."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence
from typing import Any

import msgpack
import ormsgpack

from foldgraph._codec import header_of, seal, seal_pieces, unseal
from foldgraph._storage.checkpoint import RECORDED, Checkpoint
from foldgraph._storage.image import blobs_of
from foldgraph._storage.outcome import LOG
from foldgraph._storage.patch import (
    Patch,
    diff,
    diff_of_wrapper,
    expand,
    patch_of,
    patch_of_writes,
    replay,
)
from foldgraph._storage.rows import Row, TaskRow
from foldgraph.errors import CorruptDataError

# An image is written whole once reading its patches costs this many times more than that would.
# Each rewrite is thus paid for by the patches before it, and storage stays linear.
_MOST_WEIGHT_PER_BYTE = 3
_WEIGHT_OF_A_ROW = 200
_FREE_WEIGHT = 4096

_LARGE = 1 << 16


def to_row(checkpoint: Checkpoint, base: Checkpoint | None) -> Row:
    """The row of `checkpoint`, as patches on `base` where that pays. Sets its `weight`."""
    image = blobs_of(checkpoint.image)
    patches: dict[str, Patch | None] = {}
    new_bytes = 0
    if base is not None and base.id < checkpoint.id:
        old = blobs_of(base.image)
        # A subgraph starts afresh: its reads cost its own patches and those of its parent.
        weight = _WEIGHT_OF_A_ROW + (base.weight if base.ns == checkpoint.ns else 0)
        size = 0
        for key, blob in image.items():
            size += len(blob)
            if blob != old.get(key):
                patch = patches[key] = (
                    diff_of_wrapper(bytes(blob), old)
                    if key == RECORDED
                    else patch_of(blob, old, key)
                )
                new_bytes += len(patch) if isinstance(patch, bytes) else _size(patch)
        for key in old:
            if key not in image:
                patches[key] = None
        checkpoint.weight = weight + new_bytes
        if checkpoint.weight > _MOST_WEIGHT_PER_BYTE * size + _FREE_WEIGHT:
            base = None
    else:
        base = None
    if base is None:
        patches, checkpoint.weight = dict(checkpoint.image), 0
    base_ns, base_id = (base.ns, base.id) if base else (None, None)
    fields = [
        patches,
        checkpoint.weight,
        patch_of_writes(checkpoint.written, image),
        True if base and checkpoint.parent_id == base_id else checkpoint.parent_id,
        checkpoint.created,
        checkpoint.source,
        checkpoint.step,
        checkpoint.metadata,
        checkpoint.next,
        checkpoint.actors,
        checkpoint.writers,
        checkpoint.extra,
    ]
    if (new_bytes if base else sum(map(len, image.values()))) < _LARGE:
        record = _pack(fields, checkpoint.id, base_id)
    else:
        record = seal_pieces([*_pieces(fields)], _ids(checkpoint.id, base_id))
    return Row(checkpoint.ns, checkpoint.id, base_ns, base_id, record)


def from_rows(chain: Sequence[Row], base: Checkpoint | None = None) -> Checkpoint:
    """The checkpoint of `chain[0]`. Each row builds on the next, and the last on `base`."""
    row = chain[0]
    if chain[-1].base_id != (base.id if base else None):
        raise CorruptDataError(
            f"Checkpoint {row.id} builds on {chain[-1].base_id}, which is missing. Restore its "
            "row; to delete old checkpoints, use the saver's prune()."
        )
    records = [_unpack(each.record, each.id, each.base_id) for each in reversed(chain)]
    checkpoint = _outline(row, records[-1])
    checkpoint.image = replay(base.image if base else {}, [fields[0] for fields in records])
    checkpoint.written = expand(records[-1][2], checkpoint.image)
    return checkpoint


def outline(row: Row) -> Checkpoint:
    """A row's checkpoint without `image` and `written`, which need the rows that it builds on."""
    return _outline(row, _unpack(row.record, row.id, row.base_id))


def _outline(row: Row, fields: Sequence[Any]) -> Checkpoint:
    _, weight, _, parent_id, created, source, step, metadata, *schedule = fields
    following, actors, writers, extra = schedule
    return Checkpoint(
        ns=row.ns,
        id=row.id,
        parent_id=row.base_id if parent_id is True else parent_id,
        created=created,
        source=source,
        step=step,
        metadata=metadata,
        image={},
        next=following,
        actors=actors,
        writers=writers,
        extra=extra,
        weight=weight,
    )


def to_task_row(checkpoint: Checkpoint, task_id: str, outcome: bytes | None) -> TaskRow:
    """The row of an encoded outcome, as a patch on its checkpoint."""
    patch = diff_of_wrapper if task_id.startswith(LOG) else diff
    record = outcome and _pack(patch(outcome, blobs_of(checkpoint.image)), checkpoint.id, task_id)
    return TaskRow(checkpoint.ns, checkpoint.id, task_id, record)


def from_task_row(row: TaskRow, checkpoint: Checkpoint) -> bytes:
    """The encoded outcome of a task row."""
    return expand(_unpack(row.record or b"", row.checkpoint_id, row.task_id), checkpoint.image)


def _size(patch: Patch) -> int:
    return sum(len(piece) if isinstance(piece, bytes) else 16 for piece in patch)


def _pack(fields: Any, row_id: str, other_id: str | None) -> bytes:
    return seal(ormsgpack.packb(fields), _ids(row_id, other_id))


def _pieces(value: Any) -> Iterator[bytes]:
    """The MessagePack of `value`, in pieces that leave its large values uncopied."""
    if type(value) is bytes and len(value) >= _LARGE:
        yield from (b"\xc6" + len(value).to_bytes(4), value)
    elif type(value) in (list, dict):
        yield header_of(value)
        for part in itertools.chain.from_iterable(value.items()) if type(value) is dict else value:
            yield from _pieces(part)
    else:
        yield ormsgpack.packb(value)


def _ids(row_id: str, other_id: str | None) -> bytes:
    """The checksum covers these too, so that a record in the wrong place is noticed."""
    return f"{row_id}{other_id or ''}".encode()


def _unpack(record: bytes, row_id: str, other_id: str | None) -> Any:
    try:
        return msgpack.unpackb(unseal(record, _ids(row_id, other_id)))
    except (CorruptDataError, TypeError):  # SQLite lets text into a column of bytes
        raise CorruptDataError(
            f"The stored record of checkpoint {row_id} is damaged: its checksum is wrong. "
            "Restore the database from a backup, or continue from an earlier checkpoint."
        ) from None

"""Encoding a large set again and again, as it changes a little.

A set's members are stored in the order of their bytes, so that equal sets have equal bytes. Sorting
them is most of the cost, and the last order is nearly the next.
"""

from bisect import bisect_left, insort

import ormsgpack

from foldgraph._codec.encoding import encode, header_of

# Among these, equal members have equal bytes. That is not so of 1, 1.0 and True.
_PLAIN = frozenset({str, bytes, int})


class SetEncoder:
    """Gives the bytes that `encode` would, for the successive values of one set."""

    def __init__(self) -> None:
        self._members: frozenset[object] = frozenset()
        self._blobs: list[bytes] = []

    def encode(self, value: set[object] | frozenset[object]) -> bytes | None:
        """The bytes of `value`, or `None` unless its members are all text, bytes or integers."""
        members = frozenset(value)
        if not _PLAIN.issuperset(map(type, members)):
            return None
        try:
            blobs = self._blobs_of(members)
        except ormsgpack.MsgpackEncodeError:  # a huge integer, or a lone surrogate
            return None
        self._members, self._blobs = members, blobs
        without_members = encode(type(value)())[:-1]
        return b"".join([without_members, header_of(blobs), *blobs])

    def _blobs_of(self, members: frozenset[object]) -> list[bytes]:
        added = members - self._members
        lost_none = len(self._members) + len(added) == len(members)
        removed = frozenset() if lost_none else self._members - members
        # Each insertion shifts the whole list, so after many changes sorting anew is quicker.
        if 16 * (len(added) + len(removed)) > len(members):
            return sorted(map(ormsgpack.packb, members))
        blobs = self._blobs.copy()
        for each in removed:
            del blobs[bisect_left(blobs, ormsgpack.packb(each))]
        for each in added:
            insort(blobs, ormsgpack.packb(each))
        return blobs

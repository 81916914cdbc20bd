"""The .traineddata container: a table of offsets, then the parts (tessdatamanager.cpp)."""

import struct
from collections.abc import Mapping

from netwright.files.binary import Reader

SLOTS = 24
CONFIG, LSTM, UNICHARSET, RECODER, VERSION = 0, 17, 21, 22, 23
_MOST_SLOTS = 1000
_ABSENT = -1


def looks_like_container(head: bytes) -> bool:
    slots = int.from_bytes(head[:4], "little")
    first = int.from_bytes(head[4:12], "little", signed=True)
    return len(head) >= 12 and 0 < slots <= _MOST_SLOTS and first in (_ABSENT, 4 + 8 * slots)


def read_container(reader: Reader) -> tuple[int, dict[int, Reader]]:
    """The size of the table, and a reader for each part that is there."""
    slots = reader.integer("i", "the table of parts")
    offsets = reader.array("<i8", slots, "the table of parts").tolist()
    present = [(slot, offset) for slot, offset in enumerate(offsets) if offset != _ABSENT]
    ends = [offset for _, offset in present[1:]] + [len(reader.data)]
    parts = {}
    for (slot, start), end in zip(present, ends, strict=False):
        if start != reader.offset or end < start:
            raise reader.failure(f"the table puts part {slot} at bytes {start:,} to {end:,}", offset=4 + 8 * slot)
        parts[slot] = Reader(reader.take(end - start, f"part {slot}"), reader.path, base=start)
    return slots, parts


def write_container(slots: int, parts: Mapping[int, bytes]) -> bytes:
    offsets, offset = [_ABSENT] * slots, 4 + 8 * slots
    for slot in sorted(parts):
        offsets[slot] = offset
        offset += len(parts[slot])
    return b"".join([struct.pack(f"<i{slots}q", slots, *offsets), *(parts[slot] for slot in sorted(parts))])

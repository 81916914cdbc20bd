"""The recoder: for each unichar, the sequence of network outputs ("codes") that spells it."""

import struct
from dataclasses import dataclass
from functools import cached_property

from netwright.files.binary import Reader
from netwright.formats.tesseract.unicharset import MAX_UNICHARS

MAX_CODES_PER_UNICHAR = 9
# One more for the null, which a set without the special ids keeps after its last unichar.
MAX_ENTRIES = MAX_UNICHARS + 1


@dataclass(frozen=True)
class Spelling:
    """Stock stores `self_normalized` and never uses it. A unichar that it deletes, such as tatweel, has no codes."""

    codes: tuple[int, ...]
    self_normalized: int = 1


@dataclass(frozen=True)
class Recoder:
    """`spellings` is indexed by unichar id."""

    spellings: tuple[Spelling, ...]

    @cached_property
    def classes(self) -> int:
        return 1 + max((code for spelling in self.spellings for code in spelling.codes), default=-1)

    def to_bytes(self) -> bytes:
        entries = (
            struct.pack(f"<bi{len(spelling.codes)}i", spelling.self_normalized, len(spelling.codes), *spelling.codes)
            for spelling in self.spellings
        )
        return struct.pack("<I", len(self.spellings)) + b"".join(entries)


def read_recoder(reader: Reader) -> Recoder:
    start = reader.offset
    count = reader.integer("I", "the recoder's count")
    if not 1 <= count <= MAX_ENTRIES:
        raise reader.failure(f"the recoder claims {count:,} entries, not 1 to {MAX_ENTRIES:,}", offset=start)
    return Recoder(tuple(_read_spelling(reader, f"entry {index} of the recoder") for index in range(count)))


def _read_spelling(reader: Reader, what: str) -> Spelling:
    start = reader.offset
    self_normalized, length = reader.unpack("bi", what)
    if not 0 <= length <= MAX_CODES_PER_UNICHAR:
        raise reader.failure(f"{what} claims {length:,} codes, not 0 to {MAX_CODES_PER_UNICHAR}", offset=start)
    codes = reader.unpack(f"{length}i", what)
    for code in codes:
        if not 0 <= code < MAX_ENTRIES:
            raise reader.failure(f"{what} has the code {code:,}, not one from 0 to {MAX_ENTRIES - 1:,}", offset=start)
    return Spelling(codes, self_normalized)

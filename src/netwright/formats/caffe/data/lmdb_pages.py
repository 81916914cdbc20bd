"""Checks the tree of an LMDB file. The library maps the file and trusts it, so a wrong size would kill the process."""

import mmap
import struct
from pathlib import Path

from netwright.diagnostics.findings import failure
from netwright.files.binary import DAMAGED

_HEADER_BYTES, _NODE_BYTES = 16, 8
_META = struct.Struct("<40xI84xQQQ")  # the page size, the main database's root, the last page, the transaction
_BRANCH, _LEAF, _ON_OWN_PAGES = 1, 2, 1
_LONGEST_KEY = 511
_NO_PAGE = 2**64 - 1


def require_sound(path: Path) -> None:
    """Reads the keys' pages, and none of those that large values have to themselves."""
    if not path.stat().st_size:
        raise failure(path, None, "is empty", DAMAGED)
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        start = 0
        try:
            size = _META.unpack_from(data)[0]
            _, root, last, _ = max(_META.unpack_from(data), _META.unpack_from(data, size), key=lambda meta: meta[-1])
            if (last + 1) * size > len(data):
                raise failure(path, f"byte {len(data)}", "is cut short", DAMAGED)
            waiting, seen = [root] * (root != _NO_PAGE), set[int]()
            while waiting:
                if (page := waiting.pop()) in seen or page > last:
                    raise ValueError(page)
                seen.add(page)
                start = page * size
                waiting += _children(data[start : start + size], last)
        except (struct.error, ValueError):
            raise failure(path, f"byte {start}", "has a page that is damaged or cut short", DAMAGED) from None


def _children(page: bytes, last: int) -> list[int]:
    """Raises `ValueError` if anything on the page reaches beyond it, or beyond the file."""
    flags, lower = struct.unpack_from("<HH", page, 10)
    if flags not in (_BRANCH, _LEAF) or lower <= _HEADER_BYTES:
        raise ValueError(flags)
    children = []
    for offset in struct.unpack_from(f"<{(lower - _HEADER_BYTES) // 2}H", page, _HEADER_BYTES):
        size, node_flags, key_bytes = struct.unpack_from("<IHH", page, offset)
        end = offset + _NODE_BYTES + key_bytes
        if flags == _BRANCH:
            children.append(size | node_flags << 32)
        elif node_flags == _ON_OWN_PAGES:
            (first,) = struct.unpack_from("<Q", page, end)
            end = end if first + (_HEADER_BYTES + size - 1) // len(page) <= last else len(page) + 1
        else:
            end = len(page) + 1 if node_flags else end + size
        if end > len(page) or not (flags == _BRANCH or 0 < key_bytes <= _LONGEST_KEY):
            raise ValueError(offset)
    if len(children) == 1:
        raise ValueError(children)
    return children

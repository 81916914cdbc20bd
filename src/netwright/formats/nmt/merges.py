"""subword-nmt's file of merges: a version, and then two pieces on each line."""

from pathlib import Path

from netwright.diagnostics.findings import failure
from netwright.files.reading import read_text
from netwright.formats.nmt.text import tokens_of

MAX_BYTES = 20_000_000
HEADING = "#version: 0.2"


def read_merges(path: Path) -> str:
    """As subword-nmt writes it, however it was saved."""
    lines = []
    for number, line in enumerate(read_text(path, MAX_BYTES).split("\n"), 1):
        if len(pieces := tokens_of(line)) not in (0, 2):
            message = f"has {len(pieces):,} pieces on a line, where a merge has two"
            raise failure(path, f"line {number}", message, "Give the file that `subword-nmt learn-bpe` wrote.")
        lines += [" ".join(pieces)] * bool(pieces)
    if not lines:
        raise failure(path, None, "is empty", "Give the file that `subword-nmt learn-bpe` wrote.")
    return "".join(f"{line}\n" for line in lines)

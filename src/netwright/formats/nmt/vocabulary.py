"""Vocabularies and BPE merges. A token's id is its position, and no token is ever normalised."""

import hashlib
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from netwright.diagnostics.findings import Finding, NetwrightError, Place, counted, error, failure, warning
from netwright.files.reading import read_head, read_text
from netwright.formats.nmt.text import tokens_of

MERGES_HEADING = "#version: 0.2"
UNKNOWN, START, END = SPECIALS = ("<unk>", "<s>", "</s>")
MAX_BYTES, MAX_WORDS = 20_000_000, 1_000_000
PUBLISHED_MD5, PUBLISHED_WORDS = "c1d0ca6d4994c75574f28df7c9e8253f", 36_548
PUBLISHED = (
    f"NVIDIA's weights need the vocabulary with md5 {PUBLISHED_MD5}, in both languages' files."
    " github.com/mdfaijul/nmt has a copy (commit ac962cb); one that is generated anew has another order."
)
_MOST_SHOWN = 20


@dataclass(frozen=True)
class Vocabulary:
    tokens: tuple[str, ...]

    def __len__(self) -> int:
        return len(self.tokens)

    def __bytes__(self) -> bytes:
        """One token on each line, so that hashes do not depend on how a file was saved."""
        return "".join(f"{token}\n" for token in self.tokens).encode()

    @cached_property
    def ids(self) -> dict[str, int]:
        return {token: number for number, token in enumerate(self.tokens)}

    @property
    def md5(self) -> str:
        return hashlib.md5(bytes(self), usedforsecurity=False).hexdigest()

    def encode(self, tokens: Iterable[str]) -> list[int]:
        ids, unknown = self.ids, self.ids[UNKNOWN]
        return [ids.get(token, unknown) for token in tokens]

    def decode(self, ids: Iterable[int]) -> list[str]:
        return [self.tokens[number] for number in ids]


def read_vocabulary(path: Path) -> tuple[Vocabulary, list[Finding]]:
    """With warnings."""
    text = read_text(path, MAX_BYTES)
    vocabulary = Vocabulary(tuple(tokens_of(text)))
    if not 0 < len(vocabulary) <= MAX_WORDS:
        message = f"has {len(vocabulary):,} tokens; the limit is {MAX_WORDS:,}" if vocabulary else "is empty"
        raise failure(path, None, message, "Give the vocabulary that the model was trained with.")
    _refuse_counts(path, text)
    findings = _duplicates(path, text) if len(vocabulary.ids) < len(vocabulary) else []
    if missing := [token for token in SPECIALS if token not in vocabulary.ids]:
        advice = f"tensorflow/nmt puts {', '.join(SPECIALS)} in front of such a file when it trains: do the same."
        findings.append(error(path, None, f"lacks {' and '.join(missing)}", advice))
    if findings:
        raise NetwrightError(*findings)
    if read_head(path).startswith("\ufeff".encode()):
        message = "begins with a byte order mark, which the sample itself takes for a part of the first token"
        findings.append(warning(path, "line 1", message, "Save it as UTF-8 without a BOM."))
    return vocabulary, findings


def _refuse_counts(path: Path, text: str) -> None:
    rows = [row for line in text.split("\n", 50)[:50] if (row := tokens_of(line))]
    if 2 * sum(len(row) == 2 and row[1].isdecimal() for row in rows) > len(rows):
        advice = "Keep only the first column: awk '{print $1}' FILE"
        raise failure(path, "line 1", "has a column of counts, each of which would be taken for a token", advice)


def _duplicates(path: Path, text: str) -> list[Finding]:
    first: dict[str, int] = {}
    places, count = [], 0
    for number, line in enumerate(text.split("\n"), 1):
        for token in tokens_of(line):
            if token in first:
                count += 1
                if count <= _MOST_SHOWN:
                    places.append(Place(str(path), f"line {number}", f"{token[:40]!r}, first on line {first[token]}"))
            first.setdefault(token, number)
    advice = "Use the file that the model was trained with: deleting a token would shift the ids after it."
    message = f"repeats {counted(count, 'token')}"
    return [Finding("error", str(path), places[0].position, message, advice, tuple(places))]


def read_merges(path: Path) -> str:
    """subword-nmt's version line, and then two pieces on each line: as it writes them, however they were saved."""
    lines = []
    for number, line in enumerate(read_text(path, MAX_BYTES).split("\n"), 1):
        if len(pieces := tokens_of(line)) not in (0, 2):
            message = f"has {len(pieces):,} pieces on a line, where a merge has two"
            raise failure(path, f"line {number}", message, "Give the file that `subword-nmt learn-bpe` wrote.")
        lines += [" ".join(pieces)] * bool(pieces)
    if not lines:
        raise failure(path, None, "is empty", "Give the file that `subword-nmt learn-bpe` wrote.")
    return "".join(f"{line}\n" for line in lines)

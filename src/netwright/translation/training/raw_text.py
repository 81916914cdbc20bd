"""Tells raw text from prepared text, and chooses what the options leave open about preparing it."""

import re
from collections.abc import Sequence
from pathlib import Path

_ATTACHED = re.compile(r"[^\W\d_][.,](?!\S)|\S[。、।،\uff0c]")
_APART = re.compile(r"(?<!\S)[.,。、।،\uff0c](?!\S)")
_MARKS_OF_A_TOOL = re.compile("@@ |\u2581|(?:^| )&(?:apos|quot);")  # of BPE, SentencePiece and Moses
_LEAST_SHARE_OF_LINES = 0.05
# Those that Moses has rules for.
_LANGUAGES = re.compile(
    "as|bn|ca|cs|de|el|en|es|et|fi|fr|ga|gu|hi|hu|is|it|ja|kn|ko|lt|lv|ml|mr|nl|or|pa|pl|pt|ro|ru|sk|sl|sv|ta|te|zh"
)
_ANY_LANGUAGE = "en"  # its rules put an apostrophe inside a word back as it was, whatever the language
_MERGES_PER_ROOT_OF_WORDS, _MOST_MERGES = 9, 32_000


def is_raw(sides: Sequence[Sequence[str]]) -> bool:
    """By each file's first lines: in raw text, full stops and commas cling to the words."""

    def count(pattern: re.Pattern[str], lines: Sequence[str]) -> int:
        return sum(bool(pattern.search(line)) for line in lines)

    if any(count(_MARKS_OF_A_TOOL, lines) > _LEAST_SHARE_OF_LINES * len(lines) for lines in sides):
        return False
    return any(
        count(_ATTACHED, lines) > max(count(_APART, lines), _LEAST_SHARE_OF_LINES * len(lines)) for lines in sides
    )


def language_of(path: Path) -> str:
    """From a name such as train.de, corpus.de-en.de.gz or train_de.txt."""
    last = re.split(r"[._ -]", path.name.lower().removesuffix(".gz").removesuffix(".txt"))[-1]
    return last if _LANGUAGES.fullmatch(last) else _ANY_LANGUAGE


def usual_merges(words: int, vocabulary_size: int | None) -> int:
    """About 8,000 for Multi30k, and the customary 32,000 for large corpora. The pieces must fit the vocabulary."""
    most = min(_MOST_MERGES, vocabulary_size // 2) if vocabulary_size else _MOST_MERGES
    return max(min(round(_MERGES_PER_ROOT_OF_WORDS * words**0.5), most), 1)

"""From raw text to a model's tokens and back: Moses' tokeniser, lower case and BPE."""

import io
import re
from collections.abc import Collection, Mapping
from contextlib import redirect_stderr
from dataclasses import dataclass, replace
from functools import cached_property
from importlib.util import find_spec
from typing import Any

from netwright.diagnostics.findings import missing_extra
from netwright.formats.nmt.folder import Folder
from netwright.formats.nmt.record import Steps
from netwright.formats.nmt.text import CONTINUES, joined, tokens_of
from netwright.formats.nmt.vocabulary import MERGES_HEADING
from netwright.translation.spelling import Spelling

LONGEST_WORD = 200  # characters; BPE takes quadratic time, so a longer one stays whole and becomes <unk>
_TOKENISED = re.compile(r"@@ |(?:^| )(?:&apos;|&quot;(?: |$))")  # as only Moses and BPE write
_MOST_WORDS_REMEMBERED = 500_000


def require_preparers(steps: Steps) -> None:
    if (steps.languages and not find_spec("sacremoses")) or (steps.bpe and not find_spec("subword_nmt")):
        raise missing_extra("nmt", "preparing raw text")


@dataclass
class Preparer:
    """For one side of a model. With `known` tokens, a piece that is none of them is split further."""

    language: str | None = None
    lowercase: bool = False
    merges: str | None = None
    known: Collection[str] | None = None
    spelling: Spelling | None = None

    @classmethod
    def of(cls, steps: Steps, side: int, merges: str | None = None, spelling: Spelling | None = None) -> "Preparer":
        require_preparers(steps)
        return cls(steps.languages[side] if steps.languages else None, steps.lowercase, merges, None, spelling)

    @classmethod
    def for_model(cls, folder: Folder, side: int) -> "Preparer":
        steps, known = folder.record.steps if folder.record else Steps(), folder.vocabularies[side].ids
        return replace(cls.of(steps, side, folder.merges if steps.is_needed else None, Spelling.of(known)), known=known)

    def tokens(self, line: str) -> list[str]:
        """A line that is prepared already comes out as it is."""
        tokens = tokens_of(line := self._respelt(line))
        if self.known is not None and all(token in self.known for token in tokens):
            return tokens
        return [piece for word in self._words(line) for piece in self.pieces(word)]

    def words(self, line: str) -> list[str]:
        return self._words(self._respelt(line))

    def _respelt(self, line: str) -> str:
        """A token that the model knows stays as it is: some vocabularies have no-break spaces inside tokens."""
        if self.spelling is None or line.isascii():
            return line
        return " ".join(token if token in (self.known or ()) else self.spelling(token) for token in tokens_of(line))

    def _words(self, line: str) -> list[str]:
        if self.language and not _TOKENISED.search(line):
            tokeniser, detokeniser = self._moses
            line = tokeniser.tokenize(detokeniser.unescape_xml(line), return_str=True)
        if self.merges is not None and CONTINUES in line:
            line = joined(tokens_of(line))
        return tokens_of(line.lower() if self.lowercase else line)

    def pieces(self, word: str) -> list[str]:
        if self.merges is None or len(word) > LONGEST_WORD:
            return [word]
        if not self._has_merges:
            return [*(letter + CONTINUES for letter in word[:-1]), word[-1]]
        if len(self._bpe.cache) > _MOST_WORDS_REMEMBERED:
            self._bpe.cache.clear()
        return self._bpe.segment_tokens([word])

    def detokenised(self, line: str) -> str:
        return self._moses[1].detokenize(tokens_of(line)) if self.language else line

    @cached_property
    def _moses(self) -> tuple[Any, Any]:
        from sacremoses import MosesDetokenizer, MosesTokenizer

        return MosesTokenizer(self.language), MosesDetokenizer(self.language)

    @cached_property
    def _has_merges(self) -> bool:
        return self.merges != f"{MERGES_HEADING}\n"

    @cached_property
    def _bpe(self) -> Any:
        from subword_nmt.apply_bpe import BPE

        return BPE(io.StringIO(self.merges), vocab=self.known)


def learnt_merges(counts: Mapping[str, int], most: int) -> str:
    """In subword-nmt's format."""
    from subword_nmt.learn_bpe import learn_bpe

    merges = io.StringIO()
    counts = {word: count for word, count in counts.items() if len(word) <= LONGEST_WORD}
    if max(map(len, counts), default=0) < 2:
        return f"{MERGES_HEADING}\n"
    with redirect_stderr(io.StringIO()):  # its progress bar
        learn_bpe([f"{word} {count}" for word, count in counts.items()], merges, most, is_dict=True)
    return merges.getvalue()

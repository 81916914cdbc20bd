"""A unicharset, its recoder and the null code, taken together: the mapping between text and network outputs."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

from netwright.diagnostics.findings import NetwrightError, Pathish, failure
from netwright.formats.tesseract.recoder import Recoder, Spelling
from netwright.formats.tesseract.unicharset import BROKEN, SPACE, Unicharset, empty_unicharset

_UNSPACED_SCRIPTS = frozenset({"Han", "Hangul", "Hiragana", "Katakana", "Thai"})


@dataclass(frozen=True)
class Alphabet:
    """`null` is the code of CTC's blank. Code 0 is the space."""

    unicharset: Unicharset
    recoder: Recoder
    null: int

    @classmethod
    def build(cls, characters: Iterable[str]) -> "Alphabet":
        """One code for each code point, in their order, after the space. The null is last, as in stock's models."""
        ordered = sorted(set("".join(characters)) - {" "})
        null = len(ordered) + 1
        spellings = tuple(Spelling((code,)) for code in (0, null, null, *range(1, null)))
        return cls(empty_unicharset().extended(ordered), Recoder(spellings), null)

    @classmethod
    def of(cls, unicharset: Unicharset, recoder: Recoder | None, null: int | None, path: Pathish | None) -> "Alphabet":
        """Checks that a model's parts agree. Without a recoder, codes are ids; without a null, it is derived."""

        def mismatch(message: str) -> NetwrightError:
            advice = "Its parts are damaged or come from different models. Get the model again, or rebuild it."
            return failure(path, None, message, advice)

        null_id = BROKEN if unicharset.has_special_ids else len(unicharset)
        needed = max(len(unicharset), null_id + 1)
        recoder = recoder or Recoder(tuple(Spelling((code,)) for code in range(needed)))
        spellings = recoder.spellings
        if len(spellings) != needed:
            raise mismatch(f"the recoder has {len(spellings):,} entries, but the character set needs {needed:,}")
        if unicharset.unichars[SPACE].text != " " or spellings[SPACE].codes != (0,):
            raise mismatch("the space is not the first character with the code 0, as Tesseract requires")
        if len(spellings[null_id].codes) != 1:
            raise mismatch(f"the recoder has no single null code at entry {null_id}")
        alphabet = cls(unicharset, recoder, spellings[null_id].codes[0])
        if null not in (None, alphabet.null):
            raise mismatch(f"the network's null code is {null}, but the recoder's is {alphabet.null}")
        for index in alphabet._text_ids:
            if alphabet.null in spellings[index].codes:
                raise mismatch(f"the recoder spells {unicharset.unichars[index].text!r} with the null code")
        return alphabet

    @property
    def classes(self) -> int:
        """How many outputs the network has."""
        return self.recoder.classes

    @property
    def has_unspaced_script(self) -> bool:
        """If so, `tesseract` prints spaces between such characters unless told `preserve_interword_spaces 1`."""
        return any(unichar.script in _UNSPACED_SCRIPTS for unichar in self.unicharset.unichars)

    def missing(self, labels: str) -> set[str]:
        """The code points that keep `labels` from being encoded."""
        if self._ids.keys() >= set(labels):
            return set()
        return {piece for piece in self._pieces(labels) if piece not in self._ids}

    def unichar_ids(self, labels: str) -> list[int] | None:
        """None if a character is missing."""
        ids = self._ids
        try:
            return [ids[character] for character in labels]
        except KeyError:
            pieces = self._pieces(labels)
            return [ids[piece] for piece in pieces] if ids.keys() >= set(pieces) else None

    def encode(self, labels: str) -> list[int]:
        """The codes, without nulls."""
        ids = self.unichar_ids(labels)
        if ids is None:
            names = ", ".join(f"{character!r} (U+{ord(character):04X})" for character in sorted(self.missing(labels)))
            raise failure(None, None, f"the character set lacks {names}", "Fine-tune the model, which adds characters.")
        spellings = self.recoder.spellings
        return [code for index in ids for code in spellings[index].codes]

    def codes_by_text(self) -> dict[str, tuple[int, ...]]:
        return {text: self.recoder.spellings[index].codes for text, index in self._ids.items()}

    def sources_in(self, old: "Alphabet") -> list[int | None]:
        """For each code, the one that spells the same part of the same character in `old`, if there is one."""
        sources, before = {self.null: old.null}, old.codes_by_text()
        # Shortest first: a character's own code says more than its place in a cluster.
        for text, codes in sorted(self.codes_by_text().items(), key=lambda item: len(item[1])):
            if len(before.get(text, ())) == len(codes):
                sources |= {new: source for new, source in zip(codes, before[text], strict=True) if new not in sources}
        return [sources.get(code) for code in range(self.classes)]

    def extended(self, characters: Iterable[str]) -> "Alphabet":
        """With a new code, from `classes` up, for each new code point. Old ids and codes keep their numbers.

        The null is then no longer last, which stock does not mind, as long as the model uses its recoder (flag 64).
        """
        new = sorted(set("".join(characters)) - self._ids.keys())
        if not new:
            return self
        # A character can be listed and yet have no codes.
        listed = {unichar.text for unichar in self.unicharset.unichars}
        unicharset = self.unicharset.extended([character for character in new if character not in listed])
        added = {character: Spelling((code,)) for code, character in enumerate(new, self.classes)}
        old = self.recoder.spellings
        spellings = [added.get(unichar.text) or old[index] for index, unichar in enumerate(unicharset.unichars)]
        return Alphabet(unicharset, Recoder((*spellings, *old[len(self.unicharset) :])), self.null)

    @property
    def _text_ids(self) -> list[int]:
        return [SPACE, *range(BROKEN + 1 if self.unicharset.has_special_ids else 1, len(self.unicharset))]

    @cached_property
    def _ids(self) -> dict[str, int]:
        unichars, spellings = self.unicharset.unichars, self.recoder.spellings
        return {unichars[index].text: index for index in self._text_ids if spellings[index].codes}

    @cached_property
    def _longest_unichar(self) -> int:
        return max(map(len, self._ids))

    def _pieces(self, labels: str) -> list[str]:
        """Cuts `labels` into unichars and as few unknown code points as can be.

        Where there is a choice the shorter unichar comes first, because stock's models were trained that way.
        """
        size = len(labels)
        unknown_after, cut_after = [0] * (size + 1), [0] * size
        for start in reversed(range(size)):
            options = [(unknown_after[start + 1] + 1, start + 1)]
            ends = range(start + 1, min(start + self._longest_unichar, size) + 1)
            options += [(unknown_after[end], end) for end in ends if labels[start:end] in self._ids]
            unknown_after[start], cut_after[start] = min(options)
        pieces, start = [], 0
        while start < size:
            pieces.append(labels[start : cut_after[start]])
            start = cut_after[start]
        return pieces

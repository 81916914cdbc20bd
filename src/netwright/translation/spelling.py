"""One spelling for text that looks the same: accents composed or not, kinds of space, and invisible characters."""

import re
import unicodedata
from collections.abc import Collection
from dataclasses import dataclass
from typing import Literal

_SPACE = re.compile(r"[^\S ]")
_INVISIBLE = re.compile("[\u00ad\u2060\ufeff]")  # a soft hyphen, a word joiner and a byte order mark
_LOOSE_ACCENT = re.compile("[\u0300-\u036f]")  # Moses makes a token of each
# The marks that phones and word processors put for ' and ", by the escape that Moses writes for these.
_CURLY = {"&apos;": ("'", "\u2018\u2019"), "&quot;": ('"', "\u201c\u201d\u201e")}


@dataclass(frozen=True)
class Spelling:
    """`exceptions` put back the characters that no normal form has, such as Devanagari's letters with a nukta.

    They also straighten the curly quotation marks that a vocabulary lacks.
    """

    form: Literal["NFC", "NFD"] = "NFC"
    exceptions: tuple[tuple[str, str], ...] = ()

    @classmethod
    def of(cls, tokens: Collection[str]) -> "Spelling":
        """That of a vocabulary, since a model knows only the spelling that it was trained on."""
        composed = sum(not unicodedata.is_normalized("NFD", token) for token in tokens)
        decomposed = sum(
            bool(_LOOSE_ACCENT.match(token)) or not unicodedata.is_normalized("NFC", token) for token in tokens
        )
        plain, text = cls("NFD" if decomposed > composed else "NFC"), " ".join(tokens)
        unusual = (own for own in sorted(set(text)) if not own.isspace() and not unicodedata.is_normalized("NFC", own))
        exceptions = [(plain(own), own) for own in unusual if text.count(own) > text.count(plain(own))]
        for escape, (straight, marks) in _CURLY.items():
            exceptions += [(mark, straight) for mark in marks if escape in text and mark not in text]
        return cls(plain.form, tuple(exceptions))

    def __call__(self, text: str) -> str:
        text = unicodedata.normalize(self.form, _SPACE.sub(" ", _INVISIBLE.sub("", text)))
        for normal, own in self.exceptions:
            text = text.replace(normal, own)
        return text

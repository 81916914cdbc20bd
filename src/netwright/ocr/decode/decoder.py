"""From a network's outputs for one line, (steps, classes), to its text."""

from collections.abc import Sequence, Set

import numpy as np
from numpy.typing import NDArray

from netwright.formats.tesseract.alphabet import Alphabet
from netwright.ocr.bidi import in_reading_order
from netwright.ocr.decode.tesseract_beam import BeamSearch, Emitted
from netwright.ocr.text import fold

# Stock prints these private-use characters as the ligatures that its own renderer means by them.
_PRIVATE_LIGATURES = {"\ue003": "ct", "\ue006": "ſh", "\ue007": "ſi", "\ue008": "ſl", "\ue009": "ſſ"}


class Decoder:
    """Gives folded text in reading order. `merge_repeats` is False for a network that was not trained with CTC.

    The unichars with the ids in `barred` are never read.
    """

    def __init__(self, alphabet: Alphabet, merge_repeats: bool = True, barred: Set[int] = frozenset()) -> None:
        unichars = alphabet.unicharset.unichars
        self._null = alphabet.null
        self._merge_repeats = merge_repeats
        self.texts = [_PRIVATE_LIGATURES.get(unichar.text, unichar.text) for unichar in unichars]
        self.bidi_classes = [unichar.bidi_class for unichar in unichars]
        # Of unichars that share their codes, the last wins, as in stock.
        self.unichar_by_codes = {
            spelling.codes: index
            for index, spelling in enumerate(alphabet.recoder.spellings)
            if spelling.codes not in ((), (alphabet.null,)) and index not in barred
        }
        self._most_codes = max(map(len, self.unichar_by_codes))
        self._spells_any_code = self._most_codes == 1 and not barred
        self._beam_search = BeamSearch(self.unichar_by_codes, alphabet.null, merge_repeats)

    def likeliest_codes(self, probabilities: NDArray[np.floating]) -> list[int]:
        """Those of the likeliest path. Logits serve as well as probabilities."""
        best = probabilities.argmax(1)
        keep = best != self._null
        if self._merge_repeats:
            keep[1:] &= best[1:] != best[:-1]
        return best[keep].tolist()

    def text_of(self, codes: Sequence[int]) -> str:
        """Codes that spell no unichar are left out."""
        return self.text([unichar for unichar in self._unichars(tuple(codes)) if unichar is not None])

    def search(self, probabilities: NDArray[np.floating]) -> list[Emitted]:
        """What stock's beam search reads without a dictionary, from left to right."""
        all_spelled = self._spells_any_code or None not in self._unichars(tuple(self.likeliest_codes(probabilities)))
        return self._beam_search.run(probabilities, all_spelled)

    def _unichars(self, codes: tuple[int, ...]) -> list[int | None]:
        """None stands for a code that begins no unichar."""
        unichars, start = [], 0
        while start < len(codes):
            length = self._most_codes
            while length > 1 and codes[start : start + length] not in self.unichar_by_codes:
                length -= 1
            unichars.append(self.unichar_by_codes.get(codes[start : start + length]))
            start += length
        return unichars

    def text(self, unichars: list[int]) -> str:
        symbols = [self.texts[unichar] for unichar in unichars]
        return fold(in_reading_order(symbols, [self.bidi_classes[unichar] for unichar in unichars]))


def mean_confidence(probabilities: NDArray[np.floating], null: int) -> float:
    """What stock compares with `invert_threshold`: the mean top probability, in whole 127ths, of non-null steps."""
    tops = probabilities.max(1)[probabilities.argmax(1) != null]
    return float(np.floor(tops * 127).mean()) / 127 if len(tops) else 0.0

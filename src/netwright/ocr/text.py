"""The forms of a line's text: folded, for comparing; labels, for training; and back to reading order."""

import re
import unicodedata

from bidi import get_base_level

from netwright.formats.tesseract.unicharset import BidiClass, bidi_class
from netwright.ocr.bidi import MAYBE_RIGHT_TO_LEFT, in_reading_order, in_visual_order, is_right_to_left

# Goes up whenever some text gets other labels. Caches are then built again, and a run that it affects says so.
LABEL_VERSION = 2
REPLACEMENT_CHARACTER = "\ufffd"

# These leave no trace in an image, so no network could learn them. Joiners and variation selectors change the shapes
# of the letters beside them, and so they stay.
_INVISIBLE = re.compile(
    "["
    "\u061c\u200e\u200f\u202a-\u202e\u2066-\u2069"  # direction marks
    "\u200b\u2060\ufeff"  # zero-width space, word joiner, byte order mark
    "\u2061-\u2064\U0001d173-\U0001d17a"  # the invisible operators of mathematics and of music
    "\u17b4\u17b5\u206a-\u206f\ufff9-\ufffb\U000e0001\U000e0020-\U000e007f"  # deprecated controls, annotations, tags
    "]"
)
_SOFT_HYPHEN = "\u00ad"
# A soft hyphen is printed where the line breaks at it, and some corpora transcribe every such hyphen this way.
_PRINTED_SOFT_HYPHEN = re.compile(r"(?<=[^\s\u00ad\u2010\u2e17¬=-])\u00ad+(?=[^\S\n]*$)", re.MULTILINE)


def fold(text: str) -> str:
    """The form in which text is trained on, rendered and compared: NFC, nothing invisible, single spaces."""
    text = _INVISIBLE.sub("", text)
    if _SOFT_HYPHEN in text:
        text = _PRINTED_SOFT_HYPHEN.sub("-", text).replace(_SOFT_HYPHEN, "")
    return " ".join(unicodedata.normalize("NFC", text).split())


def clean(visual: str) -> str:
    """Without tatweel and the fi and fl ligatures, which Tesseract keeps out of its labels."""
    cleaned = visual.replace("\u0640", "").replace("\ufb01", "fi").replace("\ufb02", "fl")
    # A tatweel that stood alone would leave two spaces.
    return " ".join(cleaned.split())


def labels_of(text: str) -> str:
    """A text in reading order as the network is to emit it: from left to right, as it stands in the image.

    Brackets are not mirrored, because `tesseract` does not mirror them back. Marks are reversed with their
    letters, and so come before them, because `tesseract` reverses code points and not clusters.
    """
    # Folding again lets a mark that sat on a tatweel compose with its letter, as it will in the folded output.
    text = fold(clean(text))
    if not MAYBE_RIGHT_TO_LEFT.search(text):
        return text
    return in_visual_order(text, paragraph_runs_right_to_left(text))


def paragraph_runs_right_to_left(text: str) -> bool:
    """A line does not say which way its paragraph runs. This takes the likeliest direction that reads back.

    Counting words beats Unicode's first letter, since a line may begin in mid-sentence.
    """
    classes = {character: bidi_class(character) for character in set(text)}
    right_to_left = {character for character, value in classes.items() if is_right_to_left(value)}
    left_to_right = {character for character, value in classes.items() if value == BidiClass["L"]}
    words = text.split()
    right = sum(not right_to_left.isdisjoint(word) for word in words)
    left = sum(not left_to_right.isdisjoint(word) for word in words)
    if not (right and left):
        return right > 0
    likeliest = right > left or (right == left and get_base_level(text) == 1)
    for direction in (likeliest, not likeliest):
        if reading_order(in_visual_order(text, direction)) == text:
            return direction
    return likeliest


def reading_order(visual: str) -> str:
    """What `tesseract` prints for these labels, less the direction marks that it adds."""
    if not MAYBE_RIGHT_TO_LEFT.search(visual):
        return visual
    # A character set gives the space no class, which stock reads as left-to-right.
    classes = [BidiClass["L"] if character == " " else bidi_class(character) for character in visual]
    return in_reading_order(visual, classes)

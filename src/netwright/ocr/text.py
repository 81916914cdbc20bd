"""The forms of a line's text: folded, for comparing; labels, for training; and back to reading order."""

import re
import unicodedata

from bidi import get_base_level, get_display

from netwright.formats.tesseract.unicharset import BidiClass, bidi_class
from netwright.ocr.bidi import in_reading_order, is_right_to_left

_DIRECTION_MARKS_AND_BOM = re.compile("[\u061c\u200e\u200f\u202a-\u202e\u2066-\u2069\ufeff]")
# The blocks that Unicode reserves for right-to-left scripts.
_MAYBE_RIGHT_TO_LEFT = re.compile("[\u0590-\u08ff\ufb1d-\ufdff\ufe70-\ufefe\U00010800-\U00010fff\U0001e800-\U0001efff]")


def fold(text: str) -> str:
    """The form in which references and outputs are compared: NFC, no direction marks, single spaces."""
    return " ".join(unicodedata.normalize("NFC", _DIRECTION_MARKS_AND_BOM.sub("", text)).split())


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
    if not _MAYBE_RIGHT_TO_LEFT.search(text):
        return text
    # A line does not say which way its paragraph runs. Of the plausible layouts, take the likeliest that reads back.
    layouts = [get_display(text, base_dir=direction) for direction in _paragraph_directions(text)]
    if len(layouts) == 1:
        return layouts[0]
    return next((layout for layout in layouts if reading_order(layout) == text), layouts[0])


def reading_order(visual: str) -> str:
    """What `tesseract` prints for these labels, less the direction marks that it adds."""
    if not _MAYBE_RIGHT_TO_LEFT.search(visual):
        return visual
    # A character set gives the space no class, which stock reads as left-to-right.
    classes = [BidiClass["L"] if character == " " else bidi_class(character) for character in visual]
    return in_reading_order(visual, classes)


def _paragraph_directions(text: str) -> str:
    """Likeliest first. Counting words beats Unicode's first letter, since a line may begin in mid-sentence."""
    classes = {character: bidi_class(character) for character in set(text)}
    right_to_left = {character for character, value in classes.items() if is_right_to_left(value)}
    left_to_right = {character for character, value in classes.items() if value == BidiClass["L"]}
    words = text.split()
    right = sum(not right_to_left.isdisjoint(word) for word in words)
    left = sum(not left_to_right.isdisjoint(word) for word in words)
    if not (right and left):
        return "R" if right else "L"
    return "RL" if right > left or (right == left and get_base_level(text)) else "LR"

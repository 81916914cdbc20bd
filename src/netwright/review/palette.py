"""The characters that the page offers, because keyboards lack them."""

import unicodedata
from collections import Counter

_MOST = 36
# What old prints in each script need most. The first nine have keys of their own.
_BY_SCRIPT = {
    "LATIN": "ſ¬⸗’ãẽõũꝛ\u0364\u0303æœßꝰꝑꝓ⁊„“”—",
    "GREEK": "ϛϑϰȣ·᾽\u0313\u0314\u0342\u0345«»—",
    "CYRILLIC": "ѣѢіІѳѵѧѫ\u0483«»„“—",
    "ARABIC": "،؛؟«»ءٱ\u064e\u064f\u0650\u0651\u0652\u064b\u064c\u064d\u0670\u200c",
    "HEBREW": "־׳״׃\u05b7\u05b8\u05bc\u05b4\u05bf",
    "DEVANAGARI": "।॥ऽॐ\u093c\u0901\u0951\u0952\u200c\u200d",
    "CJK": "，。、；：「」『』々〇",
}


def palette(checked: Counter[str], sample: str) -> list[dict[str, str]]:
    """The usual ones for the script of `sample`, and then those of the checked lines, the commonest first."""
    scripts = Counter(_script(character) for character in sample if character.isalpha())
    script = scripts.most_common(1)[0][0] if scripts else "LATIN"

    def is_hard(character: str) -> bool:
        is_on_its_keyboard = character.isalpha() and _script(character) == script != "LATIN"
        return not (character.isascii() or character.isspace() or is_on_its_keyboard)

    typed = (character for character, _ in checked.most_common() if is_hard(character))
    characters = list(dict.fromkeys([*_BY_SCRIPT.get(script, "’“”—"), *typed]))[:_MOST]
    return [{"text": text, "label": _label(text), "name": unicodedata.name(text, "").lower()} for text in characters]


def _script(character: str) -> str:
    return unicodedata.name(character, "").partition(" ")[0]


def _label(character: str) -> str:
    if unicodedata.category(character).startswith("M"):
        return f"◌{character}"
    return {"\u200c": "ZWNJ", "\u200d": "ZWJ"}.get(character, character)

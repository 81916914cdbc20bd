"""Trains a model that says German numbers in English, then translates with it. It needs netwright[nmt]."""

import random
from pathlib import Path

from common import QUICK, netwright, start

ONES = "ein=one zwei=two drei=three vier=four fünf=five sechs=six sieben=seven acht=eight neun=nine"
TENS = "zwanzig=twenty dreißig=thirty vierzig=forty fünfzig=fifty sechzig=sixty siebzig=seventy achtzig=eighty"


def number(chance: random.Random) -> tuple[str, str]:
    """German says the ones before the tens."""
    thousands, hundreds, tens, ones = (chance.choice(words.split()).split("=") for words in (ONES, ONES, TENS, ONES))
    german = f"{thousands[0]} tausend {hundreds[0]} hundert {ones[0]} und {tens[0]}"
    return german, f"{thousands[1]} thousand {hundreds[1]} hundred and {tens[1]} {ones[1]}"


if __name__ == "__main__":
    start("translation")
    chance = random.Random(0)
    pairs = list(dict.fromkeys(number(chance) for _ in range(400 if QUICK else 6000)))
    for name, own in (("test", pairs[:100]), ("train", pairs[100:])):
        for ending, lines in zip(("de", "en"), zip(*own, strict=True), strict=True):
            Path(f"{name}.{ending}").write_text("".join(f"{line}\n" for line in lines), encoding="utf-8")
    texts = "--source train.de --target train.en"
    netwright(f"nmt train {texts} --output model --units 64 --epochs {0.2 if QUICK else 5}")
    netwright("check model test.de test.en")
    netwright("show model")
    netwright("nmt translate model --input test.de --output translated.en")
    netwright("nmt score translated.en test.en")
    netwright("export model --output onnx")

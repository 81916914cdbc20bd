"""Renders lines with Pillow's embedded font, trains a model on them, and reads lines and a page that are new to it."""

import random
import shutil
import string
from pathlib import Path

from common import QUICK, netwright, start
from PIL import Image

WORDS = """
a about above across after again all along and any at back before below between big black book both bridge bright but
by came city cold could day down dozen each early every few five for fox from garden gave good great had half harbour
has have her high his house if in into jam joined journey just kept kind last lazy letter light long made many mix
more morning near never new next night no of old on one only open or our out over page paper press prize quick quiet
quite read river road said saw seven she ship six small so some stone that the their then there they this three time
to two under up very voyage was water we were when which while white will window with word would year yet young zero
"""
WORD_LIST = WORDS.split()


def sentence(chance: random.Random) -> str:
    words = []
    for _ in range(chance.randint(4, 7)):
        kind = chance.random()
        if kind < 0.1:
            word = str(chance.randint(0, 2999))
        elif kind < 0.3:  # made-up words, so that the model learns letters and not this list
            word = "".join(chance.choices(string.ascii_lowercase, k=chance.randint(2, 7)))
        else:
            word = chance.choice(WORD_LIST)
        words.append((word.capitalize() if chance.random() < 0.25 else word) + "," * (chance.random() < 0.1))
    return " ".join(words).rstrip(",") + chance.choice("...?!")


def write_page(lines: list[Path], path: str) -> None:
    page = Image.new("L", (1400, 200 + 60 * len(lines)), "white")
    for number, line in enumerate(lines):
        page.paste(Image.open(line), (100, 100 + 60 * number))
    page.save(path, dpi=(300, 300))


if __name__ == "__main__":
    start("ocr")
    chance = random.Random(0)
    for name, count, wear in (("training", 30 if QUICK else 1200, 0.5), ("unseen", 50, 0.5), ("clean", 6, 0)):
        Path(f"{name}.txt").write_text("".join(f"{sentence(chance)}\n" for _ in range(count)), encoding="utf-8")
        netwright(f"ocr render {name}.txt --wear {wear} --output {name}")
    netwright(f"ocr train training --output demo.traineddata {'--epochs 0.5' if QUICK else '--max-minutes 1'}")
    netwright("ocr eval demo.traineddata unseen --top 3")
    write_page(sorted(Path("clean").glob("*.png")), "page.png")
    netwright("ocr read page.png --model demo.traineddata")
    print(f"\nThe page says:\n{Path('clean.txt').read_text(encoding='utf-8')}")
    print(f"With stock Tesseract{'' if shutil.which('tesseract') else ', once it is installed'}, in {Path.cwd()}:")
    print("tesseract page.png - --tessdata-dir . -l demo")

"""Renders lines with Pillow's embedded font, trains a model on them, and reads lines that it has never seen."""

import random
import shlex
import shutil
import string
import subprocess
import sys
from pathlib import Path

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


def netwright(*arguments: object) -> None:
    words = [str(argument) for argument in arguments]
    print(f"\n$ netwright {shlex.join(words)}", flush=True)
    if status := subprocess.run([sys.executable, "-m", "netwright", *words], check=False).returncode:
        sys.exit(status)


def main(folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    chance, model = random.Random(0), folder / "demo.traineddata"
    for name, count in (("training", 1200), ("unseen", 50)):
        text = folder / f"{name}.txt"
        text.write_text("".join(f"{sentence(chance)}\n" for _ in range(count)), encoding="utf-8")
        netwright("ocr", "render", text, "--output", folder / name)
    netwright("ocr", "train", folder / "training", "--output", model, "--max-minutes", 1)
    netwright("ocr", "eval", model, folder / "unseen", "--top", 3)
    images = sorted((folder / "unseen").glob("*.png"))[:3]
    netwright("ocr", "read", *images, "--model", model, "--line")
    print("\nThe lines say:")
    for image in images:
        print(image.with_suffix(".gt.txt").read_text(encoding="utf-8").strip())
    found = "" if shutil.which("tesseract") else ", once it is installed"
    print(f"\nWith stock Tesseract{found}:")
    print(shlex.join(["tesseract", str(images[0]), "-", "--tessdata-dir", str(folder), "-l", "demo", "--psm", "13"]))


if __name__ == "__main__":
    main(Path(sys.argv[1] if len(sys.argv) > 1 else "demo"))

"""Scores netwright and Tesseract on sets of pages: CER, CER with the lines in the true order, and word recall.

    python benchmarks/page_sets.py frk:newspapers/ eng:receipts/ --scripts --cases ../shared/data/cases --twins 10 11

A set is MODEL:FOLDER, where each image has a .gt.txt, PAGE or ALTO, or SROIE's .csv. If the second figure is far below
the first, the order is at fault. Tesseract's readings are kept in --cache, since they take most of the time.
"""

import argparse
import sys
import tempfile
from functools import cache
from pathlib import Path

import numpy as np
from measuring import ONE_THREAD, measure

import netwright
from netwright.files.reading import file_hash
from netwright.pages.tesseract import layout_for

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from page_scores import cases, tally
from page_twins import SCRIPTS, script_page, write_twins

model = cache(netwright.load)


def by_tesseract(image, language, folder):
    kept = folder / f"{language}-{file_hash(image)}.txt"
    if not kept.exists():
        kept.write_text(measure("tesseract", image, "-", "-l", language, env=ONE_THREAD).stdout, "utf-8")
    return kept.read_text("utf-8")


def show(name, tallies):
    figures = (
        f"{edits / n:7.2%} {ordered / n:7.2%} {found / words:7.1%}" for n, edits, ordered, words, found in tallies
    )
    print(f"{name[-28:]:28}", " | ".join(figures), flush=True)


def score_set(name, language, images, folder):
    total = np.zeros((2, 5))
    for image in images:
        texts = (
            "\n".join(page.text for page in model(language).read_pages(image)),
            by_tesseract(image, language, folder),
        )
        total += (tallies := [tally(image, text) for text in texts])
        if len(images) > 1:
            show(f"  {image.stem}", tallies)
    show(name, total)


def score_cases(folder):
    rates = {
        image.stem: score(model(language).read(image, layout=layout_for(mode), turn=mode == 3).text)
        for image, language, mode, score in cases(folder)
    }
    wrong = ", ".join(f"{name} {rate:.1%}" for name, rate in rates.items() if rate)
    print(f"{folder.name}: {sum(not rate for rate in rates.values())} of {len(rates)} exact. {wrong}")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("sets", nargs="*", metavar="MODEL:FOLDER")
    parser.add_argument("--scripts", type=int, nargs="?", const=0, metavar="SEED", help="a drawn page in each script")
    parser.add_argument("--cases", type=Path, help="a folder with a cases.tsv")
    parser.add_argument("--twins", type=int, nargs="+", metavar="SEED", help="drawn images of one trait each")
    parser.add_argument("--cache", type=Path)
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        drawn = Path(temporary)
        (folder := given.cache or drawn).mkdir(parents=True, exist_ok=True)
        print(f"{'':28}", " | ".join(f"{name:>9} ordered recall" for name in ("netwright", "tesseract")))
        for language, path in (name.split(":", 1) for name in given.sets):
            images = sorted(file for file in Path(path).iterdir() if file.suffix in (".png", ".jpg", ".tif"))
            score_set(path, language, images, folder)
        for language in SCRIPTS if given.scripts is not None else ():
            image, text = script_page(language, given.scripts)
            image.save(drawn / f"{language}.png")
            (drawn / f"{language}.gt.txt").write_text(text, "utf-8")
            score_set(language, language, [drawn / f"{language}.png"], folder)
        if given.cases:
            score_cases(given.cases)
        if given.twins:
            write_twins(drawn / "twins", given.twins)
            score_cases(drawn / "twins")


if __name__ == "__main__":
    main()

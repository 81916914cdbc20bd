"""The shared pages, and their rule for counting errors."""

import csv
import unicodedata
from collections import defaultdict

from rapidfuzz.distance import Levenshtein

_ALIKE = str.maketrans("‘’“”¬⸗", "''\"\"--")


def treated(text):
    kept = "".join(each for each in unicodedata.normalize("NFKC", text) if unicodedata.category(each) != "Cf")
    return " ".join(kept.translate(_ALIKE).split())


def errors(truth, text):
    """The edits, and the truth's length."""
    return Levenshtein.distance(treated(truth), treated(text)), len(treated(truth))


def error_rate(truth, text):
    edits, length = errors(truth, text)
    return edits / length


def images_by_language(folder):
    images = defaultdict(list)
    with (folder / "pages.tsv").open(encoding="utf-8") as file:
        for row in csv.DictReader(file, delimiter="\t"):
            images[row["lang"]].append(folder / row["image"])
    return images


def scores(images, results):
    """`errors` for each image, from the folder of texts."""
    return {
        image.stem: errors(
            *(path.read_text("utf-8") for path in (image.with_suffix(".gt.txt"), results / f"{image.stem}.txt"))
        )
        for image in images
    }


def pooled(scores):
    return sum(edits for edits, _ in scores.values()) / sum(length for _, length in scores.values())

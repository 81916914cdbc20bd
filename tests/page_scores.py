"""The shared pages, and their rule for counting errors."""

import csv
import unicodedata
from collections import Counter, defaultdict

from rapidfuzz import fuzz
from rapidfuzz.distance import Levenshtein

from netwright.ocr.data.page_and_alto import read_layout

_ALIKE = str.maketrans("‘’“”¬⸗", "''\"\"--")
_UMLAUTS = str.maketrans("\u0364\ue42c\ue644\ue72b", "\u0308äöü")


def treated(text):
    kept = "".join(
        each for each in unicodedata.normalize("NFKC", text.translate(_UMLAUTS)) if unicodedata.category(each) != "Cf"
    )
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


def true_text(image):
    """From a .gt.txt, from PAGE or ALTO, or from the boxes of a receipt, which have eight numbers before the text."""
    if (path := image.with_suffix(".gt.txt")).exists():
        return path.read_text("utf-8")
    if (path := image.with_suffix(".xml")).exists():
        return "\n".join(line.text or "" for region in read_layout(path).regions for line in region)
    return "\n".join(line.split(",", 8)[-1] for line in image.with_suffix(".csv").read_text("utf-8").splitlines())


def in_true_order(truth, text):
    """The lines of `text`, each moved to where it fits the truth best."""
    truth, places, place = treated(truth), [], 0
    for line in filter(None, map(treated, text.splitlines())):
        # Most lines follow the one before, and a short one fits in too many places.
        near = fuzz.ratio(line, truth[place : place + len(line) + 1])
        if near < 75 and len(line) > 8:
            place = fuzz.partial_ratio_alignment(line, truth).dest_start
        places.append((place, line))
        place += len(line)
    return "\n".join(line for _, line in sorted(places, key=lambda pair: pair[0]))


def tally(image, text):
    """Characters, edits, edits once the lines are in the true order, words, and the words that were read."""
    truth = true_text(image)
    text = text.upper() if image.with_suffix(".csv").exists() else text  # The receipts' truths are in capitals.
    edits, length = errors(truth, text)
    words = Counter(treated(truth).split())
    found = words & Counter(treated(text).split())
    return length, edits, min(edits, errors(truth, in_true_order(truth, text))[0]), words.total(), found.total()


def cases(folder):
    """Each image with its model, its page segmentation mode if any, and a function that gives a text's CER."""
    with (folder / "cases.tsv").open(encoding="utf-8") as file:
        rows = list(csv.DictReader(file, delimiter="\t"))
    for row in rows:
        image, left_out = folder / row["image"], {"dots": ".", "spaces": " \n"}.get(row["not_scored"], "")

        def score(text, image=image, left_out=left_out):
            return error_rate(*(each.translate(dict.fromkeys(map(ord, left_out))) for each in (true_text(image), text)))

        yield image, row["model"], int(row["psm"] or 3), score

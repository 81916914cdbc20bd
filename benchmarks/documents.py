"""Tables, PaddleOCR's recogniser, and that recogniser as a teacher.

    python benchmarks/documents.py tables [--seed N] [--count 200]
    python benchmarks/documents.py recogniser ../shared/data/pages REC.onnx [--rapidocr]
    python benchmarks/documents.py teacher ../shared/data/collections/book REC.onnx [--start fra]

`tables` needs the DejaVu, Liberation and Noto fonts. `--rapidocr` needs that package. All run on one thread.
"""

import argparse
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

import cv2
import measuring

import netwright

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from page_scores import errors, images_by_language
from table_toy import drawn_table

FONTS = [
    *("DejaVuSans.ttf", "DejaVuSerif.ttf", "NotoSans-Regular.ttf", "NotoSerif-Regular.ttf"),
    *("LiberationSerif-Regular.ttf", "LiberationSans-Regular.ttf", "LiberationMono-Regular.ttf"),
]


def tables(given):
    model = netwright.load("eng", threads=1)
    drawn, right, cells, cells_right = Counter(), Counter(), 0, 0
    for seed in range(given.seed, given.seed + given.count):
        table = drawn_table(seed, FONTS)
        found = model.read(table.image).tables
        drawn[table.style] += 1
        right[table.style] += table.has_grid_of(found)
        cells, cells_right = cells + len(table.cells), cells_right + table.cells_read_right(found)
    for style, count in drawn.items():
        print(f"{style:10} {right[style]} of {count}")
    print(f"right grids: {right.total() / given.count:.1%}; cells with the right text: {cells_right / cells:.1%}")


def rapidocr_reader():
    from PIL import Image, ImageSequence
    from rapidocr import RapidOCR

    threads = {f"EngineConfig.onnxruntime.{kind}_op_num_threads": 1 for kind in ("intra", "inter")}
    engine = RapidOCR(params={"Global.use_cls": False, "Global.log_level": "error", **threads})

    def read(path):
        with Image.open(path) as image:
            frames = [frame.convert("RGB") for frame in ImageSequence.Iterator(image)]
        return "\n".join(text for frame in frames for text in engine(frame, use_cls=False).txts or ())

    return read


def netwright_reader(path):
    model = netwright.load(path, threads=1)
    return lambda image: "\f".join(page.text for page in model.read_pages(image))


def recogniser(given):
    images = [
        image for name, own in images_by_language(given.pages).items() if name not in ("frk", "ara") for image in own
    ]
    readers = {"netwright": lambda: netwright_reader(given.model)} | (
        {"RapidOCR": rapidocr_reader} if given.rapidocr else {}
    )
    for name, make_reader in readers.items():
        began, read = time.process_time(), make_reader()
        scores = {image.stem: errors(image.with_suffix(".gt.txt").read_text("utf-8"), read(image)) for image in images}
        edits, length = map(sum, zip(*scores.values(), strict=True))
        print(f"{name}: {len(images)} files, CER {edits / length:.2%}, {time.process_time() - began:.0f} s of CPU")
        print("  edits:", ", ".join(f"{page} {count}" for page, (count, _) in scores.items()), flush=True)


def teacher(given):
    """The teacher gets only the images of `train`, and nothing is corrected."""
    with tempfile.TemporaryDirectory() as name:
        lines, pupil, one = Path(name, "lines"), Path(name, "pupil.traineddata"), ("--threads", 1)
        images = sorted((given.book / "train").glob("*.jpg"))
        measuring.netwright("ocr", "read", *images, "--model", given.model, "--save-lines", lines, *one)
        measuring.netwright("ocr", "train", lines, "--from", given.start, "--output", pupil, *one)
        print(len(list(lines.glob("*.png"))), "lines from", len(images), "pages")
        for role, model in {"start": given.start, "teacher": given.model, "pupil": pupil}.items():
            result = measuring.netwright("ocr", "eval", model, given.book / "test", "--pages", *one).json
            print(f"{role:8} CER {result['cer']:.2%} on {result['pages']} unseen pages")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    commands = parser.add_subparsers(required=True)
    parsers = {work: commands.add_parser(work.__name__) for work in (tables, recogniser, teacher)}
    parsers[tables].add_argument("--seed", type=int, default=0)
    parsers[tables].add_argument("--count", type=int, default=200)
    parsers[recogniser].add_argument("pages", type=Path)
    parsers[recogniser].add_argument("--rapidocr", action="store_true")
    parsers[teacher].add_argument("book", type=Path)
    parsers[teacher].add_argument("--start", default="fra")
    for work, own in parsers.items():
        own.set_defaults(work=work)
        if work is not tables:
            own.add_argument("model", type=Path)
    cv2.setNumThreads(1)
    given = parser.parse_args()
    given.work(given)


if __name__ == "__main__":
    main()

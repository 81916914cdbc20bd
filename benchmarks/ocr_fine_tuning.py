"""What fine-tuning with default options gains on the user's pages, and what it costs on others, in both readers.

python benchmarks/ocr_fine_tuning.py ../shared/data [book two-pages serials] [--forget]
"""

import argparse
import random
import string
import sys
import tempfile
from pathlib import Path

from measuring import netwright, stock_page_text

from netwright import load, ocr

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from page_scores import errors, images_by_language, pooled, true_text

SERIAL_FONT = "/usr/share/fonts/truetype/dejavu/DejaVuSansMono.ttf"


def serial_numbers(folder: Path, count: int) -> Path:
    choose, characters = random.Random(folder.name), string.ascii_uppercase + string.digits
    numbers = ("-".join("".join(choose.choices(characters, k=size)) for size in (3, 4, 4)) for _ in range(count))
    folder.with_suffix(".txt").write_text("\n".join(numbers))
    return ocr.render(folder.with_suffix(".txt"), folder, fonts=[SERIAL_FONT]).output


def page_errors(model: Path | str, images: list[Path]) -> str:
    reader = load(model)
    ours = {
        image: errors(true_text(image), "\n".join(page.text for page in reader.read_pages(image))) for image in images
    }
    stock = {image: errors(true_text(image), stock_page_text(model, image)) for image in images}
    return f"{pooled(ours):.2%} by netwright, {pooled(stock):.2%} by tesseract"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("cases", nargs="*", default=["book", "two-pages", "serials"])
    parser.add_argument("--forget", action="store_true")
    arguments = parser.parse_args()
    book, other_pages = arguments.data / "collections/book", images_by_language(arguments.data / "pages")
    book_pages, unseen_pages = sorted(book.glob("train/*.xml")), sorted(book.glob("test/*.jpg"))
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        cases = {
            "book": ("fra", book_pages),
            "two-pages": ("fra", book_pages[:2]),
            "serials": ("eng", [serial_numbers(folder / "serials", 150)]),
        }
        for start in dict.fromkeys(cases[case][0] for case in arguments.cases):
            print(f"{start}, other pages: {page_errors(start, other_pages[start])}", flush=True)
        for case in arguments.cases:
            (start, lines), model = cases[case], folder / f"{case}.traineddata"
            run = netwright("ocr", "train", *lines, "--from", start, "-o", model, *["--forget"] * arguments.forget)
            print(
                f"{case}: {run.json['lines_seen']:,} lines in {run.seconds:.0f} s, held-out CER {run.json['cer']:.2%}"
            )
            if case == "serials":
                print(f"  unseen numbers: {ocr.evaluate(model, serial_numbers(folder / 'unseen', 100)).cer:.2%}")
            else:
                print(f"  unseen pages of the book: {page_errors(model, unseen_pages)}")
            print(f"  other pages: {page_errors(model, other_pages[start])}", flush=True)


if __name__ == "__main__":
    main()

"""What fixed budgets reach with default options, as stock Tesseract reads lines that training never saw."""

import argparse
import tempfile
from pathlib import Path

from measuring import netwright, stock_cer

DEEP_SPEC = "[1,0,0,1 Ct5,5,16 Ct3,3,8 Mp3,3 Lfys64 Lfx128 Lbx64 Lby64 Lrx128 Lfx128 O1c105]"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds fraktur-lines, arabic-lines and tessdata-best")
    parser.add_argument("cases", nargs="*", default=["fraktur", "fine-tuning", "arabic"])
    arguments = parser.parse_args()
    french = arguments.data / "tessdata-best" / "fra.traineddata"
    cases = {
        "fraktur": ("fraktur-lines", ["--max-minutes", 5]),
        "fine-tuning": ("fraktur-lines", ["--max-minutes", 2, "--from", french]),
        "arabic": ("arabic-lines", ["--max-minutes", 10, "--spec", DEEP_SPEC]),
    }
    for case in arguments.cases:
        lines, options = arguments.data / cases[case][0], cases[case][1]
        with tempfile.TemporaryDirectory() as folder:
            model, fast = Path(folder, "float.traineddata"), Path(folder, "int8.traineddata")
            run = netwright("ocr", "train", lines / "train.txt", "--output", model, *options)
            netwright("ocr", "convert", model, "--int8", "--output", fast)
            ours = netwright("ocr", "eval", model, lines / "eval.txt").json["cer"]
            print(
                f"{case}: {run.json['lines_seen']:,} lines in {run.seconds:.0f} s, {run.peak:.0f} MB; "
                f"CER {stock_cer(model, lines / 'eval.txt'):.2%} by tesseract, {ours:.2%} by ocr eval, "
                f"{stock_cer(fast, lines / 'eval.txt'):.2%} by tesseract in int8",
                flush=True,
            )


if __name__ == "__main__":
    main()

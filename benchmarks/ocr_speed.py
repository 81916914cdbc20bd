"""netwright beside lstmtraining: the same lines, network and cores, one after the other.

lstmtraining's time for 20,000 lines is scaled up from `--stock-lines`; its cost for each line does not change.
netwright then gets two minutes, and for each of `--seeds` a 120th of that time.
NETWRIGHT_KERNELS=avx2 or NETWRIGHT_NO_KERNELS=1 shows what another processor or install would give.
"""

import argparse
import random
import tempfile
from pathlib import Path

from measuring import ONE_THREAD, Measured, images_of, measure, netwright, stock_cer, transcription

from netwright.formats.tesseract.alphabet import Alphabet
from netwright.formats.tesseract.lstmf import line_record, write_lstmf
from netwright.formats.tesseract.model import Model, write_model
from netwright.imaging.decoding import read_image
from netwright.ocr.initial_network import DEFAULT_SPEC
from netwright.ocr.text import labels_of

STOCK_RUN, SOONER = 20_000, 120


def run_stock(listing: Path, lines: int, folder: Path) -> Measured:
    """With tesstrain's settings. Preparing its files is not counted, although netwright's preparation is."""
    images = images_of(listing)
    random.Random(0).shuffle(images)
    labels = [labels_of(transcription(image)) for image in images]
    files = [folder / f"{index}.lstmf" for index in range(len(images))]
    for file, image, text in zip(files, images, labels, strict=True):
        write_lstmf(file, [line_record(read_image(image), text)])
    (folder / "list").write_text("".join(f"{file}\n" for file in files))
    alphabet = Alphabet.build(labels)
    write_model(Model.assemble(None, alphabet, {}), folder / "starter.traineddata")
    return measure(
        *("lstmtraining", "--traineddata", folder / "starter.traineddata", "--train_listfile", folder / "list"),
        *("--net_spec", DEFAULT_SPEC.replace("O1c", f"O1c{alphabet.classes}"), "--learning_rate", 0.002),
        *("--model_output", folder / "stock", "--max_iterations", lines),
        env=ONE_THREAD,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a folder with train.txt and eval.txt")
    parser.add_argument("--stock-lines", type=int, default=1400)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--minutes", type=float, default=2)
    arguments = parser.parse_args()
    training, evaluation = arguments.data / "train.txt", arguments.data / "eval.txt"
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        stock = run_stock(training, arguments.stock_lines, folder)
        stock_speed = arguments.stock_lines / stock.seconds
        minutes = STOCK_RUN / stock_speed / 60
        print(
            f"lstmtraining: {stock_speed:.1f} lines/s, {stock.peak:.0f} MB, {minutes:.1f} min for {STOCK_RUN:,} lines"
        )
        runs = [(arguments.minutes, 0), *((minutes / SOONER, seed) for seed in range(arguments.seeds))]
        for index, (budget, seed) in enumerate(runs):
            model = folder / f"ours{index}.traineddata"
            ours = netwright("ocr", "train", training, "--output", model, "--max-minutes", budget, "--seed", seed)
            speed = ours.json["lines_seen"] / ours.seconds
            print(
                f"netwright: {speed:.1f} lines/s ({speed / stock_speed:.1f} times), {ours.peak:.0f} MB, "
                f"CER {stock_cer(model, evaluation):.2%} in {ours.seconds:.1f} s (1/{60 * minutes / ours.seconds:.1f})",
                flush=True,
            )


if __name__ == "__main__":
    main()

"""The `lstmtraining` drop-in beside stock's, on the starter and lists that tesstrain has prepared, with its flags.

Run it in tesstrain's folder. Stock's time is scaled up from `--stock-iterations`, as each line costs it the same.
"""

import argparse
import sys
import tempfile
from pathlib import Path

from measuring import ONE_THREAD, measure, stock_cer

from netwright.ocr.initial_network import DEFAULT_SPEC

ITERATIONS = 10_000
DROP_IN = (sys.executable, "-m", "netwright.cli.dropin", "lstmtraining")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("prepared", type=Path, help="data/NAME, after `make lists proto-model`")
    parser.add_argument("unseen", type=Path, help="a list of line images that are not in its ground truth")
    parser.add_argument("--stock-iterations", type=int, default=600)
    arguments = parser.parse_args()
    prepared, short = arguments.prepared, arguments.stock_iterations
    starter = ("--traineddata", prepared / f"{prepared.name}.traineddata")
    flags = (*starter, "--net_spec", DEFAULT_SPEC.replace("O1c", "O1c1"), "--learning_rate", 0.002)
    flags += ("--train_listfile", prepared / "list.train", "--eval_listfile", prepared / "list.eval")
    with tempfile.TemporaryDirectory() as name:
        stock = measure(
            "lstmtraining", *flags, "--model_output", f"{name}/a", "--max_iterations", short, env=ONE_THREAD
        )
        seconds = stock.seconds * ITERATIONS / short
        print(f"stock: {seconds:.0f} s, {stock.peak:.0f} MB", flush=True)
        ours = measure(*DROP_IN, *flags, "--model_output", f"{name}/b", "--max_iterations", ITERATIONS)
        model = Path(name, "b.traineddata")
        measure(
            *DROP_IN, "--stop_training", *starter, "--continue_from", f"{name}/b_checkpoint", "--model_output", model
        )
        share, cer = ours.seconds / seconds, stock_cer(model, arguments.unseen)
        print(f"drop-in: {ours.seconds:.0f} s ({share:.2f} of stock's), {ours.peak:.0f} MB, CER {cer:.2%}")


if __name__ == "__main__":
    main()

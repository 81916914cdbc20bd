"""One epoch of a drop-in beside one of Kaldi's tool, on copies of the training set."""

import tempfile
from pathlib import Path

from kaldi_recipe import TRANSFORM, enter, kaldi_epoch, tables
from measuring import measure, netwright

LSTM = """<LstmProjected> <InputDim> 440 <OutputDim> 256 <CellDim> 512
<AffineTransform> <InputDim> 256 <OutputDim> 136 <BiasMean> 0 <BiasRange> 0
<Softmax> <InputDim> 136 <OutputDim> 136
"""


def copied(folder: Path, copies: int) -> list[str]:
    """Each copy has keys of its own."""
    features, targets = tables("train", "shuffled.scp")
    measure("copy-feats", features, f"ark,scp:{folder}/feats.ark,{folder}/feats.scp")
    measure("copy-post", targets, f"ark,scp:{folder}/post.ark,{folder}/post.scp")
    for name in ("feats", "post"):
        lines = (folder / f"{name}.scp").read_text().splitlines(keepends=True)
        (folder / f"{name}.all").write_text("".join(f"{copy}_{line}" for copy in range(copies) for line in lines))
    return [f"ark:copy-feats scp:{folder}/feats.all ark:- |", f"ark:copy-post scp:{folder}/post.all ark:- |"]


def compare(folder: Path, tool: str, proto: Path, copies: int, *options: str) -> None:
    measure("nnet-initialize", proto, folder / "start")
    arguments = [*options, *copied(folder, copies), folder / "start", folder / "trained"]
    theirs = kaldi_epoch(*arguments, tool=tool)
    ours = measure(folder / "shims" / tool, "--use-gpu=no", f"--feature-transform={TRANSFORM}", *arguments)
    print(
        f"{tool}, {copies} times the data: Kaldi {theirs.seconds:.1f} s, {theirs.peak:.0f} MB; "
        f"netwright {ours.seconds:.1f} s, {ours.peak:.0f} MB; {theirs.seconds / ours.seconds:.2f} times as fast"
    )


def main(folder: Path, only_lstm: bool) -> None:
    netwright("shims", folder / "shims")
    for copies in () if only_lstm else (1, 10):
        compare(folder, "nnet-train-frmshuff", Path("nnet/dnn.proto"), copies, "--learn-rate=0.001")
    (folder / "lstm.proto").write_text(LSTM)
    compare(folder, "nnet-train-multistream", folder / "lstm.proto", 1, "--learn-rate=0.0001", "--num-streams=20")


if __name__ == "__main__":
    given = enter(__doc__, lstm="only nnet-train-multistream")
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch), given.lstm)

"""The drop-ins beside Kaldi's own tools, on the same arguments."""

import re
from pathlib import Path

import numpy as np
import pytest
from nnet_tools import assert_same_tables, drop_in, kaldi, matrices, scheduler_loss, tensors
from speech_toy import affine, layer

from netwright.cli.dropin import TOOLS
from netwright.formats.kaldi.tables import matrix_writer
from netwright.speech.folders import Data
from netwright.speech.preparation import Preparation

TABLES = "ark:feats.ark", "ark:post.txt"
UPDATE = "--learn-rate=0.01 --momentum=0.5 --l2-penalty=0.001"
FRAMES = "nnet-train-frmshuff --randomize=false --minibatch-size=16"


def around(middle, outputs=6):
    return affine(6, 6) + middle + affine(outputs, 5) + layer("Softmax", 5, 5)


PLAIN = around(layer("Tanh", 6, 6))
LSTM = around(layer("LstmProjected", 6, 6, "<CellDim> 7 <ParamRange> 0.5"))
NESTED = {
    "a.proto": affine(2, 3) + layer("Sigmoid", 3, 3),
    "b.proto": affine(4, 3),
    "selector.proto": affine(2, 2) + layer("Softmax", 2, 2),
    "mean.proto": affine(6, 2),
}
RARE = {
    "parallel": around(layer("ParallelComponent", 6, 6, "<NestedNnetProto> a.proto b.proto </NestedNnetProto>")),
    "bases": around(layer("MultiBasisComponent", 6, 3, "<SelectorProto> selector.proto <BasisProto> b.proto"), 3),
    "pools": around(
        layer("FramePoolingComponent", 6, 4, "<FeatureDim> 2 <CentralOffset> [ 0 0 ] <PoolSize> [ -2 2 ]"), 4
    ),
    "average": around(layer("SimpleSentenceAveragingComponent", 6, 6, "<Shrinkage> 2 <GradientBoost> 3")),
    "nested average": around(layer("SentenceAveragingComponent", 6, 8, "<NestedNnetProto> mean.proto"), 8),
    "rbm": around(layer("Rbm", 6, 4, "<VisibleType> gauss <HiddenType> bern"), 4),
}


@pytest.fixture(autouse=True)
def tables(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    random, lines = np.random.default_rng(0), dict.fromkeys(("post", "soft", "weights", "factors"), "")
    with matrix_writer("ark,scp:feats.ark,feats.scp") as write:
        for number, frames in enumerate(11 + random.permutation(40)[:12]):
            write(key := f"u{number:02}", random.normal(size=(frames, 6)).astype(np.float32))
            labels, weights = random.integers(0, 4, frames), random.integers(0, 3, frames)
            lines["post"] += f"{key} {' '.join(f'[ {label} 1 ]' for label in labels)}\n"
            lines["soft"] += f"{key} {' '.join(f'[ {label} 0.6 4 0.3 ]' for label in labels)}\n"
            lines["weights"] += f"{key} [ {' '.join(map(str, weights))} ]\n"
            lines["factors"] += f"{key} {1 + number / 10}\n"
    for name, text in ({f"{name}.txt": text for name, text in lines.items()} | NESTED).items():
        Path(name).write_text(text)


def initialise(proto):
    Path("proto").write_text(proto)
    kaldi("nnet-initialize", "proto", "start")


def assert_same_training(command, tables=TABLES):
    arguments = [*command.split(), "--use-gpu=no", *tables, "start"]
    theirs, ours = kaldi(*arguments, "theirs"), drop_in(*arguments, "ours")
    assert Path("theirs").read_bytes() != Path("start").read_bytes()
    assert_same_tables(tensors("ours"), tensors("theirs"), 2e-5)
    assert scheduler_loss(ours) == pytest.approx(scheduler_loss(theirs), rel=1e-4)


BLOCKS = affine(6, 5) + layer("BlockSoftmax", 5, 5, "<BlockDims> 2:3")
CLIPPED = "<CellDim> 7 <ParamRange> 1 <CellClip> 0.5 <DiffClip> 0.05 <GradClip> 0.2"
TRAINING = {
    "small buffer": (PLAIN, f"{FRAMES} {UPDATE} --randomizer-size=100"),
    "l1": (PLAIN, f"{FRAMES} --l1-penalty=0.05 --momentum=0.5"),
    "weights": (PLAIN, f"{FRAMES} --frame-weights=ark:weights.txt --utt-weights=ark:factors.txt"),
    "long utterances": (PLAIN, f"{FRAMES} --max-frames=30"),
    "own rates": (
        around(affine(6, 6, "<MaxNorm> 0.5 <LearnRateCoef> 2 <BiasLearnRateCoef> 0.1")),
        f"{FRAMES} {UPDATE}",
    ),
    "mse": (affine(6, 5), f"{FRAMES} --objective-function=mse --frame-weights=ark:weights.txt"),
    "blocks": (BLOCKS, FRAMES),
    "multitask": (BLOCKS, f"{FRAMES} --objective-function=multitask,xent,2,1.0,xent,3,0.25"),
    "utterances": (LSTM, f"nnet-train-perutt {UPDATE} --frame-weights=ark:weights.txt"),
    "streams": (LSTM, f"nnet-train-multistream {UPDATE} --num-streams=3 --batch-size=8"),
    "streams on threads": (LSTM, f"nnet-train-multistream {UPDATE} --num-streams=5 --batch-size=8"),
    "cell's gradient": (around(layer("LstmProjected", 6, 6, f"{CLIPPED} <CellDiffClip> 0.1")), "nnet-train-perutt"),
    "clips": (around(layer("LstmProjected", 6, 6, CLIPPED)), "nnet-train-perutt"),
    **{name: (RARE[name], f"nnet-train-perutt {UPDATE}") for name in ("parallel", "bases", "average")},
}


@pytest.mark.parametrize("name", TRAINING)
def test_training(name):
    proto, command = TRAINING[name]
    initialise(proto)
    assert_same_training(command)


def test_training_on_padded_utterances():
    initialise(LSTM)
    command = ["nnet-train-multistream-perutt", *UPDATE.split(), "--num-streams=12", "--use-gpu=no"]
    log = kaldi(*command, "--verbose=2", *TABLES, "start", "theirs")
    # Kaldi's buffer loses its last utterance, so ours gets only those that Kaldi took.
    lengths = re.search(r"frame_num_utt\[11\]\[(.+)\]", log)[1].split()
    with matrix_writer("ark:taken.ark") as write:
        for key, features in matrices(TABLES[0]).items():
            if str(len(features)) in lengths:
                write(key, features)
    drop_in(*command, "ark:taken.ark", TABLES[1], "start", "ours")
    assert_same_tables(tensors("ours"), tensors("theirs"), 2e-5)


@pytest.mark.parametrize("tool", [name for name in TOOLS if name.startswith("nnet-") and "fsmn" not in name])
def test_a_drop_in_knows_each_of_kaldis_options(tool):
    theirs, ours = (set(re.findall(r"^  (--[-\w]+)", run(tool, "--help"), re.MULTILINE)) for run in (kaldi, drop_in))
    assert "--config" in theirs
    assert theirs <= ours


def test_training_on_soft_targets():
    initialise(PLAIN)
    assert_same_training(FRAMES, ("scp:feats.scp", "ark:soft.txt"))


@pytest.mark.parametrize("name", RARE)
def test_rare_components(name):
    initialise(RARE[name])
    drop_in("nnet-initialize", "proto", "new")
    for model in ("start", "new"):
        kaldi("nnet-forward", model, TABLES[0], "ark:theirs")
        drop_in("nnet-forward", model, TABLES[0], "ark:ours")
        assert_same_tables(matrices("ark:ours"), matrices("ark:theirs"), 1e-5)
        for binary in ("--binary=true", "--binary=false"):
            kaldi("nnet-copy", binary, model, "theirs")
            drop_in("nnet-copy", binary, model, "ours")
            assert Path("ours").read_bytes() == Path("theirs").read_bytes()


@pytest.mark.parametrize("option", ["--no-softmax=true", "--apply-log=true --prior-scale=0.5", "--prior-floor=0.2"])
def test_priors(option):
    initialise(PLAIN)
    Path("counts").write_text(" [ 10.5 20.5 5.5 0 70.5 ]\n")
    arguments = ["nnet-forward", *option.split(), "--class-frame-counts=counts", "start", TABLES[0]]
    kaldi(*arguments, "ark:theirs"), drop_in(*arguments, "ark:ours")
    assert_same_tables(matrices("ark:ours"), matrices("ark:theirs"), 1e-5)


@pytest.mark.parametrize("options", ["--dropout-rate=0.25", "--remove-first-components=1 --remove-last-components=2"])
def test_copying_with_a_change(options):
    initialise(around(layer("Dropout", 6, 6)))
    kaldi("nnet-copy", *options.split(), "start", "theirs"), drop_in("nnet-copy", *options.split(), "start", "ours")
    assert Path("ours").read_bytes() == Path("theirs").read_bytes()


def test_cmvn_and_deltas():
    Path("utt2spk").write_text("".join(f"u{number:02} s{number // 6}\n" for number in range(12)))
    Path("spk2utt").write_text("".join(f"s{n} {' '.join(f'u{6 * n + u:02}' for u in range(6))}\n" for n in range(2)))
    kaldi("compute-cmvn-stats", "--spk2utt=ark:spk2utt", "scp:feats.scp", "ark,scp:cmvn.ark,cmvn.scp")
    normalised = "ark:apply-cmvn --norm-vars=true --utt2spk=ark:utt2spk scp:cmvn.scp scp:feats.scp ark:- |"
    kaldi("add-deltas", "--delta-window=3", normalised, "ark:theirs")
    ours = {own.key: own.features for own in Data(".", Preparation(True, True, 2, 3)).utterances(print)}
    assert_same_tables(ours, matrices("ark:theirs"), 1e-5)


def test_nnet_concat_writes_kaldis_bytes():
    for name, proto in (("a", affine(6, 6)), ("b", LSTM)):
        Path(f"{name}.proto").write_text(proto)
        kaldi("nnet-initialize", f"{name}.proto", name)
    kaldi("nnet-concat", "a", "a", "b", "theirs"), drop_in("nnet-concat", "a", "a", "b", "ours")
    assert Path("ours").read_bytes() == Path("theirs").read_bytes()

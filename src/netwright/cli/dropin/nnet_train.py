"""The five nnet-train-* tools, which differ in how they make minibatches."""

import math

from netwright.cli.dropin.kaldi import Call, tool
from netwright.diagnostics.findings import failure
from netwright.formats.kaldi.nnet import read_network, write_network
from netwright.formats.kaldi.rules import KALDI_RATE, Update
from netwright.lazy import first_import_of
from netwright.speech import compatibility
from netwright.speech.model_files import ModelFiles
from netwright.speech.nnet_train.batching import Batching, Buffered, Truncated, Whole
from netwright.speech.nnet_train.examples import Tables
from netwright.speech.validate import LENGTH_TOLERANCE, MINIBATCH

_USAGE = "<feature-rspecifier> <targets-rspecifier> <model-in> [<model-out>]"
_SEED, _LARGEST = 777, 1 << 30
_SHARED = {
    "learn-rate": KALDI_RATE,
    "momentum": 0.0,
    "l1-penalty": 0.0,
    "l2-penalty": 0.0,
    "feature-transform": "",
    "frame-weights": "",
    "utt-weights": "",
    "length-tolerance": LENGTH_TOLERANCE,
    "cross-validate": False,
    "binary": True,
    "use-gpu": "yes",
    "randomize": False,
    "objective-function": "xent",
    "loss-report-frames": 1_800_000,
}
_BUFFERED = {
    **_SHARED,
    "minibatch-size": MINIBATCH,
    "randomizer-size": 32_768,
    "randomizer-seed": _SEED,
    "randomize": True,
    "max-frames": 360_000,
}


@tool(_USAGE, _BUFFERED)
def frmshuff(call: Call) -> None:
    """Trains for one epoch on shuffled frames."""
    _train(call, _buffered(call, shuffle=call["randomize"] and not call["cross-validate"]))


@tool(_USAGE, _BUFFERED)
def fsmn_streams(call: Call) -> None:
    """Trains for one epoch on utterances that lie end to end. As in the branch, they are never shuffled."""
    _train(call, _buffered(call, shuffle=False))


@tool(_USAGE, {**_SHARED, "max-frames": 6000})
def perutt(call: Call) -> None:
    """Trains for one epoch, with one update for each utterance."""
    _train(call, Whole())


@tool(_USAGE, {**_SHARED, "num-streams": 4, "batch-size": 20})
def multistream(call: Call) -> None:
    """Trains for one epoch on several utterances at once, with truncated backpropagation through time."""
    _train(call, Truncated(_size(call, "num-streams"), _size(call, "batch-size")))


@tool(_USAGE, {**_SHARED, "num-streams": 20, "max-frames": 8000.0})
def multistream_perutt(call: Call) -> None:
    """Trains for one epoch on several whole utterances at once."""
    _train(call, Whole(_size(call, "num-streams"), call["max-frames"]))


def _size(call: Call, option: str) -> int:
    if not 1 <= call[option] <= _LARGEST:
        raise failure(None, None, f"--{option} is {call[option]}", f"Give 1 to {_LARGEST:,}.")
    return call[option]


def _buffered(call: Call, shuffle: bool) -> Buffered:
    return Buffered(_size(call, "minibatch-size"), _size(call, "randomizer-size"), call["randomizer-seed"], shuffle)


def _train(call: Call, batching: Batching) -> None:
    features, targets, model, *output = call.arguments(3 if call["cross-validate"] else 4)
    update = Update(call["learn-rate"], call["momentum"], call["l1-penalty"], call["l2-penalty"]) if output else None
    call.claim(output, features, targets, model, call["feature-transform"], call["frame-weights"], call["utt-weights"])
    files = ModelFiles.named(compatibility.require_finite(read_network(model)), call["feature-transform"], "")
    shuffles = isinstance(batching, Buffered) and batching.shuffle
    if shuffles:
        compatibility.refuse(compatibility.shuffling_findings(files.network))
    longest, seed = call.options.get("max-frames", math.inf), call.options.get("randomizer-seed", _SEED)
    tables = Tables(features, targets, call["frame-weights"], call["utt-weights"], call["length-tolerance"], longest)

    with first_import_of("torch"):
        from netwright.speech.nnet_train.engine import run_epoch
        from netwright.speech.nnet_train.steps import Plan

    objective, every, device = call["objective-function"], call["loss-report-frames"], call.device()
    plan = Plan(files.network, files.transform, tables, batching, objective, update, device, every, seed % _LARGEST)
    result = run_epoch(plan, call.say, call.log)
    if output:
        write_network(result.network, output[0], call["binary"])
    counts = result.examples
    call.log(
        f"Done {counts.done} files, {counts.without_targets} with no tgt_mats, "
        f"{counts.other_errors} with other errors. "
        f"[{'TRAINING' if output else 'CROSS-VALIDATION'}, {'RANDOMIZED' if shuffles else 'NOT-RANDOMIZED'}, "
        f"{result.seconds / 60:g} min, processing {result.frames / result.seconds:g} frames per sec]"
    )
    call.log(result.report)

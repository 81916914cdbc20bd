"""nnet-forward."""

import numpy as np

from netwright.cli.dropin.kaldi import Call, tool
from netwright.diagnostics.findings import failure, warning
from netwright.files.parallel import blas_threads
from netwright.formats.kaldi.arrays import read_matrix
from netwright.formats.kaldi.lowering import LOG_FLOOR
from netwright.formats.kaldi.nnet import read_network
from netwright.formats.kaldi.tables import entries, matrix_writer, written_names
from netwright.speech import compatibility
from netwright.speech.folders import Utterance
from netwright.speech.model_files import PRIOR_FLOOR, ModelFiles, log_priors, with_transform, without_softmax
from netwright.speech.scoring import Scorer

_OPTIONS = {
    "feature-transform": "",
    "no-softmax": False,
    "apply-log": False,
    "use-gpu": "no",
    "class-frame-counts": "",
    "prior-scale": 1.0,
    "prior-floor": PRIOR_FLOOR,
}


@tool("<nnet1-in> <feature-rspecifier> <feature-wspecifier>", _OPTIONS)
def forward(call: Call) -> None:
    """Runs a model on each utterance."""
    model, features, output = call.arguments(3)
    if call["no-softmax"] and call["apply-log"]:
        raise failure(None, None, "--no-softmax and --apply-log exclude each other", "Give only one of them.")
    call.claim(written_names(output)[1:], model, features, call["feature-transform"], call["class-frame-counts"])
    network = compatibility.require_finite(read_network(model))
    files = ModelFiles.named(network, call["feature-transform"], call["class-frame-counts"])
    network = without_softmax(files.network) if call["no-softmax"] else files.network
    if call["no-softmax"] and network is files.network:
        call.say(warning(network.path, None, "has no last <Softmax> to remove", "It runs as it is."))
    if files.counts is not None and compatibility.ends_in_softmax(network) and not call["apply-log"]:
        advice = "For log-likelihoods, add --no-softmax=true or --apply-log=true."
        call.say(warning(network.path, None, "gives probabilities, and log priors are subtracted from them", advice))
    priors = 0 if files.counts is None else log_priors(files.counts, call["prior-floor"]) * call["prior-scale"]
    scorer = Scorer(with_transform(files.transform, network), files.transform, _device(call), blas_threads())
    utterances = (Utterance(key, values, features) for key, values in entries(features, read_matrix, True, call.say))
    done = 0
    with matrix_writer(output) as write:
        for utterance, scores in scorer.of_utterances(utterances, None, call.say):
            if call["apply-log"] and (scores < 0).any():
                raise utterance.failure("has a negative output, which has no logarithm", "Leave out --apply-log.")
            write(utterance.key, (np.log(scores + np.float32(LOG_FLOOR)) if call["apply-log"] else scores) - priors)
            done += 1
        if not done:
            raise failure(features, None, "has no utterance", "Check the step that should have written it.")
    call.log(f"Done {done} files")


def _device(call: Call) -> str:
    device = call.device()
    if call["use-gpu"] != "no":
        call.log(f"Running on {device}")
    return device

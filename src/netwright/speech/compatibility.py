"""Whether a network suits the files around it, and the job of telling pdfs apart."""

import math
from collections.abc import Iterator

import numpy as np

from netwright.diagnostics.findings import Finding, NetwrightError, error, failure, warning
from netwright.formats.kaldi.components import FSMN_KINDS, RECURRENT_KINDS, SOFTMAX_KINDS, Network
from netwright.formats.kaldi.transitions import Transitions

_TRAINERS = dict.fromkeys(FSMN_KINDS, "fsmn-streams") | dict.fromkeys(RECURRENT_KINDS, "multistream")
_TRAINERS["BlstmProjected"] = "multistream-perutt"


def require_finite(network: Network) -> Network:
    for component in network.walk():
        for name, values in component.tensors.items():
            if not np.isfinite(values).all():
                message = f"the {name.replace('_', ' ')} of <{component.kind}> is not finite"
                advice = "Its training diverged. Go back to an earlier model, and use a lower learning rate."
                raise failure(network.path, component.position, message, advice)
    return network


def transform_findings(transform: Network, network: Network) -> Iterator[Finding]:
    if transform.outputs != network.inputs:
        message = f"takes {network.inputs} inputs, but the transform {transform.path} gives {transform.outputs}"
        advice = f"Set <InputDim> to {transform.outputs}." if network.is_proto else "Give its own --feature-transform."
        yield error(network.path, network.components[0].position, message, advice)


def softmax_findings(network: Network) -> Iterator[Finding]:
    if not ends_in_softmax(network):
        last, size = network.components[-1], network.outputs
        message = f"ends with <{last.kind}>, but cross-entropy needs a <Softmax> last; Kaldi reports 'AvgLoss: nan'"
        yield error(network.path, last.position, message, f"Add: <Softmax> <InputDim> {size} <OutputDim> {size}")


def ends_in_softmax(network: Network) -> bool:
    last = network.components[-1]
    is_joined = last.kind == "ParallelComponent" and any(map(ends_in_softmax, last.nested))
    return is_joined or last.kind in SOFTMAX_KINDS


def shuffling_findings(network: Network) -> Iterator[Finding]:
    if component := network.first_with_context():
        tool = _TRAINERS.get(component.kind, "perutt")
        message = f"<{component.kind}> looks at neighbouring frames, which nnet-train-frmshuff shuffles away"
        yield error(network.path, component.position, message, f"Train it with `speech train` or nnet-train-{tool}.")


def pdf_findings(network: Network, transitions: Transitions) -> Iterator[Finding]:
    if network.outputs != (count := transitions.pdf_count):
        message = f"has {network.outputs} outputs, but {transitions.path} has {count} pdfs"
        advice = f"Give its last layers {count} outputs, or use the transition model that it was made for."
        yield error(network.path, network.components[-1].position, message, advice)


def unused_output_findings(network: Network, highest_label: int) -> Iterator[Finding]:
    """For labels that come without a transition model, which would say how many pdfs there are."""
    if 0 <= highest_label < network.outputs - 1:
        message = f"has {network.outputs} outputs, but the highest label is {highest_label}"
        advice = f"If there are {highest_label + 1} pdfs, give it as many outputs, or decoding will fail."
        yield warning(network.path, network.components[-1].position, message, advice)


def is_far_above_guessing(loss: float, network: Network) -> bool:
    """A new network's cross-entropy is a little above that of guessing, and a diverged one's many times."""
    return not loss <= 2 * math.log(network.outputs) + 1


def refuse(findings: Iterator[Finding]) -> None:
    if found := list(findings):
        raise NetwrightError(*found)

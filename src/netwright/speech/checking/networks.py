"""What is worth saying about a network that is sound in itself."""

from collections.abc import Iterator
from dataclasses import replace

from netwright.diagnostics.findings import Finding, note
from netwright.formats.kaldi.components import FSMN_KINDS, Network
from netwright.speech import fit

_TRANSFORM_KINDS = ("Splice", "Copy", "AddShift", "Rescale")


def is_transform(network: Network) -> bool:
    if "transform" in str(network.path).rpartition("/")[2] and not fit.ends_in_softmax(network):
        return True
    return all(own.kind in _TRANSFORM_KINDS for own in network.components)


def remarks(network: Network) -> Iterator[Finding]:
    if is_transform(network):
        return
    # Only a warning without labels, since a network for regression or bottleneck features has none.
    yield from (replace(each, severity="warning") for each in fit.softmax_findings(network))
    yield from (replace(each, severity="note") for each in fit.shuffling_findings(network))
    branch_only = next((own for own in network.walk() if own.kind in FSMN_KINDS or "Xavier" in own.options), None)
    if network.is_wekws:
        advice = "netwright's nnet-copy writes it in Kaldi's own terms."
        yield note(network.path, None, "is in the dialect of wekws, which Kaldi does not read", advice)
    elif branch_only:
        token = branch_only.kind if branch_only.kind in FSMN_KINDS else "Xavier"
        message = f"stock Kaldi does not know <{token}>; only its DFSMN branch and netwright do"
        yield note(network.path, branch_only.position, message, "In a recipe, use the tools of `netwright shims`.")

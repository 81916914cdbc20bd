"""The text dialect of wekws, whose reader goes line by line, and its components in terms that Kaldi has."""

from dataclasses import replace

import numpy as np

from netwright.formats.kaldi.components import Component, Network, option_names
from netwright.formats.kaldi.sink import row_text

_KINDS = ("AffineTransform", "LinearTransform", "Fsmn", "RectifiedLinear", "Softmax")
_EXACT_DIGITS = 9


def can_hold(network: Network) -> bool:
    return all(each.kind in _KINDS for each in network.components)


def text(network: Network) -> bytes:
    lines = ["<Nnet>"]
    for own in network.components:
        lines.append(f"<{own.kind}> {own.outputs} {own.inputs}")
        if names := option_names(own.kind):
            lines.append(" ".join(f"<{name}> {own[name]:.7g}" for name in names))
        for name in own.shapes:
            rows = "\n ".join(row_text(row, _EXACT_DIGITS).rstrip() for row in np.atleast_2d(own.tensors[name]))
            lines.append(f"[ {rows} ]")
    return "\n".join([*lines, "</Nnet>\n"]).encode()


def for_kaldi(own: Component) -> Component:
    """The same arithmetic. Any other component is left as it is."""
    if own.kind == "RectifiedLinear":
        slopes = {"alpha": np.ones(own.inputs, np.float32), "beta": np.zeros(own.inputs, np.float32)}
        options = dict.fromkeys(option_names("ParametricRelu"), 0.0)
        return Component("ParametricRelu", own.inputs, own.outputs, options, slopes)
    if own.kind == "Fsmn" and "MaxNorm" in own.options:
        kind = "Fsmn" if own["ROrder"] else "UniFsmn"
        options = {name: own[name] for name in option_names(kind) if name != "MaxNorm"}
        return replace(own, kind=kind, options=options, marker="", closed=True)
    return own

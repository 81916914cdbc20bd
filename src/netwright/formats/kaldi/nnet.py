"""nnet1 models, text and binary, to and from `Network`."""

from dataclasses import replace
from typing import Any

import numpy as np

from netwright.diagnostics.findings import Pathish
from netwright.diagnostics.suggestions import did_you_mean
from netwright.formats.kaldi.arrays import read_array, read_integers
from netwright.formats.kaldi.channels import reading, writing
from netwright.formats.kaldi.components import DEFAULTS, KINDS, LAYOUTS, Component, Network, option_names
from netwright.formats.kaldi.sink import Sink, row_text
from netwright.formats.kaldi.source import Source, quoted
from netwright.formats.kaldi.validation import MAX_COMPONENTS, MAX_NESTING, require_sound

_WEKWS_KINDS = ("AffineTransform", "LinearTransform", "Fsmn", "RectifiedLinear", "Softmax")
_EXACT_DIGITS = 9
_END = "<!EndOfComponent>"
_VECTORS = ("bias", "alpha", "beta", "vector", "peephole")
# The token before the count of nested networks, and the one before each.
_LISTS = {"PARTS": ("<NestedNnetCount>", "<NestedNnet>"), "BASES": ("<NumBasis>", "<Basis>")}
_OTHER_MODELS = {
    "<TransitionModel>": "is a transition model, as a GMM, nnet2 or nnet3 system has",
    "<Nnet3>": "is an nnet3 model",
    "<NumComponents>": "is an nnet2 model",
    "<NnetProto>": "is a proto, which has no weights",
    "<InputDim>": "is a proto, which has no weights",
}


def read_network(name: Pathish, may_be_empty: bool = False) -> Network:
    with reading(name) as source:
        source.begin_object()
        network = _Reader(source).network(0)
        if word := source.peek_word():
            raise source.failure(f"has {quoted(word)} after its </Nnet>", "Remove it; nnet-concat joins two models.")
        if not (network.components or may_be_empty):
            raise source.failure("has no component", "Check the step that should have written it.")
    return require_sound(network)


def write_network(network: Network, name: Pathish, binary: bool) -> None:
    with writing(name) as file:
        file.write(network_bytes(network, binary))


def network_bytes(network: Network, binary: bool) -> bytes:
    if network.is_wekws and not binary and all(component.kind in _WEKWS_KINDS for component in network.components):
        return _wekws_text(network)
    sink = Sink(binary)
    _write(network, sink)
    return bytes(sink)


def kind_of(marker: str, source: Source) -> str:
    if marker[:1] + marker[-1:] == "<>" and (kind := KINDS.get(marker[1:-1].lower())):
        return kind
    markers = [f"<{kind}>" for kind in KINDS.values()]
    advice = did_you_mean(f"<{marker.strip('<>')}>", markers, "Check that this is an nnet1 file, saved as UTF-8.")
    raise source.failure(f"{quoted(marker)} is not a kind of component", advice)


def read_option(source: Source, name: str, default: Any) -> Any:
    read = {bool: source.boolean, int: source.integer, float: source.real, str: source.word}[type(default)]
    return read(f"the value of <{name}>")


class _Reader:
    def __init__(self, source: Source) -> None:
        self._source, self._count = source, 0

    def network(self, depth: int) -> Network:
        source, components = self._source, []
        if depth > MAX_NESTING:
            raise source.failure(f"nests networks more than {MAX_NESTING} deep", "Flatten the network.")
        if opened := source.peek_word() == "<Nnet>":
            source.word("<Nnet>")
        while (word := source.peek_word()) not in ("", "</Nnet>"):
            components.append(self._component(depth))
        if word:
            source.word(word)
        elif opened:
            advice = "Copy it again. Kaldi would take what is there for a shorter network."
            raise source.failure("is cut short: its </Nnet> is missing", advice)
        elif not components:
            raise source.failure("is empty", "Check the step that should have written it.")
        return Network(tuple(components), source.name, binary=source.binary)

    def _component(self, depth: int) -> Component:
        source, self._count = self._source, self._count + 1
        if self._count > MAX_COMPONENTS:
            raise source.failure(f"has more components than the limit of {MAX_COMPONENTS:,}", "Use fewer.")
        position, marker = source.position, source.word("a component")
        if other := _OTHER_MODELS.get(marker) or (not source.binary and _OTHER_MODELS.get(source.peek_word())):
            advice = "Give an nnet1 model, as `speech train` writes one, or nnet-initialize from a proto."
            raise source.failure(other, advice, position)
        kind = kind_of(marker, source)
        outputs, inputs = source.integer(f"the outputs of {marker}"), source.integer(f"the inputs of {marker}")
        component = self._body(Component(kind, inputs, outputs, position=position, marker=marker), depth)
        if closed := source.peek_word() == _END:
            source.word(_END)
        return replace(component, closed=closed)

    def _body(self, component: Component, depth: int) -> Component:
        source, layout = self._source, LAYOUTS[component.kind]
        options: dict[str, Any] = {}
        tensors, numbers, nested = {}, tuple[int, ...](), []
        for item in layout:
            if item.startswith("<"):  # options come in any order
                while (word := source.peek_word()).startswith("<") and word in layout:
                    source.word(word)
                    options[word[1:-1]] = read_option(source, word[1:-1], DEFAULTS[word[1:-1]])
            elif item.startswith("!"):
                source.expect(item[1:])
            elif item == "NUMBERS":
                numbers = read_integers(source, f"the list of <{component.kind}>")
            elif item == "UNITS":
                options |= {name: source.expect("bern", "gauss") for name in ("VisibleType", "HiddenType")}
            elif item == "POOLS":
                tensors = {f"pool{index}": read_array(source, 1, "a pool's weights") for index in range(len(numbers))}
                options["pools"] = tuple(map(len, tensors.values()))
            elif item == "NETWORK":
                nested.append(self.network(depth + 1))
            elif item in _LISTS:
                source.expect(_LISTS[item][0])
                for _ in range(source.count("the number of nested networks")):
                    source.expect(_LISTS[item][1])
                    source.integer("a nested network's number")
                    nested.append(self.network(depth + 1))
            elif item != "/" and not (item == "right" and options.get("ROrder") == 0):
                what, precision = f"the {item} of <{component.kind}>", np.float64 if item == "counts" else np.float32
                tensors[item] = read_array(source, 1 if item.endswith(_VECTORS) else 2, what, precision)
        return replace(component, options=options, tensors=tensors, numbers=numbers, nested=tuple(nested))


def _write(network: Network, sink: Sink) -> None:
    sink.token("<Nnet>")
    sink.newline()
    for component in map(_for_kaldi, network.components):
        for value in (component.marker or f"<{component.kind}>", component.outputs, component.inputs):
            sink.scalar(value)
        sink.newline()
        for item in LAYOUTS[component.kind]:
            _write_item(component, item, sink)
        if component.closed:
            sink.token(_END)
            sink.newline()
    sink.token("</Nnet>")
    sink.newline()


def _write_item(component: Component, item: str, sink: Sink) -> None:
    if item == "/":
        sink.newline()
    elif item.startswith("!"):
        sink.token(item[1:])
    elif item.startswith("<"):
        if item[1:-1] in component.options:
            sink.token(item)
            sink.scalar(component.options[item[1:-1]])
    elif item == "NUMBERS":
        sink.integers(component.numbers)
    elif item == "UNITS":
        sink.token(f"{component.options['VisibleType']} {component.options['HiddenType']}")
    elif item == "POOLS":
        for values in component.tensors.values():
            sink.array(values)
    elif item == "NETWORK":
        _write(component.nested[0], sink)
    elif item in _LISTS:
        networks = component.nested[1:] if item == "BASES" else component.nested  # the bases follow their selector
        _write_counter(_LISTS[item][0], len(networks), sink)
        for number, network in enumerate(networks, 1):
            _write_counter(_LISTS[item][1], number, sink)
            _write(network, sink)
    else:
        sink.array(component.tensors[item])


def _write_counter(token: str, number: int, sink: Sink) -> None:
    sink.token(token)
    sink.scalar(number)
    sink.newline()


def _wekws_text(network: Network) -> bytes:
    """The reader of wekws goes line by line."""
    lines = ["<Nnet>"]
    for component in network.components:
        lines.append(f"<{component.kind}> {component.outputs} {component.inputs}")
        if names := option_names(component.kind):
            lines.append(" ".join(f"<{name}> {component[name]:.7g}" for name in names))
        for name in component.shapes:
            rows = "\n ".join(row_text(row, _EXACT_DIGITS).rstrip() for row in np.atleast_2d(component.tensors[name]))
            lines.append(f"[ {rows} ]")
    return "\n".join([*lines, "</Nnet>\n"]).encode()


def _for_kaldi(component: Component) -> Component:
    """A component of wekws in terms that Kaldi has. Any other component is left as it is."""
    if component.kind == "RectifiedLinear":
        slopes = {"alpha": np.ones(component.inputs, np.float32), "beta": np.zeros(component.inputs, np.float32)}
        options = dict.fromkeys(option_names("ParametricRelu"), 0.0)
        return Component("ParametricRelu", component.inputs, component.outputs, options, slopes)
    if component.is_wekws_fsmn:
        kind = "Fsmn" if component["ROrder"] else "UniFsmn"
        options = {name: component[name] for name in option_names(kind) if name != "MaxNorm"}
        return replace(component, kind=kind, options=options, marker="", closed=True)
    return component

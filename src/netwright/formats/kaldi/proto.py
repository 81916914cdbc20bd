"""Protos: one component on each line, with the options for its first weights."""

import io
import re
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from netwright.diagnostics.findings import Finding, NetwrightError, Pathish, failure
from netwright.diagnostics.suggestions import did_you_mean
from netwright.formats.kaldi.arrays import read_array, read_integers, read_matrix
from netwright.formats.kaldi.channels import read_object, reading
from netwright.formats.kaldi.components import DEFAULTS, KINDS, Component, Network, native_options
from netwright.formats.kaldi.nnet import kind_of, read_network, read_option
from netwright.formats.kaldi.source import BINARY_MARK, Source, quoted
from netwright.formats.kaldi.validation import MAX_COMPONENTS, MAX_NESTING, MAX_WIDTH, require_sound

MAX_PROTO_BYTES = 1 << 24
_MOST_FINDINGS = 20
_AFFINE = {"ParamStddev": 0.1, "BiasMean": -2.0, "BiasRange": 2.0}
_NUMBERS = {"BuildVector": list, "ReadVector": tuple}
# The options that only a proto has. A list runs to its closing tag, and a tuple or array stands in brackets.
PROTO_OPTIONS: dict[str, dict[str, Any]] = {
    "AffineTransform": {**_AFFINE, "Xavier": 0},
    "LinearTransform": {"ParamStddev": 0.1, "ReadMatrix": "", "Xavier": 0},
    "ParametricRelu": {"Alpha": 1.0, "Beta": 0.0},
    "BlockSoftmax": {"BlockDims": ""},
    "ConvolutionalComponent": _AFFINE,
    "RecurrentComponent": {"ParamScale": 0.02},
    **dict.fromkeys(("Splice", "Copy"), _NUMBERS),
    **dict.fromkeys(("AddShift", "Rescale"), {"InitParam": 0.0}),  # noqa: RUF024
    **dict.fromkeys(("LstmProjected", "BlstmProjected"), {"ParamRange": 0.1}),  # noqa: RUF024
    "ParallelComponent": dict.fromkeys(("NestedNnet", "NestedNnetFilename", "NestedNnetProto"), list),
    "SentenceAveragingComponent": {"NestedNnetFilename": "", "NestedNnetProto": "", "LearnRateFactor": 100.0},
    "MultiBasisComponent": {
        **dict.fromkeys(("SelectorProto", "SelectorFilename", "BasisProto", "BasisFilename"), ""),
        "BasisFilenameVector": list,
    },
    "FramePoolingComponent": {"CentralOffset": tuple, "PoolSize": tuple, "PoolWeight": np.ndarray},
    "Rbm": {
        **dict.fromkeys(("VisibleType", "HiddenType", "VisibleBiasCmvnFilename"), ""),
        **dict.fromkeys(("VisibleBiasMean", "VisibleBiasRange", "HiddenBiasMean", "HiddenBiasRange"), 0.0),
        "ParamStddev": 0.1,
    },
}
_OTHER_DEFAULTS: dict[str, dict[str, Any]] = {
    "FramePoolingComponent": {"LearnRateCoef": 0.01},
    "RecurrentComponent": {"GradClip": 0.0, "DiffClip": 0.0},
}
_UNITS = {"bern": "bern", "bernoulli": "bern", "gauss": "gauss", "gaussian": "gauss"}


def read_proto(name: Pathish) -> Network:
    """Reports the mistakes of all its lines at once."""
    return require_sound(_Reader().network(name, 0))


class _LineSource(Source):
    def __init__(self, text: bytes, name: str, number: int) -> None:
        super().__init__(io.BytesIO(text), name)
        self._number = number

    @property
    def line(self) -> int:
        return self._number

    def cut_short(self, what: str) -> NetwrightError:
        return self.failure(f"the line ends before {what}", "Write each component, whole, on one line.")


class _Reader:
    def __init__(self) -> None:
        self._count = 0

    def network(self, name: Pathish, depth: int) -> Network:
        with reading(name) as file:
            text, path = file.peek(MAX_PROTO_BYTES + 1), file.name
        if text.startswith(BINARY_MARK) or text.lstrip().startswith(b"<Nnet>"):
            advice = "Give a proto; `speech train` takes a model as --from."
            raise failure(path, None, "is a model, not a proto", advice)
        if len(text) > MAX_PROTO_BYTES:
            raise failure(path, None, f"is longer than a proto's limit of {MAX_PROTO_BYTES:,} bytes", "Check the path.")
        components, findings = [], list[Finding]()
        for number, line in enumerate(text.splitlines(), 1):
            if line.strip().lower() not in (b"", b"<nnetproto>", b"</nnetproto>"):
                try:
                    components.append(self._component(_LineSource(line, path, number), depth))
                except NetwrightError as problem:
                    findings += problem.findings
            if len(findings) >= _MOST_FINDINGS or self._count > MAX_COMPONENTS:
                break
        if findings:
            raise NetwrightError(*dict.fromkeys(findings))
        if not components:
            advice = "Write one on each line, as <Type> <InputDim> i <OutputDim> o."
            raise failure(path, None, "has no component", advice)
        return Network(tuple(components), path, is_proto=True)

    def _spend(self, components: int, source: Source) -> None:
        self._count += components
        if self._count > MAX_COMPONENTS:
            raise source.failure(f"has more components than the limit of {MAX_COMPONENTS:,}", "Use fewer.")

    def _component(self, source: Source, depth: int) -> Component:
        self._spend(1, source)
        _refuse_comment(source)
        kind = kind_of(source.word("a component"), source)
        native = {name: DEFAULTS[name] for name in native_options(kind)}
        known = {"InputDim": 0, "OutputDim": 0} | native | PROTO_OPTIONS.get(kind, {})
        options = _options(source, kind, known)
        for name in ("InputDim", "OutputDim"):
            if name not in options:
                raise source.failure(f"<{kind}> lacks <{name}>", "Write <Type> <InputDim> i <OutputDim> o.")
        inputs, outputs = options.pop("InputDim"), options.pop("OutputDim")
        component = Component(kind, inputs, outputs, _OTHER_DEFAULTS.get(kind, {}) | options, position=source.position)
        if kind == "MultiBasisComponent":
            return replace(component, nested=self._selector_and_bases(component, source, depth))
        nested = [
            self._nested(name, option.endswith("Proto"), source, depth)
            for option in ("NestedNnet", "NestedNnetFilename", "NestedNnetProto")
            for name in np.atleast_1d(options.get(option, [])).tolist()
        ]
        if kind == "SentenceAveragingComponent" and len(nested) > 1:
            raise source.failure(f"<{kind}> has two networks", "Give a proto or a model, not both.")
        return _completed(replace(component, nested=tuple(nested)), source)

    def _nested(self, name: str, is_proto: bool, source: Source, depth: int) -> Network:
        if depth >= MAX_NESTING:
            raise source.failure(f"nests protos more than {MAX_NESTING} deep", "Check whether one includes itself.")
        path = _named_file(name, source)
        network = self.network(path, depth + 1) if is_proto else read_network(path)
        self._spend(0 if is_proto else len(list(network.walk())), source)
        return network

    def _selector_and_bases(self, component: Component, source: Source, depth: int) -> tuple[Network, ...]:
        def named(part: str) -> Network | None:
            option = next((name for name in (f"{part}Proto", f"{part}Filename") if name in component.options), None)
            return self._nested(component.options[option], option.endswith("Proto"), source, depth) if option else None

        if not (selector := named("Selector")):
            return ()
        if names := component.options.get("BasisFilenameVector"):
            return selector, *(self._nested(name, False, source, depth) for name in names)
        width = component.outputs
        identity = Component("AffineTransform", width, width, {"identity": True}, position=component.position)
        basis = named("Basis") or Network((identity,), source.name, is_proto=True)
        self._spend(max(selector.outputs, 0) * len(list(basis.walk())), source)
        return selector, *[basis] * selector.outputs


def _refuse_comment(source: Source) -> None:
    if source.peek_word().startswith("#"):
        raise source.failure("has a comment, but protos have none, and Kaldi stops at it", "Remove it.")


def _named_file(name: str, source: Source) -> Path:
    """A name inside a proto is never a command."""
    try:
        if Path(name).is_file():
            return Path(name)
    except OSError:
        pass
    raise source.failure(f"names {quoted(name)}, which is not a file", "Paths count from the working directory.")


def _options(source: Source, kind: str, known: dict[str, Any]) -> dict[str, Any]:
    options: dict[str, Any] = {}
    spellings = {f"<{name.lower()}>": name for name in known}
    while source.peek_word():
        _refuse_comment(source)
        if not (name := spellings.get((token := source.word("an option")).lower())):
            tokens = [f"<{name}>" for name in known]
            advice = did_you_mean(token, tokens, f"Its options are {', '.join(tokens)}.")
            advice = "Begin a new line for each component." if token.strip("<>").lower() in KINDS else advice
            raise source.failure(f"<{kind}> has no option {quoted(token)}", advice)
        if known[name] is list:
            value: Any = []
            while source.peek_word() and (word := source.word(name)).lower() != f"</{name.lower()}>":
                value.append(word)
        elif known[name] is tuple:
            value = read_integers(source, f"the list of <{name}>")
        elif known[name] is np.ndarray:
            value = read_array(source, 1, f"the list of <{name}>")
        else:
            value = read_option(source, name, known[name])
        if name in options and known[name] is not list and not np.array_equal(options[name], value):
            raise source.failure(f"<{kind}> has two values for <{name}>", "Keep one of them.")
        options[name] = options.get(name, []) + value if known[name] is list else value
    return options


def _completed(component: Component, source: Source) -> Component:
    """Turns the options that stand for lists and tensors into those."""
    options = dict(component.options)
    if component.kind in ("Splice", "Copy"):
        numbers = (*options.get("ReadVector", ()), *_built(options.get("BuildVector", ()), source))
        return replace(component, numbers=numbers)
    if component.kind == "BlockSoftmax":
        sizes = filter(None, re.split("[:,]", options.get("BlockDims", "")))
        return replace(component, numbers=tuple(source.parse_integer(size, "a block's size") for size in sizes))
    if "ReadMatrix" in options:
        weight = read_object(_named_file(options["ReadMatrix"], source), read_matrix)
        return replace(component, tensors={"weight": weight})
    if component.kind == "Rbm":
        return _completed_rbm(component, source)
    return _completed_pools(component, source) if component.kind == "FramePoolingComponent" else component


def _built(words: list[str], source: Source) -> list[int]:
    numbers: list[int] = []
    for word in words:
        first, *others = (source.parse_integer(part, "a number of <BuildVector>") for part in word.split(":"))
        step, last = (others[0] if len(others) == 2 else 1), (others[-1] if others else first)
        span = range(first, last + (1 if step > 0 else -1), step or 1)
        if len(others) > 2 or not step or not span or len(numbers) + len(span) > MAX_WIDTH:
            advice = f"Write n, first:last or first:step:last, for 1 to {MAX_WIDTH:,} numbers in all."
            raise source.failure(f"<BuildVector> has the range {quoted(word)}", advice)
        numbers += span
    return numbers


def _completed_rbm(component: Component, source: Source) -> Component:
    units = {name: _UNITS.get(component.options.get(name, "").lower()) for name in ("VisibleType", "HiddenType")}
    if not all(units.values()):
        raise source.failure("<Rbm> needs <VisibleType> and <HiddenType>", "Give each as bern or gauss.")
    tensors = {}
    if name := component.options.get("VisibleBiasCmvnFilename"):
        shift = read_network(_named_file(name, source)).first_of("AddShift")
        if not shift:
            raise source.failure(f"names {quoted(name)}, which has no <AddShift>", "Make it with cmvn-to-nnet.")
        active = np.clip(-shift.tensors["vector"], 0.0001, 0.9999)
        tensors["visible_bias"] = np.log(active / (1 - active))
    return replace(component, options={**component.options, **units}, tensors=tensors)


def _completed_pools(component: Component, source: Source) -> Component:
    """A pool of negative size ends at its offset from the central frame, and the others begin there."""
    options = dict(component.options)
    offsets, sizes, weights = options.pop("CentralOffset", ()), options.pop("PoolSize", ()), options.get("PoolWeight")
    pools = tuple(map(abs, sizes))
    if len(offsets) != len(sizes) or (weights is not None and len(weights) != sum(pools)):
        advice = "Give an offset and a size for each pool, and a weight for each of their frames."
        raise source.failure(f"<{component.kind}> has lists of different lengths", advice)
    centre = (component.inputs // max(component["FeatureDim"], 1) - 1) // 2
    firsts = tuple(centre + offset + min(0, size + 1) for offset, size in zip(offsets, sizes, strict=True))
    pool_weights = [] if weights is None else np.split(weights, np.cumsum(pools)[:-1].astype(int))
    tensors = {f"pool{index}": values for index, values in enumerate(pool_weights)}
    return replace(component, options={**options, "pools": pools}, numbers=firsts, tensors=tensors)

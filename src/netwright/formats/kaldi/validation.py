"""Whether a network's sizes and options agree. Kaldi asks little of this, and finds out in a core dump."""

import math
from collections.abc import Iterator

from netwright.diagnostics.findings import Finding, NetwrightError, error
from netwright.formats.kaldi.components import FSMN_KINDS, Component, Network, option_names

MAX_WIDTH = 1_000_000
MAX_PARAMETERS = 500_000_000
MAX_COMPONENTS = 2000
MAX_NESTING = 8
MAX_CONTEXT = 10_000
_MAX_GATHERED = 10_000_000
_Problems = Iterator[tuple[str, str]]
_KEEP_THEIR_WIDTH = (
    *("ParametricRelu", "RectifiedLinear", "Sigmoid", "Tanh", "Softmax", "HiddenSoftmax", "BlockSoftmax", "Dropout"),
    *("AddShift", "Rescale", "LengthNormComponent", "SimpleSentenceAveragingComponent", *FSMN_KINDS),
)
_CONSEQUENCES = {
    "ParametricRelu": "Kaldi fails on it with 'src.NumCols() == this->NumCols()'",
    **dict.fromkeys(("Sigmoid", "Softmax"), "Kaldi fails on it with 'SameDim'"),
}


def require_sound(network: Network) -> Network:
    if findings := list(_findings(network)):
        raise NetwrightError(*findings)
    if (total := sum(math.prod(shape) for each in network.walk() for shape in each.shapes.values())) > MAX_PARAMETERS:
        message = f"has {total:,} parameters; the limit is {MAX_PARAMETERS:,}"
        raise NetwrightError(error(network.path, None, message, "Check the sizes for a digit too many."))
    return network


def _findings(network: Network) -> Iterator[Finding]:
    components = network.components
    for before, own, after in zip((None, *components), components, (*components[1:], None), strict=False):
        problems = list(_basic_problems(own))
        if not problems and own.kind in _KEEP_THEIR_WIDTH and own.inputs != own.outputs:
            problems = [_changed_width(before, own, after, network.is_proto)]
        problems = problems or list(_kind_problems(own)) or list(_tensor_problems(own))
        # After a component that should have kept its width, one mistake would be reported twice.
        if before and before.outputs != own.inputs and not _is_explained(before, own):
            message = f"takes {own.inputs} inputs, but <{before.kind}> at {before.position} gives {before.outputs}"
            problems.append(
                (message, f"Set <InputDim> to {before.outputs} here, or <OutputDim> to {own.inputs} there.")
            )
        yield from (error(network.path, own.position, f"<{own.kind}> {text}", advice) for text, advice in problems)
        for nested in own.nested:
            yield from _findings(nested)


def _is_explained(before: Component, own: Component) -> bool:
    before_is_wrong = before.kind in _KEEP_THEIR_WIDTH and before.inputs == own.inputs
    return before_is_wrong or (own.kind in _KEEP_THEIR_WIDTH and own.outputs == before.outputs)


def _changed_width(before: Component | None, own: Component, after: Component | None, proto: bool) -> tuple[str, str]:
    message = f"goes from {own.inputs} inputs to {own.outputs} outputs, but cannot change the width"
    message += f" ({_CONSEQUENCES[own.kind]})" if own.kind in _CONSEQUENCES else ""
    widen = f"<OutputDim> to {own.inputs} here"
    widen += f" and <InputDim> to {own.inputs} at {after.position}" if after and after.inputs != own.inputs else ""
    narrow = f"<InputDim> to {own.outputs} here"
    narrow += (
        f" and <OutputDim> to {own.outputs} at {before.position}" if before and before.outputs != own.outputs else ""
    )
    advice = f"Set {', or '.join(sorted((widen, narrow), key=lambda fix: ' and ' in fix))}."
    return message, advice if proto else "Give it equal sizes in the proto, and initialise the model again."


def _basic_problems(own: Component) -> _Problems:
    sizes = {"InputDim": own.inputs, "OutputDim": own.outputs}
    sizes |= {name: own[name] for name in option_names(own.kind) if type(own[name]) is int}
    for name, size in sizes.items():
        if name == "ROrder" and size == 0:
            if "MaxNorm" not in own.options:  # wekws allows it
                yield "has <ROrder> 0, on which Kaldi fails", f"Use <Uni{own.kind}>, without <ROrder> and <RStride>."
        elif name not in own.options and not name.endswith("putDim") and not size:
            yield f"lacks <{name}>", f"Add <{name}> and a size; it has no default."
        elif not 1 <= size <= MAX_WIDTH:
            yield f"has <{name}> {size}", f"Give 1 to {MAX_WIDTH:,}."
    for name, value in own.options.items():
        if isinstance(value, float) and not abs(value) < 1e38:
            yield f"has <{name}> {value}", "Give a finite number."
        elif isinstance(value, float) and value < 0 and name.endswith(("Coef", "Stddev", "Range", "Scale", "kage")):
            yield f"has <{name}> {value:g}", "Give 0 or more."
    if own.kind == "Dropout" and not 0 <= own["DropoutRate"] < 1:
        yield f"has a rate of {own['DropoutRate']:g}", "Give at least 0 and less than 1."


def _outputs(own: Component, expected: int, reason: str) -> _Problems:
    if own.outputs != expected:
        yield f"has {own.outputs} outputs, but {reason} {expected}", f"Set <OutputDim> to {expected}."


def _divides(whole: int, part: int, message: str) -> _Problems:
    if whole < 0 or whole % part:
        yield message, "Correct the sizes so that nothing is left over."


def _kind_problems(own: Component) -> _Problems:
    numbers, inputs = own.numbers, own.inputs
    match own.kind:
        case "Splice" | "Copy" | "BlockSoftmax" | "FramePoolingComponent" if not numbers:
            yield "has an empty list", "Give its offsets, columns or block sizes."
        case "Splice":
            yield from _outputs(own, inputs * len(numbers), f"{len(numbers)} frames of {inputs} make")
            yield from _context(max(map(abs, numbers)))
        case "Copy":
            yield from _outputs(own, len(numbers), "the number of its columns is")
            if wrong := [number for number in numbers if not 1 <= number <= inputs]:
                yield f"picks column {wrong[0]}", f"Columns count from 1 to {inputs}."
        case "BlockSoftmax" if min(numbers) < 1 or len(numbers) > MAX_COMPONENTS:
            yield "has an empty block, or too many", f"Give up to {MAX_COMPONENTS:,} sizes above 0."
        case "BlockSoftmax":
            yield from _outputs(own, sum(numbers), "its blocks add up to")
        case "BlstmProjected":
            yield from _divides(own.outputs, 2, f"has {own.outputs} outputs, which its two directions cannot share")
        case kind if kind in FSMN_KINDS:
            yield from _context(max(own["LOrder"] * own["LStride"], own["ROrder"] * own["RStride"]))
        case "ConvolutionalComponent":
            yield from _convolution_problems(own)
        case "MaxPoolingComponent" | "AveragePoolingComponent":
            yield from _pooling_problems(own)
        case "FramePoolingComponent":
            yield from _frame_pooling_problems(own)
        case _ if own.kind in ("ParallelComponent", "MultiBasisComponent", "SentenceAveragingComponent"):
            yield from _nesting_problems(own)


def _context(frames: int) -> _Problems:
    if frames > MAX_CONTEXT:
        yield f"looks {frames:,} frames away", f"The limit is {MAX_CONTEXT:,}."


def _gathered(values: int) -> _Problems:
    if values > _MAX_GATHERED:
        yield f"has windows with {values:,} values in all", f"The limit is {_MAX_GATHERED:,}."


def _convolution_problems(own: Component) -> _Problems:
    size, step, length = own["PatchDim"], own["PatchStep"], own["PatchStride"]
    problems = [
        *_divides(own.inputs, length, f"has {own.inputs} inputs, which is no multiple of <PatchStride> {length}"),
        *_divides(length - size, step, f"has patches of {size} in steps of {step}, which do not fill {length}"),
    ]
    yield from problems or (
        *_divides(own.outputs, own.patches, f"has {own.outputs} outputs, no multiple of its {own.patches} patches"),
        *_gathered(own.patches * size * own.inputs // length),
    )


def _pooling_problems(own: Component) -> _Problems:
    size, step, width = own["PoolSize"], own["PoolStep"], own["PoolStride"]
    places = own.inputs // width
    problems = [
        *_divides(own.inputs, width, f"has {own.inputs} inputs, which is no multiple of <PoolStride> {width}"),
        *_divides(places - size, step, f"has pools of {size} in steps of {step}, which do not fill {places} positions"),
    ]
    expected = (1 + (places - size) // step) * width
    yield from problems or (*_outputs(own, expected, "its pools give"), *_gathered(expected * size))


def _frame_pooling_problems(own: Component) -> _Problems:
    width, sizes = own["FeatureDim"], own.options["pools"]
    yield from _divides(own.inputs, width, f"has {own.inputs} inputs, which is no multiple of <FeatureDim> {width}")
    yield from _outputs(own, width * len(sizes), "its pools give")
    frames = own.inputs // width
    if not all(0 <= first < first + size <= frames for first, size in zip(own.numbers, sizes, strict=True)):
        yield f"has a pool that is empty or reaches outside its {frames} frames", "Correct the offsets and sizes."


def _nesting_problems(own: Component) -> _Problems:
    if not own.nested or not all(network.components for network in own.nested):
        yield "has no nested network, or an empty one", "Name the files of its networks."
        return
    first, *others = own.nested
    if own.kind == "ParallelComponent":
        inputs, outputs = sum(each.inputs for each in own.nested), sum(each.outputs for each in own.nested)
    elif own.kind == "SentenceAveragingComponent":
        inputs, outputs = first.inputs, first.inputs + first.outputs
    elif len(others) != first.outputs or len({(each.inputs, each.outputs) for each in others}) != 1:
        yield f"has a selector with {first.outputs} outputs", "Give as many bases, all of the same sizes."
        return
    else:
        inputs, outputs = first.inputs + others[0].inputs, others[0].outputs
    if own.inputs != inputs:
        yield f"has {own.inputs} inputs, but its networks take {inputs}", f"Set <InputDim> to {inputs}."
    yield from _outputs(own, outputs, "its networks give")


def _tensor_problems(own: Component) -> _Problems:
    for name, expected in own.shapes.items():
        if name in own.tensors and (found := own.tensors[name].shape) != expected:
            sizes = [" x ".join(map(str, shape)) for shape in (found, expected)]
            yield (
                f"has a {name.replace('_', ' ')} of {sizes[0]}, but its sizes call for {sizes[1]}",
                "Check the sizes: a model gives the outputs first, and then the inputs.",
            )

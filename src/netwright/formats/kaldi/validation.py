"""Whether a network's sizes and options agree. Kaldi asks little of this, and finds out in a core dump."""

from collections.abc import Iterator

from netwright.diagnostics.findings import Finding, NetwrightError, error
from netwright.formats.kaldi.components import FSMN_KINDS, Component, Network, option_names

MAX_WIDTH = 1_000_000
MAX_PARAMETERS = 500_000_000
MAX_COMPONENTS = 2000
MAX_NESTING = 8
MAX_CONTEXT = 10_000
_NEVER_NEGATIVE = ("Coef", "Stddev", "Range", "Scale", "Shrinkage")
_MAX_GATHERED = 10_000_000
_Problem = tuple[str, str]  # a message and its advice
_Problems = Iterator[_Problem]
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
    if (total := sum(component.parameter_count for component in network.walk())) > MAX_PARAMETERS:
        message = f"has {total:,} parameters; the limit is {MAX_PARAMETERS:,}"
        raise NetwrightError(error(network.path, None, message, "Check the sizes for a digit too many."))
    return network


def _findings(network: Network) -> Iterator[Finding]:
    components = network.components
    for before, component, after in zip((None, *components), components, (*components[1:], None), strict=False):
        problems = list(_basic_problems(component))
        if not problems and component.kind in _KEEP_THEIR_WIDTH and component.inputs != component.outputs:
            problems = [_changed_width(before, component, after, network.is_proto)]
        problems = problems or list(_kind_problems(component)) or list(_tensor_problems(component))
        # After a component that should have kept its width, one mistake would be reported twice.
        if before and before.outputs != component.inputs and not _is_explained(before, component):
            takes, gets = component.inputs, before.outputs
            message = f"takes {takes} inputs, but <{before.kind}> at {before.position} gives {gets}"
            problems.append((message, f"Set <InputDim> to {gets} here, or <OutputDim> to {takes} there."))
        for message, advice in problems:
            yield error(network.path, component.position, f"<{component.kind}> {message}", advice)
        for nested in component.nested:
            yield from _findings(nested)


def _is_explained(before: Component, component: Component) -> bool:
    before_is_wrong = before.kind in _KEEP_THEIR_WIDTH and before.inputs == component.inputs
    return before_is_wrong or (component.kind in _KEEP_THEIR_WIDTH and component.outputs == before.outputs)


def _changed_width(before: Component | None, component: Component, after: Component | None, proto: bool) -> _Problem:
    inputs, outputs = component.inputs, component.outputs
    message = f"goes from {inputs} inputs to {outputs} outputs, but cannot change the width"
    if component.kind in _CONSEQUENCES:
        message += f" ({_CONSEQUENCES[component.kind]})"
    if not proto:
        return message, "Give it equal sizes in the proto, and initialise the model again."
    by_outputs, by_inputs = [f"<OutputDim> to {inputs} here"], [f"<InputDim> to {outputs} here"]
    if after and after.inputs != inputs:
        by_outputs.append(f"<InputDim> to {inputs} at {after.position}")
    if before and before.outputs != outputs:
        by_inputs.append(f"<OutputDim> to {outputs} at {before.position}")
    simpler, other = (" and ".join(edits) for edits in sorted((by_outputs, by_inputs), key=len))
    return message, f"Set {simpler}, or {other}."


def _is_unused_stride(component: Component, name: str) -> bool:
    """The first left tap is the frame itself."""
    return (name == "RStride" and component["ROrder"] == 0) or (name == "LStride" and component["LOrder"] == 1)


def _basic_problems(component: Component) -> _Problems:
    sizes = {"InputDim": component.inputs, "OutputDim": component.outputs}
    sizes |= {name: component[name] for name in option_names(component.kind) if type(component[name]) is int}
    for name, size in sizes.items():
        if name == "ROrder" and size == 0:
            if "MaxNorm" not in component.options:  # wekws allows it
                advice = f"Use <Uni{component.kind}>, without <ROrder> and <RStride>."
                yield "has <ROrder> 0, on which Kaldi fails", advice
        elif size == 0 and _is_unused_stride(component, name):
            continue
        elif name not in component.options and name not in ("InputDim", "OutputDim") and not size:
            yield f"lacks <{name}>", f"Add <{name}> and a size; it has no default."
        elif not 1 <= size <= MAX_WIDTH:
            yield f"has <{name}> {size}", f"Give 1 to {MAX_WIDTH:,}."
    for name, value in component.options.items():
        if isinstance(value, float) and not abs(value) < 1e38:
            yield f"has <{name}> {value}", "Give a finite number."
        elif isinstance(value, float) and value < 0 and name.endswith(_NEVER_NEGATIVE):
            yield f"has <{name}> {value:g}", "Give 0 or more."
    if component.kind == "Dropout" and not 0 <= component["DropoutRate"] < 1:
        yield f"has a rate of {component['DropoutRate']:g}", "Give at least 0 and less than 1."


def _outputs(component: Component, expected: int, reason: str) -> _Problems:
    if component.outputs != expected:
        yield f"has {component.outputs} outputs, but {reason} {expected}", f"Set <OutputDim> to {expected}."


def _divides(whole: int, part: int, message: str) -> _Problems:
    if whole < 0 or whole % part:
        yield message, "Correct the sizes so that nothing is left over."


def _kind_problems(component: Component) -> _Problems:
    numbers, inputs, outputs = component.numbers, component.inputs, component.outputs
    match component.kind:
        case "Splice" | "Copy" | "BlockSoftmax" | "FramePoolingComponent" if not numbers:
            yield "has an empty list", "Give its offsets, columns or block sizes."
        case "Splice":
            yield from _outputs(component, inputs * len(numbers), f"{len(numbers)} frames of {inputs} make")
            yield from _context(max(map(abs, numbers)))
        case "Copy":
            yield from _outputs(component, len(numbers), "the number of its columns is")
            if wrong := [number for number in numbers if not 1 <= number <= inputs]:
                yield f"picks column {wrong[0]}", f"Columns count from 1 to {inputs}."
        case "BlockSoftmax" if min(numbers) < 1 or len(numbers) > MAX_COMPONENTS:
            yield "has an empty block, or too many", f"Give up to {MAX_COMPONENTS:,} sizes above 0."
        case "BlockSoftmax":
            yield from _outputs(component, sum(numbers), "its blocks add up to")
        case "BlstmProjected":
            yield from _divides(outputs, 2, f"has {outputs} outputs, which its two directions cannot share")
        case kind if kind in FSMN_KINDS:
            yield from _context(max(component[f"{side}Order"] * component[f"{side}Stride"] for side in "LR"))
        case "ConvolutionalComponent":
            yield from _convolution_problems(component)
        case "MaxPoolingComponent" | "AveragePoolingComponent":
            yield from _pooling_problems(component)
        case "FramePoolingComponent":
            yield from _frame_pooling_problems(component)
        case _ if component.kind in ("ParallelComponent", "MultiBasisComponent", "SentenceAveragingComponent"):
            yield from _nesting_problems(component)


def _whole_inputs(component: Component, option: str) -> _Problems:
    inputs, size = component.inputs, component[option]
    return _divides(inputs, size, f"has {inputs} inputs, which is no multiple of <{option}> {size}")


def _context(frames: int) -> _Problems:
    if frames > MAX_CONTEXT:
        yield f"looks {frames:,} frames away", f"The limit is {MAX_CONTEXT:,}."


def _gathered(values: int) -> _Problems:
    if values > _MAX_GATHERED:
        yield f"has windows with {values:,} values in all", f"The limit is {_MAX_GATHERED:,}."


def _convolution_problems(component: Component) -> _Problems:
    size, step, length = component["PatchDim"], component["PatchStep"], component["PatchStride"]
    problems = [
        *_whole_inputs(component, "PatchStride"),
        *_divides(length - size, step, f"has patches of {size} in steps of {step}, which do not fill {length}"),
    ]
    outputs = component.outputs
    yield from problems or (
        *_divides(outputs, component.patches, f"has {outputs} outputs, no multiple of its {component.patches} patches"),
        *_gathered(component.patches * size * component.inputs // length),
    )


def _pooling_problems(component: Component) -> _Problems:
    size, step, width = component["PoolSize"], component["PoolStep"], component["PoolStride"]
    places = component.inputs // width
    problems = [
        *_whole_inputs(component, "PoolStride"),
        *_divides(places - size, step, f"has pools of {size} in steps of {step}, which do not fill {places} positions"),
    ]
    expected = (1 + (places - size) // step) * width
    yield from problems or (*_outputs(component, expected, "its pools give"), *_gathered(expected * size))


def _frame_pooling_problems(component: Component) -> _Problems:
    width, sizes = component["FeatureDim"], component.options["pools"]
    yield from _whole_inputs(component, "FeatureDim")
    yield from _outputs(component, width * len(sizes), "its pools give")
    frames = component.inputs // width
    if not all(0 <= first < first + size <= frames for first, size in zip(component.numbers, sizes, strict=True)):
        yield f"has a pool that is empty or reaches outside its {frames} frames", "Correct the offsets and sizes."


def _nesting_problems(component: Component) -> _Problems:
    if not component.nested or not all(network.components for network in component.nested):
        yield "has no nested network, or an empty one", "Name the files of its networks."
        return
    first, *others = component.nested
    if component.kind == "ParallelComponent":
        inputs, outputs = sum(part.inputs for part in component.nested), sum(part.outputs for part in component.nested)
    elif component.kind == "SentenceAveragingComponent":
        inputs, outputs = first.inputs, first.inputs + first.outputs
    elif len(others) != first.outputs or len({(part.inputs, part.outputs) for part in others}) != 1:
        yield f"has a selector with {first.outputs} outputs", "Give as many bases, all of the same sizes."
        return
    else:
        inputs, outputs = first.inputs + others[0].inputs, others[0].outputs
    if component.inputs != inputs:
        yield f"has {component.inputs} inputs, but its networks take {inputs}", f"Set <InputDim> to {inputs}."
    yield from _outputs(component, outputs, "its networks give")


def _tensor_problems(component: Component) -> _Problems:
    for name, expected in component.shapes.items():
        if name in component.tensors and (found := component.tensors[name].shape) != expected:
            has, wants = (" x ".join(map(str, shape)) for shape in (found, expected))
            advice = "Check the sizes: a model gives the outputs first, and then the inputs."
            yield f"has a {name.replace('_', ' ')} of {has}, but its sizes call for {wants}", advice

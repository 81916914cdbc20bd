"""`export` for an acoustic model: one ONNX file from features to log-likelihoods."""

from dataclasses import asdict
from pathlib import Path

import numpy as np
import onnx
from onnx import helper, numpy_helper

from netwright.diagnostics.findings import Finding, Pathish, failure
from netwright.engines.onnx.emission import exported
from netwright.formats.fsmn.stacking import Stacking
from netwright.graph.rewrites import at_fixed_sizes
from netwright.speech.model_files import ModelFiles, log_priors
from netwright.speech.scoring import Scorer

_PREPROCESSING = (
    "Give features after the CMVN and deltas that the other keys state. The feature transform is in the file, and the "
    "log priors are already subtracted."
)


def export_model(
    model: Pathish, chunked: bool = False, size: tuple[int, int] | None = None
) -> tuple[list[bytes], list[Finding]]:
    """With `chunked`, the caches of `Streamed` are inputs and outputs too. `size` is the frames and their width."""
    files = ModelFiles.read(Path(model))
    scorer, preparation = Scorer.of(files, "cpu", 1), files.preparation
    graph, weights, names = scorer.graph, scorer.lowered.weights, ["log_likelihoods"]
    facts: dict[str, object] = {
        "toolkit": "kaldi",
        "preprocessing": _PREPROCESSING,
        "removes_means": preparation.means,
        "divides_by_deviations": preparation.variances,
        "delta_order": preparation.delta_order,
        "delta_window": preparation.delta_window,
        "log_priors": None if files.counts is None else log_priors(files.counts).tolist(),
    }
    stacking = scorer.stacking
    if files.stacking:
        facts |= {
            "toolkit": ("wekws" if files.foreign.settings.is_wekws else "funasr") if files.foreign else "kaldi",
            "fbank": files.fbank and dict(files.fbank.values),
            "stacking": asdict(stacking) if chunked else None,
            "step_seconds": files.step_seconds,
            "tokens": files.tokens and files.tokens.names,
            "silence_outputs": files.rules and files.rules.sil_pdf_ids,
        }
    if chunked:
        graph, weights, facts["delay"] = scorer.streamed.graph, scorer.streamed.weights, scorer.streamed.delay
        names += [f"next_{name}" for name in list(graph.inputs)[2:]]
    if size:
        features, *_ = graph.inputs
        if chunked:
            raise failure(model, None, "cannot be exported in chunks of a fixed size", "Give --chunked or --size.")
        if size[1] != scorer.width:
            advice = f"Give --size {size[0]}x{scorer.width}: the frames, then their width."
            raise failure(model, None, f"takes {scorer.width} features in a frame, not {size[1]}", advice)
        if not (steps := stacking.stacks_in(size[0])):
            raise failure(model, None, f"gives no output for {size[0]} frames", f"Give over {stacking.right}.")
        graph = at_fixed_sizes(graph, {features: (1, steps, scorer.network.inputs)})
    content = exported(graph, weights, names, facts)
    if stacking != Stacking() and not chunked:
        content = _with_stacking(content, stacking, scorer.width, size[0] if size else None)
    return [content], list(files.remarks)


def _with_stacking(content: bytes, stacking: Stacking, width: int, frames: int | None) -> bytes:
    """The graph has no primitive that skips frames, so ONNX's own operators are put in front of it."""
    model = onnx.load_model_from_string(content)
    graph, features = model.graph, model.graph.input[0].name

    def constant(name: str, *values: int) -> str:
        graph.initializer.append(numpy_helper.from_array(np.array(values, np.int64), f"stacking_{name}"))
        return f"stacking_{name}"

    pads = constant("pads", 0, stacking.left, 0, 0, stacking.right * stacking.pads_end, 0)
    nodes = [helper.make_node("Pad", [features, pads], ["stacking_padded"], mode="edge")]
    axis, step = constant("axis", 1), constant("step", stacking.skip)
    for place in range(stacking.size):
        end = place + 1 - stacking.size or np.iinfo(np.int32).max
        inputs = ["stacking_padded", constant(f"start{place}", place), constant(f"end{place}", end), axis, step]
        nodes.append(helper.make_node("Slice", inputs, [f"stacking_frame{place}"]))
    nodes.append(helper.make_node("Concat", [node.output[0] for node in nodes[1:]], ["stacking_stacks"], axis=2))
    for node in graph.node:
        node.input[:] = ["stacking_stacks" if name == features else name for name in node.input]
    for place, node in enumerate(nodes):
        graph.node.insert(place, node)
    _, length, size = graph.input[0].type.tensor_type.shape.dim
    size.dim_value = width
    if frames:
        length.dim_value = frames
    else:
        graph.output[0].type.tensor_type.shape.dim[1].dim_param = "steps"
    return model.SerializeToString()

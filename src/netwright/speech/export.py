"""`export` for an nnet1 model: one ONNX file from features to log-likelihoods."""

from pathlib import Path

from netwright.diagnostics.findings import Finding, Pathish, failure
from netwright.engines.onnx.emission import exported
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
    scorer, preparation = Scorer(files.likelihoods, files.transform, "cpu", 1), files.preparation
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
    if chunked:
        graph, weights, facts["delay"] = scorer.streamed.graph, scorer.streamed.weights, scorer.streamed.delay
        names += [f"next_{name}" for name in list(graph.inputs)[2:]]
    if size:
        (features, shape), *_ = graph.inputs.items()
        if chunked:
            raise failure(model, None, "cannot be exported in chunks of a fixed size", "Give --chunked or --size.")
        if size[1] != shape[2]:
            advice = f"Give --size {size[0]}x{shape[2]}: the frames, then their width."
            raise failure(model, None, f"takes {shape[2]} features in a frame, not {size[1]}", advice)
        graph = at_fixed_sizes(graph, {features: (1, *size)})
    return [exported(graph, weights, names, facts)], []

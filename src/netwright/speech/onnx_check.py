"""Whether an ONNX file computes what netwright took it for.

Only its tensors are read, and its graph is taken to be FunASR's. A variant of that graph would otherwise give wrong
results in silence.
"""

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
import onnxruntime

from netwright.diagnostics.findings import failure
from netwright.engines.onnx.session import Session
from netwright.formats.kaldi.lowering import lower

if TYPE_CHECKING:
    from netwright.formats.fsmn.model import FsmnModel

_FRAMES, _TOLERANCE = 50, 1e-3
_LONGEST_CACHE = 10_000
_FATAL_ONLY = 4


def require_same_results(model: "FsmnModel") -> None:
    assert model.onnx
    lowered = lower(model.network)
    frames = np.random.default_rng(0).standard_normal((1, _FRAMES, model.network.inputs), np.float32)
    (ours,) = Session(replace(lowered.graph, ragged=()), lowered.weights)([frames], {})
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, _FATAL_ONLY
    advice = f"Check lstride and rstride in {model.settings.path}, or give the model.pt that it was made from."
    try:
        session = onnxruntime.InferenceSession(model.onnx.content, options, providers=["CPUExecutionProvider"])
        features, *caches = session.get_inputs()
        feed = {cache.name: np.zeros([_fixed(size) for size in cache.shape], np.float32) for cache in caches}
        theirs = session.run(None, {features.name: frames, **feed})[0]
    except Exception as problem:  # its errors have no base class of their own
        raise failure(model.layout.path, None, f"cannot be run: {str(problem)[:300]}", advice) from None
    if theirs.shape != ours.shape or not np.allclose(theirs, ours, rtol=0, atol=_TOLERANCE):
        raise failure(model.layout.path, None, "does not compute what FunASR's FSMN does with these settings", advice)


def _fixed(size: int | str | None) -> int:
    return min(size, _LONGEST_CACHE) if isinstance(size, int) else 1

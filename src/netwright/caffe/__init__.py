"""pycaffe's interface: after `from netwright import caffe`, a script for Caffe runs on netwright."""

from netwright.caffe import _caffe, coord_map, draw, io, proto
from netwright.caffe._caffe import (
    Layer,
    Timer,
    has_nccl,
    init_log,
    layer_type_list,
    log,
    set_device,
    set_mode_cpu,
    set_mode_gpu,
    set_random_seed,
    solver_count,
    solver_rank,
)
from netwright.caffe.classifier import Classifier
from netwright.caffe.detector import Detector
from netwright.caffe.net import Net
from netwright.caffe.net_spec import NetSpec, layers, params, to_proto
from netwright.caffe.solver import (
    AdaDeltaSolver,
    AdaGradSolver,
    AdamSolver,
    NesterovSolver,
    RMSPropSolver,
    SGDSolver,
    get_solver,
)
from netwright.formats.caffe.layers.python import register_layer
from netwright.formats.caffe.schema import TEST, TRAIN

__version__ = "1.0.0"
__all__ = [
    "TEST", "TRAIN", "AdaDeltaSolver", "AdaGradSolver", "AdamSolver", "Classifier", "Detector", "Layer",
    "NesterovSolver", "Net", "NetSpec", "RMSPropSolver", "SGDSolver", "Timer", "_caffe", "coord_map", "draw",
    "get_solver", "has_nccl", "init_log", "io", "layer_type_list", "layers", "log", "params", "proto",
    "register_layer", "set_device", "set_mode_cpu", "set_mode_gpu", "set_random_seed", "solver_count", "solver_rank",
    "to_proto",
]  # fmt: skip

"""pycaffe's interface: after `from netwright import caffe`, a script for Caffe runs on netwright."""

from netwright.caffe import io, proto
from netwright.caffe.mode import set_device, set_mode_cpu, set_mode_gpu, set_random_seed
from netwright.caffe.net import Net
from netwright.caffe.solver import (
    AdaDeltaSolver,
    AdaGradSolver,
    AdamSolver,
    NesterovSolver,
    RMSPropSolver,
    SGDSolver,
    get_solver,
)
from netwright.formats.caffe.layer import layer_type_list
from netwright.formats.caffe.layers.python import PythonLayer as Layer
from netwright.formats.caffe.layers.python import register_layer
from netwright.formats.caffe.schema import TEST, TRAIN

__version__ = "1.0.0"
__all__ = [
    "TEST", "TRAIN", "AdaDeltaSolver", "AdaGradSolver", "AdamSolver", "Layer", "NesterovSolver", "Net",
    "RMSPropSolver", "SGDSolver", "get_solver", "io", "layer_type_list", "proto", "register_layer", "set_device",
    "set_mode_cpu", "set_mode_gpu", "set_random_seed",
]  # fmt: skip

"""Small nets as text: one for each way to use each layer, random ones, and data to train them on."""

import re
from dataclasses import dataclass, field
from pathlib import Path

import h5py
import numpy as np

IMAGE = (2, 4, 7, 6)
BLOCKS = {
    "Deconvolution": "convolution", "Im2col": "convolution", "NdConvolution": "convolution", "NdPooling": "pooling",
    "ConvolutionDepthwise": "convolution", "DepthwiseConvolution": "convolution", "LSTM": "recurrent",
    "RNN": "recurrent", "SoftmaxWithLoss": "loss", "SigmoidCrossEntropyLoss": "loss", "ReLU": "relu", "PReLU": "prelu",
    "ArgMax": "argmax", "Normalize": "norm", "ROIPooling": "roi_pooling", "HDF5Data": "hdf5_data",
    "HDF5Output": "hdf5_output",
}  # fmt: skip


def layer(kind, settings="", bottoms="x", tops="y", name=None, more=""):
    block = BLOCKS.get(kind) or re.sub(r"(?<=[a-z])(?=[A-Z])", "_", kind).lower()
    wiring = [f'bottom: "{each}"' for each in bottoms.split()] + [f'top: "{each}"' for each in tops.split()]
    own = f"{block}_param {{ {settings} }}" if settings else ""
    return (
        f'layer {{ name: "{name or (tops or bottoms).split()[0]}" type: "{kind}" {" ".join(wiring)} {own} {more} }}\n'
    )


def declared(**shapes):
    sizes = " ".join(f"shape {{ {' '.join(f'dim: {size}' for size in shape)} }}" for shape in shapes.values())
    return layer("Input", sizes, "", " ".join(shapes), "input")


def labels(shape, classes, *others):
    return lambda random: random.choice([*range(classes), *others], shape)


def positive(shape):
    return lambda random: random.uniform(0.1, 1, shape)


@dataclass
class Case:
    """An input is a shape, which stands for normal noise, or a function of a generator."""

    layers: str
    inputs: dict = field(default_factory=lambda: {"x": IMAGE})
    phase: int = 1
    backward: bool = True
    forced: bool = True

    def arrays(self, seed=0):
        random = np.random.default_rng(seed)
        made = {name: own(random) if callable(own) else random.normal(size=own) for name, own in self.inputs.items()}
        return {name: np.asarray(values, np.float32) for name, values in made.items()}

    def write(self, folder):
        folder.mkdir(parents=True, exist_ok=True)
        arrays = self.arrays()
        inputs = declared(**{name: values.shape for name, values in arrays.items()})
        (folder / "net.prototxt").write_text(f"force_backward: {str(self.forced).lower()}\n{inputs}{self.layers}")
        np.savez(folder / "inputs.npz", phase=self.phase, backward=self.backward, **arrays)
        return folder / "net.prototxt"


def one(kind, settings="", tops="y", more="", phase=1, backward=True, **inputs):
    inputs = inputs or {"x": IMAGE}
    return Case(layer(kind, settings, " ".join(inputs), tops, more=more), inputs, phase, backward)


def unforced(kind, settings="", more="", **inputs):
    """For a layer that cannot give all its bottoms a gradient: between a learnt shift and a loss."""
    first, *others = inputs
    text = layer("Bias", "axis: 0 num_axes: -1", first, "shifted") if kind != "Embed" else ""
    text += layer(kind, settings, " ".join(["shifted" if text else first, *others]), more=more)
    if "Loss" not in kind:
        text += layer("Reduction", "operation: SUMSQ", "y", "loss", more="loss_weight: 1")
    return Case(text, inputs, forced=False)


_VOLUME, _STEPS, _FLAGS = (2, 2, 5, 4, 6), (4, 3, 5), labels((4, 3), 2, 1)
_MASK, _PARTLY = labels((2, 1, 7, 6), 4), labels((2, 1, 7, 6), 4, 255)
_STOCK = [
    *(one(kind) for kind in ("AbsVal", "BNLL", "ELU", "Exp", "ReLU", "Sigmoid", "TanH", "Softmax", "Dropout", "PReLU")),
    one("BNLL", x=lambda random: random.normal(size=IMAGE) * 40),
    one("ELU", "alpha: 0.3"),
    one("Exp", "base: 2 scale: 0.5 shift: -1"),
    one("Log", x=positive(IMAGE)),
    one("Log", "base: 10 scale: 2 shift: 1", x=positive(IMAGE)),
    one("Power", "power: 2 scale: -0.5 shift: 1"),
    one("Power", "power: 0.37 scale: 2 shift: 0.1", x=positive(IMAGE)),
    one("Power", "scale: 3 shift: 1"),
    one("Power", "power: 0"),
    one("Power", "power: 2 scale: 0 shift: 3"),
    one("ReLU", "negative_slope: 0.1"),
    one("PReLU", "channel_shared: true"),
    one("PReLU", x=(3, 5)),
    one("Threshold", "threshold: 0.2", backward=False),
    one("Softmax", "axis: -1"),
    one("Softmax", "axis: 0"),
    one("Convolution", "num_output: 3 kernel_size: 3"),
    one("Convolution", "num_output: 6 kernel_size: 3 stride: 2 pad: 1 group: 2 bias_term: false"),
    one("Convolution", "num_output: 4 kernel_h: 1 kernel_w: 4 pad_h: 2 pad_w: 1 stride_h: 3 stride_w: 1 group: 4"),
    one("Convolution", "num_output: 2 kernel_size: 3 kernel_size: 2 dilation: 2 dilation: 3 pad: 1"),
    one("Convolution", "num_output: 3 kernel_size: 2 axis: 2"),
    one("Convolution", "num_output: 3 kernel_size: 3 stride: 2 pad: 1", x=_VOLUME),
    one("Convolution", "num_output: 3 kernel_size: [1, 2, 3] dilation: [1, 2, 1]", x=_VOLUME),
    one("Convolution", "num_output: 3 kernel_size: 3", x=(2, 3, 9)),
    one("Convolution", "num_output: 3 kernel_size: 3", tops="y z", x=IMAGE, other=IMAGE),
    one("Deconvolution", "num_output: 3 kernel_size: 4 stride: 2 pad: 1"),
    one("Deconvolution", "num_output: 6 kernel_size: 3 stride: 3 group: 2 dilation: 2 bias_term: false"),
    one("Deconvolution", "num_output: 4 kernel_size: 4 stride: 2 pad: 1 group: 4"),
    one("Deconvolution", "num_output: 4 kernel_size: 3 stride: 2 pad: 1 group: 4"),
    one("Deconvolution", "num_output: 3 kernel_size: 2 stride: 2", x=_VOLUME),
    one("Im2col", "kernel_size: 3 stride: 2 pad: 1"),
    one("Im2col", "kernel_size: 2 dilation: 2", x=_VOLUME),
    *(
        one("Pooling", f"pool: {method} {window}")
        for method in ("MAX", "AVE")
        for window in (
            "kernel_size: 2 stride: 2",
            "kernel_size: 3 stride: 2",
            "kernel_size: 3 stride: 2 pad: 1",
            "kernel_size: 2 stride: 2 pad: 1",
            "kernel_size: 3 stride: 3 pad: 2",
            "kernel_size: 7 stride: 2",
            "kernel_h: 2 kernel_w: 4 stride_h: 1 stride_w: 3 pad_h: 0 pad_w: 2",
            "global_pooling: true",
        )
    ),
    one("Pooling", "kernel_size: 3 stride: 2 pad: 1", tops="y mask"),
    one("SPP", "pyramid_height: 1"),
    one("SPP", "pyramid_height: 3", x=(2, 3, 9, 8)),
    one("SPP", "pyramid_height: 2 pool: AVE"),
    one("InnerProduct", "num_output: 5"),
    one("InnerProduct", "num_output: 5 axis: 2 transpose: true bias_term: false"),
    one("InnerProduct", "num_output: 5 axis: 0"),
    unforced("Embed", "input_dim: 5 num_output: 3", x=labels((2, 3), 5)),
    Case(layer("Parameter", "shape { dim: 2 dim: 4 dim: 7 dim: 6 }", "", "p") + layer("Eltwise", "", "x p")),
    one("BatchNorm"),
    one("BatchNorm", phase=0),
    one("BatchNorm", "moving_average_fraction: 0.5 eps: 0.1", phase=0, x=(5, 3)),
    one("BatchNorm", "use_global_stats: true", phase=0, x=_VOLUME),
    one("BatchNorm", "use_global_stats: false", x=(6, 1)),
    one("LRN", "local_size: 3 alpha: 0.7 beta: 0.6 k: 2"),
    one("LRN"),
    one("LRN", "local_size: 3 alpha: 0.7 k: 2 norm_region: WITHIN_CHANNEL"),
    one("MVN"),
    one("MVN", "across_channels: true"),
    one("MVN", "normalize_variance: false"),
    one("MVN", "eps: 0.5"),
    one("Scale"),
    one("Scale", "bias_term: true axis: 2 num_axes: -1"),
    one("Scale", "bias_term: true num_axes: 0"),
    one("Scale", "axis: 0", x=IMAGE, factor=(2, 4)),
    one("Scale", "bias_term: true", x=IMAGE, factor=(4, 7)),
    one("Bias"),
    one("Bias", "axis: -2", x=IMAGE, shift=(7, 6)),
    one("Bias", x=IMAGE, shift=()),
    *(one("Eltwise", own, a=IMAGE, b=IMAGE, c=IMAGE) for own in ("", "coeff: [1, -2, 0.5]", "operation: PROD")),
    one("Eltwise", "operation: MAX", **dict.fromkeys("abc", labels(IMAGE, 3))),
    *(
        one("Reduction", f"operation: {operation} axis: {axis} coeff: -1.5")
        for operation in ("SUM", "ASUM", "SUMSQ", "MEAN")
        for axis in (0, 2)
    ),
    one("Concat", a=IMAGE, b=(2, 1, 7, 6)),
    one("Concat", "axis: -1", a=IMAGE, b=(2, 4, 7, 1)),
    one("Concat", "concat_dim: 0", a=IMAGE, b=IMAGE),
    one("Slice", tops="y z"),
    one("Slice", "axis: 2 slice_point: [1, 5]", tops="y z w"),
    one("Split", tops="y z"),
    Case(layer("Slice", "", "x", "y z") + layer("Silence", "", "z", "", "quiet")),
    one("Tile", "axis: 2 tiles: 3"),
    one("Flatten"),
    one("Flatten", "axis: 0 end_axis: -2"),
    one("Reshape", "shape { dim: [0, -1, 2] }"),
    one("Reshape", "shape { dim: [2, 2] } axis: 1 num_axes: 1"),
    one("Reshape", "shape { dim: 1 } axis: -1 num_axes: 0"),
    one("Crop", "offset: [2, 1]", x=IMAGE, like=(1, 1, 4, 5)),
    one("Crop", "axis: 1 offset: 1", x=_VOLUME, like=(2, 1, 3, 3, 3)),
    unforced("BatchReindex", x=IMAGE, rows=labels((5,), 2)),
    unforced("Filter", x=(4, 3, 2, 2), flags=lambda random: [1, 0, 0, 2]),
    one("ArgMax", backward=False),
    one("ArgMax", "top_k: 3 out_max_val: true", backward=False),
    one("ArgMax", "top_k: 2 axis: 1", backward=False, x=labels(IMAGE, 3)),
    one("ArgMax", "axis: -1 out_max_val: true", backward=False),
    one("Accuracy", backward=False, x=labels(IMAGE, 2), label=_MASK),
    one("Accuracy", "top_k: 2 ignore_label: 255", tops="y classes", backward=False, x=IMAGE, label=_PARTLY),
    one("Accuracy", "axis: -1", backward=False, x=IMAGE, label=labels((2, 4, 7), 6)),
    *(
        one("SoftmaxWithLoss", f"ignore_label: 255 {own}", x=IMAGE, label=_PARTLY)
        for own in ("", "normalize: false", *(f"normalization: {way}" for way in ("FULL", "BATCH_SIZE", "NONE")))
    ),
    one("SoftmaxWithLoss", more="loss_weight: 0.3", x=(5, 3), label=labels((5,), 3)),
    one("SoftmaxWithLoss", more="softmax_param { axis: 2 }", x=IMAGE, label=labels((2, 4, 6), 7)),
    one("SoftmaxWithLoss", x=lambda random: random.normal(size=IMAGE) * 100, label=_MASK),
    one("SoftmaxWithLoss", "ignore_label: 0", x=IMAGE, label=labels((2, 7, 6), 1)),
    one("EuclideanLoss", x=IMAGE, target=IMAGE),
    one("EuclideanLoss", more="loss_weight: -2", x=(3, 1), target=(3,)),
    one("SigmoidCrossEntropyLoss", x=IMAGE, target=positive(IMAGE)),
    one("SigmoidCrossEntropyLoss", "ignore_label: -1 normalization: VALID", x=IMAGE, target=labels(IMAGE, 2, -1)),
    one("SigmoidCrossEntropyLoss", "normalization: FULL", x=IMAGE, target=positive(IMAGE)),
    one("HingeLoss", x=(5, 4), label=labels((5,), 4)),
    one("HingeLoss", "norm: L2", x=(5, 4, 1, 1), label=labels((5,), 4)),
    one("MultinomialLogisticLoss", x=positive((5, 4)), label=labels((5,), 4)),
    unforced("InfogainLoss", x=IMAGE, label=_MASK, matrix=positive((4, 4))),
    unforced("InfogainLoss", more="loss_param { ignore_label: 255 }", x=IMAGE, label=_PARTLY, matrix=positive((4, 4))),
    one("ContrastiveLoss", "margin: 3", a=(6, 4), b=(6, 4), similar=labels((6,), 2)),
    one("ContrastiveLoss", "margin: 7 legacy_version: true", a=(6, 4), b=(6, 4), similar=labels((6,), 2)),
    *(one(kind, "num_output: 4", x=_STEPS, flags=_FLAGS) for kind in ("LSTM", "RNN")),
    *(one(kind, "num_output: 4", x=_STEPS, flags=_FLAGS, still=(3, 2)) for kind in ("LSTM", "RNN")),
    one("RNN", "num_output: 4 expose_hidden: true", "y h1", backward=False, x=_STEPS, flags=_FLAGS, h=(1, 3, 4)),
    one(
        "LSTM", "num_output: 4 expose_hidden: true", "y h1 c1", backward=False,
        x=_STEPS, flags=_FLAGS, h=(1, 3, 4), c=(1, 3, 4),
    ),
    one("LSTMUnit", tops="c1 h1", c=(1, 3, 2), gates=(1, 3, 8), flags=labels((1, 3), 2)),
    # Shared blobs, layers in place, a blob with several readers, and losses on tops that are read further.
    Case(
        layer("InnerProduct", "num_output: 3", "x", "a", more='param { name: "w" } param { name: "b" }')
        + layer("TanH", "", "a", "a", "squash")
        + layer(
            "InnerProduct", "num_output: 3", "a", "b", more='param { name: "w" } param { name: "b" } loss_weight: 2'
        )
        + layer("Eltwise", "operation: PROD", "a b"),
        {"x": (4, 3)},
    ),
    Case(
        layer("Convolution", "num_output: 4 kernel_size: 1", "x", "a")
        + layer("BatchNorm", "", "a", "a", "norm")
        + layer("Scale", "bias_term: true", "a", "a", "scale")
        + layer("PReLU", "", "a", "a", "slope")
        + layer("Eltwise", "", "a x"),
        phase=0,
    ),
]  # fmt: skip
_FORKS = [
    one("PReLU", x=_VOLUME),
    one("BatchNorm", "use_global_stats: false", x=(6,)),
    one("SoftmaxWithLoss", tops="y p", x=IMAGE, label=_MASK),
    one("Clip", "min: -0.5 max: 0.7"),
    one("Swish", "beta: 1.5"),
    one("ReLU6", x=lambda random: random.normal(size=IMAGE) * 5),
    one("Pooling", "kernel_size: 2 stride: 2 round_mode: FLOOR"),
    one("Pooling", "kernel_size: 3 stride: 2 pad: 1", x=_VOLUME),
    one("Pooling", "pool: AVE kernel_size: [2, 1, 3] stride: 2", x=(2, 2, 5, 3, 6)),
    one("Pooling", "pool: STOCHASTIC kernel_size: 2 stride: 2", x=positive(IMAGE)),
    one("NdPooling", "kernel_shape { dim: [2, 2, 2] } stride_shape { dim: [1, 2, 2] }", x=_VOLUME),
    one("NdConvolution", "num_output: 2 kernel_shape { dim: [3, 1, 3] } pad_shape { dim: [1, 0, 1] }", x=_VOLUME),
    one("ConvolutionDepthwise", "num_output: 4 kernel_size: 3"),
    one("DepthwiseConvolution", "num_output: 8 kernel_size: 3"),
    one("Permute", "order: [0, 2]"),
    one("Normalize"),
    one("Normalize", "across_spatial: false channel_shared: false"),
    one("PriorBox", "min_size: 4 max_size: 9 aspect_ratio: 2 clip: true", x=IMAGE, image=(2, 3, 28, 30)),
    one("Interp", "zoom_factor: 3"),
    one("Interp", "shrink_factor: 2"),
    one("Interp", "height: 5 width: 11"),
    one("Interp", x=IMAGE, like=(2, 1, 9, 4)),
    one("Upsample", "scale: 3"),
    Case(
        layer("Pooling", "kernel_size: 2 stride: 2", "x", "p mask")
        + layer("Upsample", "scale: 2 pad_out_h: true", "p mask")
    ),
    one("BN"),
    one("BN", "bn_mode: INFERENCE"),
    one("BN", "frozen: true"),
    one("ShuffleChannel", "group: 2", x=(2, 6, 3, 3)),
    one("Axpy", factor=(2, 4, 1, 1), x=IMAGE, z=IMAGE),
    one("ROIPooling", "pooled_h: 2 pooled_w: 3 spatial_scale: 0.5", x=IMAGE, boxes=lambda random: [[1, 0, 2, 10, 12]]),
    one("SoftmaxWithLoss", "ignore_label: 255", x=IMAGE, label=_PARTLY, weight=positive((2, 1, 7, 6))),
]


def _named(cases):
    return {f"{case.layers.split(chr(34))[3]}-{index}": case for index, case in enumerate(cases)}


def random_net(seed):
    """A chain with branches that are cropped and joined, on odd sizes."""
    random = np.random.default_rng(seed)

    def pick(*options):
        return options[random.integers(len(options))]

    shape = (pick(1, 2, 3), pick(1, 2, 4), *random.integers(9, 24, 2).tolist())
    text, top, channels, least = "", "x", shape[1], min(shape[2:])
    for index in range(random.integers(3, 8)):
        new, kind = f"b{index}", pick("convolve", "convolve", "pool", "up", "branch", "plain", "norm")
        size, stride = pick(1, 2, 3), pick(1, 2, 3)
        if kind == "convolve" and least >= 5:
            group = pick(1, channels)
            channels, least = group * pick(1, 2, 3), (least - 2 * size + 1) // stride + 1
            own = f"kernel_size: {size} stride: {stride} pad: {pick(0, 1, 2)} dilation: {pick(1, 2)} group: {group}"
            text += layer("Convolution", f"num_output: {channels} {own}", top, new)
        elif kind == "pool" and least >= 4:
            least = (least - size - 1) // min(stride, size + 1) + 1
            own = f"kernel_size: {size + 1} stride: {min(stride, size + 1)} pad: {pick(0, size)}"
            text += layer("Pooling", f"pool: {pick('MAX', 'AVE')} {own}", top, new)
        elif kind == "up" and least < 12:
            channels = pick(1, 3)
            text += layer("Deconvolution", f"num_output: {channels} kernel_size: {size + 1} stride: 2", top, new)
        elif kind == "branch":
            text += layer("Convolution", f"num_output: {channels} kernel_size: 1 pad: 2", top, f"{new}w")
            text += layer("Crop", f"offset: {size}", f"{new}w {top}", f"{new}c")
            text += layer(join := pick("Eltwise", "Concat"), "", f"{new}c {top}", new)
            channels *= 1 + (join == "Concat")
        elif kind == "norm":
            text += layer(pick("LRN", "Softmax", "Bias", "Scale"), "", top, new)
        else:
            text += layer(pick("ELU", "TanH", "PReLU", "BNLL", "Sigmoid"), "", top, new)
        top = new
    return Case(text + layer("InnerProduct", "num_output: 3", top), {"x": shape}, phase=pick(0, 1))


STOCK_CASES, FORK_CASES = _named(_STOCK), _named(_FORKS)


def write_hdf5(folder, name, samples, is_local=False):
    """One file for each dict of datasets, and their list."""
    paths = [Path(folder) / f"{name}{index}.h5" for index in range(len(samples))]
    for path, datasets in zip(paths, samples, strict=True):
        with h5py.File(path, "w") as file:
            file.update(datasets)
    (Path(folder) / f"{name}.txt").write_text("".join(f"{path.name if is_local else path}\n" for path in paths))
    return Path(folder) / f"{name}.txt"


def from_hdf5(listing, tops="data label", batch=1, phase=None, more=""):
    rule = f"include {{ phase: {phase} }}" if phase else ""
    return layer("HDF5Data", f'source: "{listing}" batch_size: {batch} {more}', "", tops, "source", rule)


def convolution(bottom, top, outputs, settings="kernel_size: 3 pad: 1", kind="Convolution", more=""):
    return layer(kind, f'num_output: {outputs} {settings} weight_filler {{ type: "msra" }}', bottom, top, more=more)


def blob_sample(random, *sizes, rows=1):
    """A bright ball in noise, its mask, and weights that make both classes count the same."""
    grid = np.stack(np.meshgrid(*(np.linspace(-1, 1, size) for size in sizes), indexing="ij"), -1)
    masks = np.stack([np.linalg.norm(grid - random.uniform(-0.3, 0.3, len(sizes)), axis=-1) < 0.6 for _ in range(rows)])
    label = masks[:, None].astype(np.float32)
    weight = np.where(label, 0.5 / label.mean(), 0.5 / (1 - label.mean())).astype(np.float32)
    return {"data": label + random.normal(-0.5, 0.5, label.shape).astype(np.float32), "label": label, "weight": weight}


SEGMENTER = (
    convolution("data", "conv", 4)
    + layer("ReLU", "", "conv", "conv", "relu")
    + convolution("conv", "score", 2)
    + layer("SoftmaxWithLoss", "ignore_label: 255", "score label", "loss")
    + layer("Accuracy", "ignore_label: 255", "score label", "accuracy", more="include { phase: TEST }")
)
SOLVER = 'net: "net.prototxt" base_lr: 0.05 momentum: 0.9 lr_policy: "fixed" random_seed: 1 snapshot_prefix: "out"\n'


def write_job(folder, layers=SEGMENTER, solver="max_iter: 40 test_iter: 3 test_interval: 20 display: 10", **options):
    """A solver, a net and images of different sizes. Run it from `folder`."""
    random, sizes = np.random.default_rng(0), options.pop("sizes", [(8, 9), (11, 7), (10, 10)])
    text = ""
    for phase in ("TRAIN", "TEST"):
        listing = write_hdf5(folder, phase.lower(), [blob_sample(random, *own, rows=2) for own in sizes], True)
        text += from_hdf5(listing.name, phase=phase, **options)
    (folder / "net.prototxt").write_text(f'name: "toy"\n{text}{layers}')
    (folder / "solver.prototxt").write_text(f"{SOLVER}{solver}\n")
    return folder / "solver.prototxt"


def v_net():
    """Two levels: convolutions with residuals and PReLU, down by a stride, up by deconvolution, and a weighted loss."""
    return (
        convolution("data", "in", 4)
        + layer("PReLU", "", "in", "in", "in_slope")
        + layer("Split", "", "in", "in_down in_across")
        + convolution("in_down", "down", 8, "kernel_size: 2 stride: 2 pad: 1")
        + layer("PReLU", "", "down", "down", "down_slope")
        + convolution("down", "deep", 8)
        + layer("Eltwise", "", "deep down", "residual")
        + layer("PReLU", "", "residual", "residual", "residual_slope")
        + convolution("residual", "up", 4, "kernel_size: 2 stride: 2", "Deconvolution")
        + layer("Crop", "offset: 1", "up in_across", "cropped")
        + layer("Concat", "", "cropped in_across", "joined")
        + convolution("joined", "score", 2, "kernel_size: 1")
        + layer("SoftmaxWithLoss", "", "score label weight", "loss")
        + layer("Accuracy", "", "score label", "accuracy by_class", more="include { phase: TEST }")
    )

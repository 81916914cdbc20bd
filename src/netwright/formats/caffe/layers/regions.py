"""The layers of Faster R-CNN and R-FCN. A region is its image's index, then x1, y1, x2, y2 in pixels, inclusive."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from netwright.formats.caffe.layer import MANY, Layer, layer_type
from netwright.formats.caffe.schema import MESSAGES, Message
from netwright.graph import axes, ops
from netwright.graph.detection import WithoutGradient, survivors
from netwright.graph.hosting import Host
from netwright.graph.model import Array
from netwright.graph.windows import RegionPool

PROPOSAL_IN_PYTHON = ("rpn.proposal_layer", "ProposalLayer")
_RATIOS, _SCALES = (0.5, 1, 2), (8, 16, 32)
_IN_TRAINING = {"pre_nms_topn": 12000, "post_nms_topn": 2000}
_PARAM_STR_ENTRY = re.compile(
    r"""['"]?(?:feat_stride['"]?\s*:\s*(?P<stride>\d{1,6})"""
    r"""|(?P<name>scale|ratio)s['"]?\s*:\s*(?:!!python/tuple\s*)?\[(?P<numbers>(?:\s*+\d++(?:\.\d*+)?\s*+,?)++)\])"""
)
_MOST_BINS = 32  # along each axis
_SMALLEST_REGION = 0.1  # cells


@layer_type("ROIPooling", bottoms=2)
def _region_pooling(layer: Layer) -> str:
    regions, block = _regions(layer), "roi_pooling_param"
    bins = layer.positive(block, "pooled_h", MANY), layer.positive(block, "pooled_w", MANY)
    return layer.add(RegionPool(bins, layer.message.roi_pooling_param.spatial_scale), layer.bottoms[0], regions)


@layer_type("PSROIPooling", bottoms=2)
def _position_sensitive_pooling(layer: Layer) -> str:
    """Each bin is the mean over channels of its own: the product of those with a mask for each region."""
    x, regions, block = layer.bottoms[0], layer.apply("stop_gradient", _regions(layer)), "psroi_pooling_param"
    bins, outputs = layer.positive(block, "group_size", _MOST_BINS), layer.positive(block, "output_dim")
    if layer.shape(x)[1] != outputs * bins**2:
        message = f"needs {outputs * bins**2:,} channels, but has {layer.named(0)}"
        raise layer.failure(message, "The layer before it must give output_dim x group_size x group_size.", block)
    image, left, top, right, bottom = (
        layer.view(layer.add(ops.Slice(1, index, index + 1), regions), -1, 1, 1, 1) for index in range(5)
    )
    images = layer.view(layer.add(axes.Positions(0), x), 1, -1, 1, 1)
    in_image = layer.apply("where_less", layer.apply("abs", layer.apply("subtract", image, images)), 0.5, 1, 0)
    rows = [layer.apply("multiply", mask, in_image) for mask in _bin_masks(layer, 2, top, bottom, bins)]
    columns = _bin_masks(layer, 3, left, right, bins)
    planes = layer.view(layer.add(axes.Transpose((1, 0, 2, 3)), x), outputs, bins**2, -1)
    means = []
    for index in range(bins**2):
        mask = layer.flattened(layer.apply("multiply", rows[index // bins], columns[index % bins]), 1)
        plane = layer.flattened(layer.add(ops.Slice(1, index, index + 1), planes), 1)
        means.append(layer.view(layer.add(ops.Linear(), mask, plane), -1, outputs, 1))
    return layer.view(layer.add(ops.Concat(2), *means), -1, outputs, bins, bins)


def _bin_masks(layer: Layer, axis: int, first: str, last: str, bins: int) -> list[str]:
    """For each bin along the axis, each region's weights for the cells. They add up to 1, unless the bin is empty."""
    scale = layer.message.psroi_pooling_param.spatial_scale
    if not 0 < scale < math.inf:
        raise layer.failure(f"has a spatial_scale of {scale:g}", "Give one above 0.", "psroi_pooling_param")
    start = layer.affine(layer.apply("floor", layer.affine(first, 1, 0.5)), scale)
    end = layer.affine(layer.apply("floor", layer.affine(last, 1, 1.5)), scale)
    length = layer.add(ops.Clip(_SMALLEST_REGION, math.inf), layer.apply("subtract", end, start))
    step = layer.apply("divide", length, bins)
    edges = [layer.apply("add", layer.affine(step, number), start) for number in range(bins + 1)]
    cells = layer.add(axes.Positions(axis), layer.bottoms[0])
    cell_ends, masks = layer.affine(cells, 1, 1), []
    for number in range(bins):
        before_end = layer.apply("where_less", cells, edges[number + 1], 1, 0)
        inside = layer.apply("where_less", edges[number], cell_ends, before_end, 0)
        count = layer.add(ops.Clip(1.0, math.inf), layer.add(ops.Reduce("sum", axis), inside))
        masks.append(layer.apply("divide", inside, count))
    return masks


def _regions(layer: Layer) -> str:
    layer.require_rank(4)
    boxes = layer.bottoms[1]
    layer.require_fit([size for size in layer.shape(boxes)[1:] if size != 1] == [5], "Each box must have 5 values.")
    return layer.view(boxes, -1, 5)


@layer_type("Proposal", bottoms=3, tops=(1, 2))
def _proposal(layer: Layer) -> Sequence[str]:
    return _proposals(layer, layer.message.proposal_param)


def built_in_proposal(layer: Layer) -> Sequence[str] | None:
    """In place of py-faster-rcnn's layer in Python, with that project's defaults. None if it has other settings."""
    text = layer.message.python_param.param_str
    if _PARAM_STR_ENTRY.sub("", text).strip("{}, \t\r\n") or len(layer.bottoms) != 3 or layer.top_count not in (1, 2):
        return None
    settings = MESSAGES["ProposalParameter"](**(_IN_TRAINING if layer.is_training else {}))
    for entry in _PARAM_STR_ENTRY.finditer(text):
        if entry["stride"]:
            settings.feat_stride = int(entry["stride"])
        else:
            getattr(settings, entry["name"]).extend(map(float, entry["numbers"].replace(",", " ").split()))
    message = (
        f"runs as the built-in Proposal, which keeps {settings.post_nms_topn:,} regions whatever a config file says"
    )
    advice = 'For other settings, use type: "Proposal" with a proposal_param, or allow Python layers.'
    layer.notes.findings.append(layer.definition.finding("note", message, advice, "type"))
    return _proposals(layer, settings)


def _proposals(layer: Layer, settings: Message) -> Sequence[str]:
    """The bottoms are the scores, the shifts, and each image's height, width and scale. A second top has the scores."""
    ratios, scales = settings.ratio or _RATIOS, settings.scale or _SCALES
    if not all(0 < number < math.inf for number in (*ratios, *scales, settings.base_size, settings.feat_stride)):
        raise layer.failure("has sizes that it cannot use", "Give only numbers above 0.", "proposal_param")
    (images, _, *grid), count = layer.require_rank(4), len(ratios) * len(scales)
    for index, width in ((0, 2), (1, 4)):
        if layer.shape(layer.bottoms[index]) != (images, width * count, *grid):
            message = f"needs {width} channels for each of {count} anchors, but has {layer.named(index)}"
            raise layer.failure(message, "Check its scales and ratios, and the outputs of the layers before it.")
    rule = "The third must have each image's height, width and scale."
    per_image, spare = divmod(math.prod(layer.shape(layer.bottoms[2])), images)
    layer.require_fit(per_image >= 3 and not spare, rule, 2)
    sizes = []
    for ratio in ratios:
        side = round(settings.base_size / math.sqrt(ratio))
        sizes += [(side * scale, round(side * ratio) * scale) for scale in scales]
    routine = _Proposals(
        sizes=tuple(sizes),
        base_size=settings.base_size,
        stride=settings.feat_stride,
        least_size=settings.min_size,
        overlap=settings.nms_thresh,
        most_candidates=settings.pre_nms_topn or None,
        most=settings.post_nms_topn or None,
    )
    rows = images * (routine.most or 1)
    return layer.build.add_many(Host(routine, ((rows, 5), (rows, 1))), *layer.bottoms)[: layer.top_count]


@dataclass(frozen=True)
class _Proposals(WithoutGradient):
    """`sizes` are the width and height of each of a cell's anchors."""

    sizes: tuple[tuple[float, float], ...]
    base_size: int
    stride: int
    least_size: int
    overlap: float
    most_candidates: int | None
    most: int | None

    def forward(self, inputs: Sequence[Array]) -> list[Array]:
        scores, shifts, images = inputs
        found = []
        for index, image in enumerate(images.reshape(len(scores), -1)):
            found.append(np.insert(self._of_one_image(scores[index], shifts[index], *image[:3]), 0, index, axis=1))
        table = np.concatenate(found).astype(np.float32)
        if not len(table):  # the layers after it cannot take an empty batch
            table = np.zeros((1, 6), np.float32)
        return [table[:, :5].copy(), table[:, 5:].copy()]

    def _of_one_image(self, scores: Array, shifts: Array, height: float, width: float, scale: float) -> Array:
        """Rows of corners and score."""
        sizes, grid = np.array(self.sizes), scores.shape[1:]
        scores = scores[len(sizes) :].transpose(1, 2, 0).ravel()  # the first half is for the background
        shifts = shifts.transpose(1, 2, 0).reshape(*grid, -1, 4)
        cells = np.indices(grid)[::-1].transpose(1, 2, 0)[:, :, None]
        centres = cells * self.stride + self.base_size / 2 + shifts[..., :2] * sizes
        with np.errstate(over="ignore"):
            halves = np.exp(shifts[..., 2:]) * sizes / 2
        boxes = np.concatenate([centres - halves, centres + halves], -1).reshape(-1, 4)
        boxes = np.maximum(np.minimum(boxes, [width - 1, height - 1] * 2), 0)
        best = np.flatnonzero((boxes[:, 2:] - boxes[:, :2] + 1 >= self.least_size * scale).all(1))
        best = best[np.argsort(-scores[best], kind="stable")[: self.most_candidates]]
        kept = best[survivors(boxes[best] + [0, 0, 1, 1], self.overlap, self.most)]
        return np.column_stack([boxes[kept], scores[kept]])

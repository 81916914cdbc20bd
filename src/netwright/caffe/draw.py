"""`caffe.draw`: a `NetParameter` as a picture, through Graphviz."""

import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from netwright.diagnostics.findings import Pathish, failure, missing_extra
from netwright.files.outputs import ALWAYS_REPLACE
from netwright.formats.caffe.schema import V1_TYPES, Message, choice

LAYER_STYLE_DEFAULT = {"shape": "box", "style": "filled,rounded", "fillcolor": "#c6dbef"}
NEURON_LAYER_STYLE = {"shape": "box", "style": "filled,rounded", "fillcolor": "#c7e9c0"}
BLOB_STYLE = {"shape": "ellipse", "style": "filled", "fillcolor": "#eeeeee"}
_COLOURS = {"Convolution": "#fcbba1", "Deconvolution": "#fcbba1", "Pooling": "#fee391", "InnerProduct": "#dadaeb"}


def get_pydot_graph(
    caffe_net: Message, rankdir: str, label_edges: bool = True, phase: int | None = None, display_lrm: bool = False
) -> Any:
    """`rankdir` is LR, TB, RL or BT. Without a `phase` all layers are drawn. `display_lrm` adds their lr_mult."""
    try:
        import pydot
    except ImportError:
        raise missing_extra("caffe", "Drawing") from None
    graph = pydot.Dot("net", graph_type="digraph", rankdir=rankdir)
    blobs: dict[str, str] = {}

    def add_node(name: str, lines: list[str], style: dict[str, Any]) -> str:
        graph.add_node(pydot.Node(name, label=_quoted(lines), **style))
        return name

    def blob_node(name: str) -> str:
        if name not in blobs:
            blobs[name] = add_node(f"blob{len(blobs)}", [name], BLOB_STYLE)
        return blobs[name]

    for index, layer in enumerate([*caffe_net.layer, *caffe_net.layers]):
        if phase is not None and not _is_in(layer, phase):
            continue
        is_in_place = len(layer.top) == 1 and layer.top == layer.bottom
        colour = _COLOURS.get(_type(layer), LAYER_STYLE_DEFAULT["fillcolor"])
        style = NEURON_LAYER_STYLE if is_in_place else LAYER_STYLE_DEFAULT | {"fillcolor": colour}
        node = add_node(f"layer{index}", list(_caption(layer, display_lrm)), style)
        for bottom in layer.bottom:
            graph.add_edge(pydot.Edge(blob_node(bottom), node))
        for top in layer.top:
            graph.add_edge(pydot.Edge(node, blob_node(top), label=_quoted([_width(layer) if label_edges else ""])))
    return graph


def draw_net(
    caffe_net: Message, rankdir: str, ext: str = "png", phase: int | None = None, display_lrm: bool = False
) -> bytes:
    """`ext` is one of Graphviz's formats, or raw for the graph's text."""
    graph = get_pydot_graph(caffe_net, rankdir, phase=phase, display_lrm=display_lrm)
    if ext == "raw":
        return graph.to_string().encode()
    if ext not in graph.formats:
        raise failure(None, None, f'Graphviz has no format "{ext}"', "Use png, svg, pdf or raw.")
    if not shutil.which("dot"):
        advice = "Install it, or draw the net with `netwright show --svg`."
        raise failure(None, None, "drawing needs the program dot from Graphviz", advice)
    return graph.create(format=ext, encoding="utf-8")


def draw_net_to_file(
    caffe_net: Message, filename: Pathish, rankdir: str = "LR", phase: int | None = None, display_lrm: bool = False
) -> None:
    """The name's ending is the format."""
    path = Path(filename)
    ALWAYS_REPLACE.write(path, draw_net(caffe_net, rankdir, path.suffix[1:].lower(), phase, display_lrm))


def _type(layer: Message) -> str:
    return layer.type if isinstance(layer.type, str) else V1_TYPES[layer.type][1]


def _is_in(layer: Message, phase: int) -> bool:
    if layer.include:
        return any(rule.phase == phase or not rule.HasField("phase") for rule in layer.include)
    return not any(rule.phase == phase and rule.HasField("phase") for rule in layer.exclude)


def _caption(layer: Message, with_rates: bool) -> Iterator[str]:
    kind = _type(layer)
    yield layer.name
    yield f"{choice(layer.pooling_param, 'pool')} {kind}" if kind == "Pooling" else kind
    for field, value in (layer.pooling_param if kind == "Pooling" else layer.convolution_param).ListFields():
        if field.name.startswith(("kernel", "stride", "pad", "dilation", "group")) and not field.message_type:
            yield f"{field.name}: {value if isinstance(value, int) else ' x '.join(map(str, value))}"
    rates = [spec.lr_mult for spec in layer.param] if isinstance(layer.type, str) else layer.blobs_lr
    if with_rates and rates:
        yield f"lr_mult: {', '.join(f'{rate:g}' for rate in rates)}"


def _width(layer: Message) -> str:
    if layer.data_param.batch_size:
        return f"batch {layer.data_param.batch_size}"
    return str(layer.convolution_param.num_output or layer.inner_product_param.num_output or "")


def _quoted(lines: list[str]) -> str:
    """Graphviz reads escapes and entities in a label."""
    escaped = (line.replace("\\", "\\\\").replace('"', '\\"').replace("&", "&amp;") for line in lines)
    return '"' + "\\n".join(escaped) + '"'

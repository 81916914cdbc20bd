"""A picture of a network: its layers from top to bottom, each with a bar for its share of the cost."""

from collections.abc import Sequence
from xml.etree.ElementTree import Element, SubElement, tostring

from netwright.diagnostics.rendering import printable
from netwright.graph.sizes import describe
from netwright.graph.summary import LayerSummary

_ROW, _BOX, _CHARACTER, _BAR, _MARGIN, _ARCS = 56, 32, 8.5, 160, 16, 120
_INK, _FAINT, _FILL, _ACCENT = "#1c2330", "#626c7c", "#e8effb", "#2563c9"


def draw(layers: Sequence[LayerSummary]) -> bytes:
    rows = {layer.key: index for index, layer in enumerate(layers)}
    links = [
        (source, index)
        for index, layer in enumerate(layers)
        for source in ([index - 1] * (index > 0) if layer.sources is None else map(rows.__getitem__, layer.sources))
    ]
    left = _MARGIN + _ARCS * any(start + 1 < end for start, end in links)
    box = max((len(layer.label) for layer in layers), default=0) * _CHARACTER + 2 * _MARGIN
    width, height = left + box + _BAR + 284, len(layers) * _ROW + 2 * _MARGIN
    svg = Element("svg", xmlns="http://www.w3.org/2000/svg", viewBox=f"0 0 {width} {height}", width=str(width))
    svg.set("style", "font: 14px monospace")
    cost, middle, bars = max(sum(layer.multiplications for layer in layers), 1), left + box / 2, left + box + _MARGIN

    def add(tag: str, text: str | None = None, **attributes: object) -> None:
        element = SubElement(svg, tag, {name.replace("_", "-"): str(value) for name, value in attributes.items()})
        element.text = text and printable(text)  # XML cannot hold control characters

    add("rect", width=width, height=height, fill="white")
    for start, end in links:
        top, span = _MARGIN + start * _ROW, end - start
        if span == 1:
            path = f"M{middle} {top + _BOX}v{_ROW - _BOX}l-4 -7m4 7l4 -7"
        else:
            bulge, drop = round(4 / 3 * _ARCS * span / (span + 6)), span * _ROW
            path = f"M{left} {top + _BOX / 2}c{-bulge} 0 {-bulge} {drop} 0 {drop}l-7 -4m7 4l-7 4"
        add("path", d=path, stroke=_FAINT, fill="none")
    for index, layer in enumerate(layers):
        top, share = _MARGIN + index * _ROW, layer.multiplications / cost
        add("rect", x=left, y=top, width=box, height=_BOX, rx=5, fill=_FILL, stroke=_ACCENT)
        add("text", layer.label, x=middle, y=top + 21, text_anchor="middle", fill=_INK)
        add("text", describe(layer.shape), x=middle + 12, y=top + _BOX + 16, fill=_FAINT, font_size=11)
        if layer.parameters:
            add("rect", x=bars, y=top + 9, width=round(_BAR * share, 1), height=14, fill=_ACCENT)
            label = f"{share:.0%} of cost, {layer.parameters:,} weights"
            add("text", label, x=bars + round(_BAR * share) + 8, y=top + 21, fill=_INK, font_size=12)
    return tostring(svg, encoding="utf-8", xml_declaration=True)

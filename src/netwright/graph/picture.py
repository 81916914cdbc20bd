"""A picture of a network: its layers from top to bottom, each with a bar for its share of the cost."""

from collections.abc import Sequence
from xml.etree.ElementTree import Element, SubElement, tostring

from netwright.graph.sizes import describe
from netwright.graph.summary import LayerSummary

_ROW, _BOX, _CHARACTER, _BAR, _MARGIN = 56, 32, 8.5, 160, 16
_INK, _FAINT, _FILL, _ACCENT = "#1c2330", "#626c7c", "#e8effb", "#2563c9"


def draw(layers: Sequence[LayerSummary]) -> bytes:
    box = max(len(layer.name) for layer in layers) * _CHARACTER + 2 * _MARGIN
    width, height = box + _BAR + 300, len(layers) * _ROW + 2 * _MARGIN
    svg = Element("svg", xmlns="http://www.w3.org/2000/svg", viewBox=f"0 0 {width} {height}", width=str(width))
    svg.set("style", "font: 14px monospace")
    cost, middle, bars = max(sum(layer.multiplications for layer in layers), 1), _MARGIN + box / 2, box + 2 * _MARGIN

    def add(tag: str, text: str | None = None, **attributes: object) -> None:
        SubElement(svg, tag, {name.replace("_", "-"): str(value) for name, value in attributes.items()}).text = text

    add("rect", width=width, height=height, fill="white")
    for index, layer in enumerate(layers):
        top, share = _MARGIN + index * _ROW, layer.multiplications / cost
        add("rect", x=_MARGIN, y=top, width=box, height=_BOX, rx=5, fill=_FILL, stroke=_ACCENT)
        add("text", layer.name, x=middle, y=top + 21, text_anchor="middle", fill=_INK)
        add("path", d=f"M{middle} {top + _BOX}v{_ROW - _BOX}l-4 -7m4 7l4 -7", stroke=_FAINT, fill="none")
        add("text", describe(layer.shape), x=middle + 12, y=top + _BOX + 16, fill=_FAINT, font_size=11)
        if layer.parameters:
            add("rect", x=bars, y=top + 9, width=round(_BAR * share, 1), height=14, fill=_ACCENT)
            label = f"{share:.0%} of cost, {layer.parameters:,} weights"
            add("text", label, x=bars + round(_BAR * share) + 8, y=top + 21, fill=_INK, font_size=12)
    return tostring(svg, encoding="utf-8", xml_declaration=True)

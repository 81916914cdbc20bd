"""Parses a VGSL spec into the tree that Tesseract would build from it (networkbuilder.cpp), with zero weights."""

import re
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from netwright.diagnostics.findings import Finding, NetwrightError, Severity
from netwright.diagnostics.flags import flag
from netwright.formats.tesseract import layers
from netwright.formats.tesseract.layers import ACTIVATIONS, Layer, group
from netwright.formats.tesseract.matrix import Matrix

MAX_CHARACTERS = 10_000
MAX_NESTING = 16

_NUMBER = r"([0-9]{1,9})"
_ACTIVATION = f"([{''.join(ACTIVATIONS)}])"
_FORMS = {
    "C": "C<s|t|r|l|m|p|n><height>,<width>,<depth>, such as Ct3,3,16",
    "M": "Mp<height>,<width>, such as Mp3,3",
    "S": "S<height>,<width>, such as S2,1 (the reshape form is not in Tesseract)",
    "L": "L<f|r|b><x|y>[s]<units>, L2xy<units>, L2yx<units>, LS<units> or LE<units>, such as Lfx96",
    "F": "F<s|t|r|l|m|p|n><depth>, such as Ft64",
    "O": "O<0|1|2><c|s>[classes], such as O1c",
    "R": "Rx<layer>, Ry<layer> or R<copies><layer>",
}
_OTHER_DIALECTS = {"Do": "dropout", "Gn": "normalisation", "Bn": "normalisation", "G": "GRU", "{": "named layers"}


class Extent(NamedTuple):
    """0 is a size that varies."""

    height: int
    width: int
    depth: int


@dataclass(frozen=True)
class Spec:
    """`text` has the real class count. `findings` holds warnings and notes; errors are raised."""

    network: Layer
    text: str
    findings: tuple[Finding, ...]


def parse_spec(text: str, classes: int | None, below: Extent | None = None) -> Spec:
    """Without `classes`, the spec's own count is used. `below` is the output that a new top is to sit on."""
    return _Parser(text, classes).parse(below)


def with_excerpt(finding: Finding, spec: str) -> Finding:
    """Shows the spec under a finding that names one of its columns."""
    if not (finding.position or "").startswith("column "):
        return finding
    column = int(str(finding.position).split()[1]) - 1
    start = max(column - 90, 0)
    shown = re.sub(r"\s", " ", spec[start : column + 90])
    return replace(finding, path=flag("spec"), excerpt=f"{shown}\n{' ' * (column - start)}^")


class _Parser:
    def __init__(self, text: str, classes: int | None) -> None:
        self.text = text
        self.classes = classes
        self.at = 0
        self.layer_count = self.weight_count = 0
        self.findings: dict[Finding, None] = {}  # in order, and once each although R<n> parses its layer n times

    def parse(self, below: Extent | None) -> Spec:
        if len(self.text) > MAX_CHARACTERS:
            raise self.error(MAX_CHARACTERS, f"the spec has over {MAX_CHARACTERS:,} characters", "Shorten it.")
        self.take(r"\s*")
        if not re.match(r"([0-9,\s]*)\[", self.text[self.at :]):
            raise self.error(self.at, "a spec is a series in brackets", "Write it like [1,36,0,1 Ct3,3,16 ... O1c].")
        network, _ = self.layer(below, 0)
        used = self.text[: self.at].strip()
        self.take(r"\s*")
        if self.at < len(self.text):
            self.say("warning", self.at, "the text after the last ] is not used", "Move it inside, or remove it.")
        counted = re.sub(r"(O[012][cs])(?:[0-9]+|#+)?", rf"\g<1>{network.last.outputs}", used)
        return Spec(network, re.sub(r" (?=[\])])", "", " ".join(counted.split())), tuple(self.findings))

    def layer(self, below: Extent | None, nesting: int) -> tuple[Layer, Extent]:
        self.take(r"\s*")
        start = self.at
        self.layer_count += 1
        if nesting > MAX_NESTING or self.layer_count > layers.MAX_LAYERS // 12:
            message = f"the spec nests over {MAX_NESTING} deep or has over {layers.MAX_LAYERS // 12} layers"
            raise self.error(start, message, "Use a smaller network.")
        if self.take(r"\["):
            layer, extent = self.series(below, nesting)
        elif below is None:
            layer, extent = self.input(nesting)
        elif self.take(r"\("):
            layer, extent = self.parallel("Parallel", self.members(")", below, nesting), start)
        elif match := self.take(rf"R(?:([xy])|{_NUMBER})"):
            layer, extent = self.repeat_or_reverse(match, below, nesting)
        else:
            layer, extent = self.simple(below)
        where = f"column {start + 1}"
        return layer.mapped(lambda part: replace(part, position=part.position or where)), extent

    def members(self, closer: str, below: Extent | None, nesting: int) -> list[tuple[Layer, Extent]]:
        opened, members = self.at - 1, []
        while not (end := self.take(rf"(\s*){re.escape(closer)}")):
            if not self.text[self.at :].strip():
                raise self.error(opened, f"this {self.text[opened]} is never closed", f"Add the missing {closer}.")
            members.append(self.layer(below, nesting + 1))
            below = members[-1][1] if closer == "]" else below
        if not members:
            raise self.error(opened, "these brackets hold no layer", "Put a layer inside, or remove them.")
        if end[1]:
            advice = "netwright accepts it. Remove it if lstmtraining is to read this spec too."
            self.say("note", end.start(), f"lstmtraining complains of a space before {closer}", advice)
        return members

    def series(self, below: Extent | None, nesting: int, *first: Layer) -> tuple[Layer, Extent]:
        members = self.members("]", below, nesting)
        return group("Series", "Series", *first, *(layer for layer, _ in members)), members[-1][1]

    def parallel(self, kind: str, members: list[tuple[Layer, Extent]], start: int) -> tuple[Layer, Extent]:
        if len({extent[:2] for _, extent in members}) > 1:
            raise self.error(start, "these branches give different sizes", "Reduce every branch in the same way.")
        layer = group(kind, kind, *(layer for layer, _ in members))
        return layer, members[0][1]._replace(depth=layer.outputs)

    def input(self, nesting: int) -> tuple[Layer, Extent]:
        start = self.at
        match = self.take(r",\s*".join([_NUMBER] * 4) + r"(?![0-9,])")
        if not match:
            raise self.error(
                start, "the first layer must be the input", "Start with batch,height,width,depth: 1,36,0,1."
            )
        batch, height, width, depth = map(int, match.groups())
        if not (depth == 1 or (depth > 3 if height == 1 else depth == 3)):
            advice = "Use 1 for grey or 3 for colour, or a height of 1 with the line's height as the depth."
            raise self.error(match.start(4), f"an input cannot have a depth of {depth}", advice)
        if max(height, depth) > layers.MAX_INPUT_HEIGHT or width > layers.MAX_INPUT_WIDTH:
            limits = f"{layers.MAX_INPUT_HEIGHT} high or {layers.MAX_INPUT_WIDTH} wide"
            raise self.error(match.start(2), f"the input is over {limits}", "Lines are usually 36 or 48 high.")
        layer = Layer("Input", b"Input", depth if height == 1 else height, depth, (batch, height, width, depth, 0))
        extent = Extent(height, width, depth)
        return self.series(extent, nesting, layer) if self.take(r"\s*\[") else (layer, extent)

    def repeat_or_reverse(self, match: re.Match[str], below: Extent, nesting: int) -> tuple[Layer, Extent]:
        if axis := match[1]:
            layer, extent = self.layer(below, nesting + 1)
            return group("RTLReversed" if axis == "x" else "TTBReversed", f"Reverse{axis}", layer), extent
        copies = []
        for _ in range(*self.positive(match, 2)):
            self.at = match.end()
            copies.append(self.layer(below, nesting + 1))
        return self.parallel("Replicated", copies, match.start())

    def simple(self, below: Extent) -> tuple[Layer, Extent]:
        end = r"(?![0-9,.])"
        if match := self.take(rf"C{_ACTIVATION}{_NUMBER},{_NUMBER},{_NUMBER}{end}"):
            return self.convolution(match, below)
        if match := self.take(rf"(Mp|S){_NUMBER},{_NUMBER}{end}"):
            return self.reduction(match, below)
        if match := self.take(rf"L(?:([frb])([xy])(s?)|(S|E|2xy|2yx)){_NUMBER}{end}"):
            return self.recurrent(match, below)
        if match := self.take(rf"F{_ACTIVATION}{_NUMBER}{end}"):
            return self.whole_image(match, ACTIVATIONS[match[1]], match[0], self.positive(match, 2)[0], below)
        if match := self.take(rf"O([012])([csl])(?:{_NUMBER}|#+)?{end}"):
            return self.output(match, below)
        raise self.unknown_layer()

    def convolution(self, match: re.Match[str], below: Extent) -> tuple[Layer, Extent]:
        height, width, depth = self.positive(match, 2, 3, 4)
        kind, extent = ACTIVATIONS[match[1]], below._replace(depth=depth)
        if height == width == 1:
            return self.dense(kind, "Conv1x1", below.depth, depth), extent
        if not height & width & 1:
            message = f"Tesseract gives {match[0]} a window of {height | 1} x {width | 1}"
            self.say("note", match.start(), message, "Windows are odd; an even size is rounded up.")
        features = (height | 1) * (width | 1) * below.depth
        window = Layer("Convolve", b"Convolve", below.depth, features, (width // 2, height // 2))
        return group("Series", "ConvSeries", window, self.dense(kind, "ConvNL", features, depth)), extent

    def reduction(self, match: re.Match[str], below: Extent) -> tuple[Layer, Extent]:
        y, x = self.positive(match, 2, 3)
        for name, size, by in (("height", below.height, y), ("width", below.width, x)):
            if 0 < size < by:
                advice = f"Use at most {size} for the {name}, or put this layer before the one that reduces it."
                raise self.error(
                    match.start(), f"{match[0]} divides a {name} of {size} by {by}, leaving nothing", advice
                )
        kind, depth = ("Maxpool", below.depth) if match[1] == "Mp" else ("Reconfig", below.depth * x * y)
        extent = Extent(below.height // y, below.width // x, depth)
        return Layer(kind, kind.encode(), below.depth, depth, (x, y)), extent

    def recurrent(self, match: re.Match[str], below: Extent) -> tuple[Layer, Extent]:
        direction, axis, summary, special = match.groups()[:4]
        (units,) = self.positive(match, 5)

        def cell(kind: str = "SummLSTM" if summary else "LSTM", outputs: int = units) -> Layer:
            softmax = (self.dense("Softmax", "LSTM Softmax", units, outputs),) if kind in layers.FEEDBACK else ()
            layer = Layer(kind, match[0].encode(), below.depth, outputs, children=softmax)
            directions = 2 if special in ("2xy", "2yx") else 1
            columns = below.depth + layer.feedback + directions * units
            matrices = tuple(self.matrix(units, columns) for _ in range(3 + directions))
            return replace(layer, numbers=(columns,), matrices=matrices)

        def leftwards(layer: Layer) -> Layer:
            return group("RTLReversed", "RevLSTM", layer)

        if special in ("S", "E"):
            layer = cell("LSTMSoftmax" if special == "S" else "LSTMBinarySoftmax", self.classes or 2)
        elif special:
            upwards = [group("TTBReversed", "L2DYRev", cell()) for _ in range(2)]
            layer = group("Par2dLSTM", "2DLSTMQuad", cell(), leftwards(cell()), leftwards(upwards[0]), upwards[1])
            axis = special[-1]
        elif direction == "b":
            layer = group("ParBidiLSTM", "BidiLSTM", cell(), leftwards(cell()))
        else:
            layer = cell() if direction == "f" else leftwards(cell())
        extent = below._replace(depth=layer.outputs)
        if summary:
            extent = extent._replace(height=1) if axis == "y" else extent._replace(width=1)
        return group("XYTranspose", "XYTransLSTM", layer) if axis == "y" else layer, extent

    def output(self, match: re.Match[str], below: Extent) -> tuple[Layer, Extent]:
        if match[2] == "l":
            raise self.error(match.start(2), "a logistic output cannot be trained on text", f"Use O{match[1]}c.")
        stated = int(match[3] or 0)
        classes = self.classes or max(stated, 2)
        if self.classes and stated and stated != classes:
            # Tesseract's own specs say 1 for "whatever it takes".
            message = f"{match[0]} states {stated} classes, but the character set has {classes}"
            advice = f"{classes} is used. Write O{match[1]}{match[2]} without a count to say so."
            self.say("note" if stated == 1 else "warning", match.start(), message, advice)
        kind = "Softmax" if match[2] == "c" else "SoftmaxNoCTC"
        if match[1] == "0":
            return self.whole_image(match, kind, "Output", classes, below)
        if match[1] == "2":
            return self.dense(kind, "Output2d", below.depth, classes), below._replace(depth=classes)
        if not below.height:
            advice = "Summarise the height first, with a layer such as Lfys48, or give the input a fixed height."
            raise self.error(match.start(), f"{match[0]} needs a fixed height, but the height still varies", advice)
        return self.folded(kind, "Output", below._replace(width=1), classes), Extent(1, below.width, classes)

    def whole_image(
        self, match: re.Match[str], kind: str, name: str, depth: int, below: Extent
    ) -> tuple[Layer, Extent]:
        if not (below.height and below.width):
            message = (
                f"{match[0]} takes the whole image at once, but its {'width' if below.height else 'height'} varies"
            )
            advice = "For a dense layer at each position use a 1,1 convolution such as Ct1,1,64; for the output, O1c."
            raise self.error(match.start(), message, advice)
        return self.folded(kind, name, below, depth), Extent(1, 1, depth)

    def folded(self, kind: str, name: str, block: Extent, depth: int) -> Layer:
        dense = self.dense(kind, name, block.height * block.width * block.depth, depth)
        if dense.inputs == block.depth:
            return dense
        fold = Layer("Reconfig", b"FCReconfig", block.depth, dense.inputs, (block.width, block.height))
        return group("Series", "FCSeries", fold, dense)

    def dense(self, kind: str, name: str, inputs: int, outputs: int) -> Layer:
        return Layer(kind, name.encode(), inputs, outputs, matrices=(self.matrix(outputs, inputs),))

    def matrix(self, outputs: int, inputs: int) -> Matrix:
        self.weight_count += outputs * (inputs + 1)
        if self.weight_count > layers.MAX_WEIGHTS:
            message = f"the network has over {layers.MAX_WEIGHTS:,} weights by this layer"
            raise self.error(self.at - 1, message, "Use smaller sizes; Tesseract's own models have up to 2 million.")
        return Matrix(np.broadcast_to(np.float32(0), (outputs, inputs + 1)))

    def unknown_layer(self) -> NetwrightError:
        word = "".join(re.findall(r"^.[^\s\[\]()]{0,30}", self.text[self.at :]))
        if not word:
            return self.error(self.at, "the spec ends where a layer should follow", "Add the layer.")
        if word[0] in _FORMS:
            return self.error(self.at, f"{word} is not a valid layer", f"The form is {_FORMS[word[0]]}.")
        if word[0] in ")]":
            return self.error(self.at, f"this {word[0]} closes nothing", "Check that the brackets match.")
        if word[0].isdigit():
            advice = f"Remove it. With {flag('append_index')}, the spec holds only the new top, such as [Lfx192 O1c]."
            return self.error(self.at, f"{word} looks like an input, but the network already has one", advice)
        foreign = [
            f"Tesseract's VGSL has no {what}." for start, what in _OTHER_DIALECTS.items() if word.startswith(start)
        ]
        advice = foreign[0] if foreign else f"Layers start with one of {', '.join(_FORMS)}, in capitals."
        return self.error(self.at, f"{word} is not a known layer", advice)

    def take(self, pattern: str) -> re.Match[str] | None:
        if match := re.compile(pattern).match(self.text, self.at):
            self.at = match.end()
        return match

    def positive(self, match: re.Match[str], *groups: int) -> list[int]:
        for number in groups:
            if not int(match[number]):
                raise self.error(match.start(number), f"{match[0]} has a size of 0", "Use sizes of 1 or more.")
        return [int(match[number]) for number in groups]

    def finding(self, severity: Severity, at: int, message: str, advice: str) -> Finding:
        return with_excerpt(Finding(severity, flag("spec"), f"column {at + 1}", message, advice), self.text)

    def say(self, severity: Severity, at: int, message: str, advice: str) -> None:
        self.findings[self.finding(severity, at, message, advice)] = None

    def error(self, at: int, message: str, advice: str) -> NetwrightError:
        return NetwrightError(self.finding("error", at, message, advice))

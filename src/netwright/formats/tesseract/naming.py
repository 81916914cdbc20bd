"""A tree of layers in VGSL again. The spec stored in a model is only a note, and may be stale."""

from netwright.formats.tesseract.layers import ACTIVATIONS, DENSE, FEEDBACK, Layer

_LETTERS = {kind: letter for letter, kind in ACTIVATIONS.items()}
_OUTPUT_LETTERS = {"SoftmaxNoCTC": "s", "Logistic": "l"}


def single_word(layer: Layer) -> str | None:
    """The one word of a spec that builds this layer; None for a group of several."""
    kinds = [child.kind for child in layer.children]
    if layer.kind == "Input":
        return ",".join(map(str, layer.numbers[:4]))
    if layer.kind in ("Maxpool", "Reconfig"):
        return f"{'Mp' if layer.kind == 'Maxpool' else 'S'}{layer.numbers[1]},{layer.numbers[0]}"
    if layer.kind == "Convolve":
        return f"C{2 * layer.numbers[1] + 1},{2 * layer.numbers[0] + 1}"
    if layer.kind in DENSE:
        return _dense_word(layer, "1,1")
    if layer.is_convolution:
        half_x, half_y = layer.children[0].numbers
        return _dense_word(layer.children[1], f"{2 * half_y + 1},{2 * half_x + 1}")
    if layer.name == b"FCSeries" and len(kinds) == 2 and kinds[0] == "Reconfig" and kinds[1] in DENSE:
        return _dense_word(layer.children[1], "1,1", folds_width=layer.children[0].numbers[0] > 1)
    if layer.kind == "XYTranspose" and (word := _recurrent_word(layer.children[0])):
        return word.translate(str.maketrans("xy", "yx"))
    return _recurrent_word(layer)


def spec_of(layer: Layer) -> str:
    if word := single_word(layer):
        return word
    inner = " ".join(map(spec_of, layer.children))
    if layer.kind == "Replicated":
        return f"R{len(layer.children)}{spec_of(layer.children[0])}"
    forms = {"Series": "[{}]", "RTLReversed": "Rx{}", "TTBReversed": "Ry{}", "XYTranspose": "Txy{}"}
    return forms.get(layer.kind, "({})").format(inner)


def _dense_word(layer: Layer, window: str, folds_width: bool = False) -> str:
    if layer.kind == "SoftmaxNoCTC" or layer.name.startswith(b"Output"):
        # O0 and O1 share a name. They differ only if there is a width to fold.
        dimensions = "2" if layer.name == b"Output2d" else "0" if folds_width else "1"
        return f"O{dimensions}{_OUTPUT_LETTERS.get(layer.kind, 'c')}{layer.outputs}"
    if layer.name.startswith(b"F"):
        return f"F{_LETTERS[layer.kind]}{layer.outputs}"
    return f"C{_LETTERS[layer.kind]}{window},{layer.outputs}"


def _recurrent_word(layer: Layer) -> str | None:
    if layer.kind in FEEDBACK:
        return f"L{'S' if layer.kind == 'LSTMSoftmax' else 'E'}{layer.matrices[0].shape[0]}"
    direction = {"RTLReversed": "r", "ParBidiLSTM": "b", "Par2dLSTM": "2"}.get(layer.kind, "f")
    cell = layer if direction == "f" else layer.children[0]
    if cell.kind not in ("LSTM", "SummLSTM"):
        return None
    return f"L{direction}{'yx' if direction == '2' else 'x'}{'s' * (cell.kind == 'SummLSTM')}{cell.outputs}"

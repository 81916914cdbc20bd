"""`export` for a Tesseract model: one ONNX file from a line's pixels to logits, with all that it takes to use it."""

from netwright.diagnostics.findings import Finding, Pathish, failure, note
from netwright.engines.onnx.emission import exported
from netwright.formats.tesseract.alphabet import Alphabet
from netwright.formats.tesseract.model import read_model
from netwright.formats.tesseract.naming import spec_of
from netwright.formats.tesseract.pixels import MAX_VARIABLE_HEIGHT
from netwright.formats.tesseract.tessdata import find_model
from netwright.graph.rewrites import at_fixed_sizes, pool_before_activation
from netwright.graph.sizes import Free
from netwright.ocr.bidi import is_right_to_left
from netwright.ocr.geometry import Geometry, LineSize
from netwright.ocr.network_check import checked

_GREY = (
    "Make it grey. On its middle row, black is the 25th percentile of the local minima and white the 75th of the "
    "local maxima. A pixel becomes 2 * (pixel - black) / (white - black) - 1."
)
_COLOUR = "Each of red, green and blue becomes 2 * pixel / 255 - 1."


def export_model(name: Pathish, size: LineSize | None = None) -> tuple[list[bytes], list[Finding]]:
    """With a `size`, the file takes one line of that height and width, and no lengths."""
    model = read_model(find_model(name))
    recogniser, alphabet = model.require_recogniser(), model.require_alphabet()
    lowered, findings = checked(recogniser.network, model.path, int8=recogniser.is_int8)
    geometry = Geometry.of(lowered)
    facts = {"toolkit": "tesseract", "spec": spec_of(recogniser.network), **_input(geometry), **_output(alphabet)}
    across = geometry.output[1]
    facts["steps"] = {"offset": across.offset, "divisor": across.divisor} if isinstance(across, Free) else across
    facts["merges_repeats"] = geometry.uses_ctc
    if recogniser.is_int8:
        findings.append(note(model.path, None, "is an int8 model", "The file holds the same weights as floats."))
    graph = lowered.graph
    if size:
        _require_size(geometry, size, name)
        ((image, shape),) = graph.inputs.items()
        graph = at_fixed_sizes(graph, {image: (1, *((1, *size[::-1]) if geometry.columns else (*size, shape[3])))})
    return [exported(pool_before_activation(graph), lowered.weights, ["logits"], facts)], findings


def _require_size(geometry: Geometry, size: LineSize, name: Pathish) -> None:
    fixed = geometry.scaling.height, geometry.fixed_width
    for noun, given, only, least in zip(("height", "width"), size, fixed, geometry.least, strict=True):
        if given < least or only not in (0, given):
            advice = f"Give --size a {noun} of {only or f'at least {least}'}."
            raise failure(name, None, f"takes no lines with a {noun} of {given}", advice)


def _input(geometry: Geometry) -> dict[str, object]:
    scaling = geometry.scaling
    height = scaling.height or f"at most {MAX_VARIABLE_HEIGHT}"
    steps = [f"Scale the line to a height of {height}, keeping its proportions.", _COLOUR if scaling.colour else _GREY]
    if geometry.fixed_width:
        steps.append(f"Crop it to a width of {geometry.fixed_width}, or fill it up with noise from -1 to 1.")
    steps.append(f"The axes are (batch, {'1, width, height' if geometry.columns else 'height, width, channels'}).")
    return {"height": scaling.height or None, "channels": 3 if scaling.colour else 1, "preprocessing": " ".join(steps)}


def _output(alphabet: Alphabet) -> dict[str, object]:
    """`alphabet` has each class's text, and `spellings` the characters that take several classes in a row."""
    spelled = alphabet.codes_by_text()
    alone = {codes[0]: text for text, codes in spelled.items() if len(codes) == 1}
    return {
        "alphabet": [alone.get(code, "") for code in range(alphabet.classes)],
        "spellings": {text: codes for text, codes in spelled.items() if len(codes) > 1},
        "blank": alphabet.null,
        "right_to_left": any(is_right_to_left(unichar.bidi_class) for unichar in alphabet.unicharset.unichars),
    }

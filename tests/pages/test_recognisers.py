"""A recogniser in PaddleOCR's form, small enough to be written by hand, and the boxes of characters."""

import json
import re
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper
from PIL import Image, ImageDraw, ImageFont

import netwright
from netwright.cli.dropin.__main__ import run as run_drop_in
from netwright.cli.main import run
from netwright.pages.recognisers.paddle import PaddleModel
from netwright.pages.writers import render

SANS = Path(__file__).parent / "fixtures/sans.traineddata"


def write_recogniser(path, dictionary="o\nI", width="width", channels=3, softmax=True, inside=True):
    """It reads a low bar as the first character and a tall one as the second, and wide paper as a space."""
    upper, lower = np.zeros((2, 48, 28), np.float32)
    upper[11:16, 13:15], lower[26:32, 13:15] = -1 / 12, -1 / 12  # each gives 1 on ink and -1 on paper
    paper = np.zeros((48, 28), np.float32)
    paper[26:32] = 1 / (6 * 28)
    weights = (
        np.stack([0 * upper, 8 * (lower - upper), 8 * (lower + upper), 80 * paper])[:, None].repeat(channels, 1)
        / channels
    )
    constants = {"w": weights, "b": np.float32([0, -8, -8, -72]), "shape": np.int64([0, 4, -1])}
    nodes = [
        helper.make_node("Conv", ["x", "w", "b"], ["scores"], strides=[1, 2], pads=[0, 13, 0, 13]),
        helper.make_node("Reshape", ["scores", "shape"], ["flat"]),
        helper.make_node("Transpose", ["flat"], ["steps"], perm=[0, 2, 1]),
        helper.make_node("Softmax" if softmax else "Identity", ["steps"], ["y"]),
    ]
    graph = helper.make_graph(
        nodes,
        "bars",
        [helper.make_tensor_value_info("x", TensorProto.FLOAT, ["lines", channels, 48, width])],
        [helper.make_tensor_value_info("y", TensorProto.FLOAT, None)],
        [numpy_helper.from_array(value, name) for name, value in constants.items()],
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
    if inside:
        helper.set_model_props(model, {"character": dictionary})
    onnx.save(model, path)
    return path


def bars(text):
    """A line as the page reader would crop it."""
    pixels = np.full((48, 20 * len(text) + 30 * text.count(" ")), 255, np.uint8)
    x = 0
    for character in text:
        if character != " ":
            pixels[5 if character == "I" else 18 : 36, x + 4 : x + 14] = 0
        x += 50 if character == " " else 20
    return pixels


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_recogniser("bars.onnx")
    rows = [np.pad(bars(text), ((12, 12), (60, 60)), constant_values=255) for text in ("IooIo oIooI", "oIooI IoIoo")]
    Image.fromarray(np.pad(np.vstack(rows), 40, constant_values=255)).save("page.png")


def cli(capsys, *arguments):
    status = run([*arguments, "--json"])
    result = json.loads(capsys.readouterr().out)
    return result | {"status": status, "said": " ".join(f"{f['message']} {f['advice']}" for f in result["findings"])}


def read(path, pixels, **variables):
    return " ".join(
        "".join(word.symbols) for word in PaddleModel(Path(path)).recogniser([], variables).read([pixels])[0]
    )


def test_it_reads_pages_in_every_place_that_takes_a_model(capsys):
    text = "IooIo oIooI\noIooI IoIoo\n"
    page = netwright.load("bars.onnx").read("page.png", turn=False)
    assert page.text == text and page.words[0].language == "bars"
    assert [box.width for box in page.words[0].character_boxes] == pytest.approx([10] * 5, abs=2)
    assert cli(capsys, "ocr", "read", "page.png", "--model", "bars.onnx", "--no-turn")["text"] == text
    assert "bars" in {word.language for word in netwright.load(f"bars.onnx+{SANS}").read("page.png", turn=False).words}
    assert run_drop_in(["tesseract", "page.png", "out", "-l", "bars.onnx", "--psm", "4"]) == 0
    assert Path("out.txt").read_text() == text
    Path("lines").mkdir()
    Image.fromarray(np.pad(bars("IoI ooI"), ((0, 0), (9, 9)), constant_values=255)).save("lines/a.png")
    Path("lines/a.gt.txt").write_text("IoI ooX")
    result = cli(capsys, "ocr", "eval", "bars.onnx", "lines")
    assert result["cer"] == pytest.approx(1 / 7) and "X" in json.dumps(result["findings"])
    assert cli(capsys, "check", "bars.onnx")["status"] == 0
    assert cli(capsys, "show", "bars.onnx")["facts"]["line height"] == "48 pixels"
    assert "ONNX file already" in cli(capsys, "export", "bars.onnx", "-o", "again.onnx")["said"]


@pytest.mark.parametrize("width", ["width", 320])
def test_a_line_of_any_length_is_read_in_pieces(width):
    text = " ".join(["IooIo", "oI", "Iooo"] * 40)
    assert read(write_recogniser("m.onnx", width=width), bars(text)) == text


def test_a_lone_stroke_is_not_taken_for_chinese_on_a_page_without_any():
    texts = ["oooo ooooo ooo ooooo oooo"] * 12
    rows = [np.pad(bars(text), ((12, 12), (60, 60)), constant_values=255) for text in texts]
    rows[0][:, 170:] = 255
    rows[0][:, :170] = np.pad(bars("oI"), ((12, 12), (60, 70)), constant_values=255)
    image = np.pad(np.vstack(rows + rows[1:4]), 40, constant_values=255)
    model = netwright.load(write_recogniser("m.onnx", dictionary="o\n丨"))
    assert "丨" in model.read(image, turn=False, layout="sparse").text
    assert "丨" not in model.read(image, turn=False).text


def test_character_lists_hold():
    assert "I" not in read("bars.onnx", bars("IoIo"), tessedit_char_blacklist="I")


@pytest.mark.parametrize("content", ["é\n中\n", "\ufeffé\r\n中\r\n\r\n"])
def test_the_dictionary_may_lie_beside_it(content):
    Path("m.txt").write_bytes(content.encode())
    assert read(write_recogniser("m.onnx", inside=False), bars("oI o")) == "é中 é"


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"inside": False}, "has no dictionary"),
        ({"dictionary": "a\nb\nc\nd"}, "lists 4 characters, but the network has 4 classes"),
        ({"channels": 5}, "takes (?, 5, 48, ?)"),
        ({"softmax": False}, "not probabilities"),
        (None, "cannot be loaded"),
    ],
)
def test_a_file_of_another_kind_is_refused(options, cause, capsys):
    write_recogniser("m.onnx", **options) if options else Path("m.onnx").write_bytes(
        Path("bars.onnx").read_bytes()[:99]
    )
    for command in (["ocr", "read", "page.png", "--model"], ["check"]):
        result = cli(capsys, *command, "m.onnx")
        assert result["status"] == 1 and cause in result["said"]


@pytest.mark.parametrize("turn", [0, 90])
def test_a_characters_box_is_round_its_ink(turn):
    text, font, boxes = "the quick water jumps by", ImageFont.load_default(36), []
    image = Image.new("L", (600, 120), 255)
    for index, character in enumerate(text):
        glyph = Image.new("L", image.size, 0)
        ImageDraw.Draw(glyph).text((30 + font.getlength(text[:index]), 70), character, 255, font, "ls")
        image.paste(0, mask=glyph)
        boxes += [glyph.rotate(turn, expand=True).point(lambda value: 255 * (value > 127)).getbbox()] * (
            character != " "
        )
    page = netwright.load(SANS).read(image.rotate(turn, expand=True))
    assert "".join(character.text for word in page.words for character in word.characters) == text.replace(" ", "")
    np.testing.assert_allclose([box for word in page.words for box in word.character_boxes], boxes, atol=3)
    listed = re.search(r"x_bboxes ([\d ]+); x_confs ([\d. ]+)", render("hocr", [page]).decode())
    assert [*map(int, listed[1].split())] == [side for box in page.words[0].character_boxes for side in box]
    assert [*map(float, listed[2].split())] == pytest.approx(
        [100 * c.confidence for c in page.words[0].characters], abs=0.1
    )

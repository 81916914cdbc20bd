"""The command and the Python API, on a toy model. What is read is judged in the oracle tests."""

import json
import re
import shlex
import struct
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper
from PIL import Image, ImageDraw, ImageFont, ImageOps
from rapidfuzz.distance import Levenshtein
from toy import write_lines
from toy_model import write_toy_model

import netwright
from netwright.cli.main import run
from netwright.ocr.data.pages import page_source
from netwright.pages.writers import FORMATS

READ = "ocr read --model toy.traineddata --no-turn --threads 1"


def page(rows=3):
    image = Image.new("L", (400, 300), 255)
    for row in range(rows):
        for place, letter in enumerate("BOSSHAKEOXHEA"):
            ImageDraw.Draw(image).text((60 + 24 * place, 50 + 60 * row), letter, 0, ImageFont.load_default(28), "mm")
    return image


@pytest.fixture
def cli(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    write_toy_model(tmp_path)
    Path("in/sub").mkdir(parents=True)
    page().save("in/a.png")
    page(1).save("in/sub/b.tif", save_all=True, append_images=[page(0), page(2)])

    def cli(command, status=0):
        found = run([*shlex.split(command), "--json"])
        result = json.loads(capsys.readouterr().out)
        assert found == status, result
        return result

    return cli


def written(folder):
    return sorted(path.relative_to(folder).as_posix() for path in Path(folder).rglob("*") if path.is_file())


def test_a_batch_goes_past_bad_files_and_can_be_continued(cli):
    Path("in/bad.png").write_bytes(Path("in/a.png").read_bytes()[:200])
    result = cli(f"{READ} in missing.png -o out --format txt --format pdf --threads 2", 1)
    assert (result["pages"], result["files"], result["failed"]) == (4, 2, 2)
    assert [Path(finding["path"]).name for finding in result["findings"]] == ["bad.png", "missing.png"]
    assert written("out") == ["a.pdf", "a.txt", "sub/b.pdf", "sub/b.txt"]
    assert [len(text.splitlines()) for text in Path("out/sub/b.txt").read_text().split("\f")] == [1, 0, 2]
    assert cli(f"{READ} in/sub/b.tif")["text"] == Path("out/sub/b.txt").read_text()

    page().save("in/bad.png")
    Path("out/a.txt").write_text("corrected")
    Path("out/sub/b.pdf").unlink()
    result = cli(f"{READ} in -o out --format txt --format pdf --skip-existing")
    assert (result["files"], result["skipped"], Path("out/a.txt").read_text()) == (2, 1, "corrected")


def test_a_file_with_a_bad_page_leaves_no_result(cli):
    Path("cut.tif").write_bytes(Path("in/sub/b.tif").read_bytes()[:-50_000])
    assert cli(f"{READ} cut.tif -o out --format txt --format page", 1)["findings"][0]["position"] == "page 3"
    assert written("out") == []


def test_no_result_replaces_an_input(cli):
    page().save("in/c.pdf")
    assert "is an input" in cli(f"{READ} in -o in --format pdf", 1)["findings"][0]["message"]


@pytest.mark.parametrize(
    ("arguments", "victim", "result"),
    [
        ("in/a.png", "toy.traineddata", "a.txt"),
        ("in/a.png --user-words words.txt", "words.txt", "a.txt"),
        ("in/a.png --detector ink.onnx", "ink.onnx", "a.txt"),
        ("in/a.xml --overlay", "in/a.png", "a.overlay.png"),
        ("in/sub/b.tif --format page", "toy.traineddata", "b.p0002.page.xml"),
        ("in/sub/b.tif --overlay", "in/sub/b.tif", "b.p0003.overlay.png"),
    ],
)
def test_nor_under_another_name_nor_one_that_was_only_implied(cli, arguments, victim, result):
    Path("words.txt").write_text("BOX")
    write_detector("ink.onnx", [helper.make_node("ReduceMean", ["x"], ["y"], axes=[1])])
    cli(f"{READ} in/a.png -o in --format alto")
    Path("out").mkdir()
    Path("out", result).hardlink_to(victim)
    assert "is an input" in cli(f"{READ} {arguments} -o out --overwrite", 1)["findings"][0]["message"]
    assert written("out") == [result] and Path("out", result).samefile(victim)


@pytest.mark.parametrize("threads", [1, 2])
def test_corrected_results_are_kept_aside_and_a_repeat_piles_up_nothing(cli, threads):
    formats = [f"--format {name}" for name in FORMATS if name != "csv"]  # these pages have no table
    command = f"{READ} in/sub/b.tif -o out --overlay --threads {threads} {' '.join(formats)}"
    cli(command)
    names = written("out")
    assert len(names) == len(formats) + 2 + 3
    assert cli(f"{command} --dpi 100")["findings"] == [] and written("out") == names
    for option, kept in (("--overwrite", []), ("", [f"{name}.~1~" for name in names])):
        for name in names:
            Path("out", name).write_text("corrected")
        reported = json.dumps(cli(f"{command} {option}")["findings"])
        assert written("out") == sorted(names + kept)
        assert all(name in reported and Path("out", name).read_text() == "corrected" for name in kept)


def test_a_second_book_with_the_same_names_gets_its_lines_saved(cli):
    cli(f"{READ} in/a.png --save-lines lines")
    first = {path: path.read_bytes() for path in Path("lines").iterdir()}
    ImageOps.mirror(page(2)).save("a.png")
    for _ in range(2):
        cli(f"{READ} a.png --save-lines lines --overwrite")
        assert [name for name in written("lines") if "-2" in name and "png" in name] == [
            "a_0001-2_001.png",
            "a_0001-2_002.png",
        ]
        assert len(written("lines")) == 10 and all(path.read_bytes() == data for path, data in first.items())


def test_saved_lines_are_known_again_under_other_numbers(cli):
    for name, words in (("a.png", ["HASH", "BOXES", "SHAKE"]), ("in/a.png", ["OAKS", "HASH", "BOXES", "SHAKE"])):
        image = Image.new("L", (300, 300), 255)
        for row, word in enumerate(reversed(words)):
            ImageDraw.Draw(image).text((40, 240 - 60 * row), word * 2, 0, ImageFont.load_default(28))
        image.save(name)
        cli(f"{READ} {name} --save-lines lines --layout sparse")
    assert [path.stem for path in sorted(Path("lines").glob("*.png"))] == [f"a_0001_00{n}" for n in (1, 2, 3, 4)]


def test_a_folder_gives_what_pillow_reads_and_names_the_other_images(cli):
    suffixes = ["avif", "jp2", "pcx", "pgm", "qoi", "sgi", "tga", "webp"]
    Path("kinds").mkdir()
    for suffix in suffixes:
        page(1).convert("RGB").save(f"kinds/{suffix}.{suffix}")
    header = struct.pack(">4sH6xHIIHH12xH", b"8BPS", 1, 1, 300, 400, 8, 1, 0)
    Path("kinds/psd.psd").write_bytes(header + page(1).tobytes())
    suffixes.append("psd")
    for name in ("phone.HEIC", "notes.txt", "a.png.~1~"):
        Path("kinds", name).write_text("not read")
    (finding,) = cli(f"{READ} kinds -o out")["findings"]
    assert "1 image left out" in finding["message"] and "phone.HEIC" in json.dumps(finding)
    assert [len(Path(f"out/{suffix}.txt").read_text().splitlines()) for suffix in suffixes] == [1] * len(suffixes)


def test_overlays_and_lines_to_train_on(cli):
    cli(f"{READ} in/a.png -o out --overlay --save-lines lines")
    assert Image.open("out/a.overlay.png").convert("HSV").getextrema()[1][1] > 200
    assert [path.read_text() for path in sorted(Path("lines").glob("*.gt.txt"))] == Path(
        "out/a.txt"
    ).read_text().splitlines(True)
    Path("lines/a_0001_001.gt.txt").write_text("BOSSHAKE\n")
    assert cli(f"{READ} in/a.png --save-lines lines")["findings"][0]["severity"] == "note"
    assert Path("lines/a_0001_001.gt.txt").read_text() == "BOSSHAKE\n"
    assert netwright.ocr.evaluate("toy.traineddata", "lines", threads=1).lines == 3


@pytest.mark.parametrize(("name", "suffix"), [("alto", ".xml"), ("page", ".page.xml")])
def test_only_the_lines_of_a_layout_file_are_read(cli, name, suffix):
    page(2).save("in/a.png")
    cli(f"{READ} in/a.png -o in --format {name}")
    page(4).save("in/a.png")
    assert page_source(Path(f"in/a{suffix}")).image
    assert len(cli(f"{READ} in/a{suffix}")["text"].splitlines()) == 2


def write_detector(path, nodes):
    shape = [1, 3, "height", "width"]
    x, y = helper.make_tensor_value_info("x", TensorProto.FLOAT, shape), helper.make_empty_tensor_value_info("y")
    graph = helper.make_graph(nodes, "detector", [x], [y])
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 13)], ir_version=8), path)


def test_a_detector_decides_what_is_text(cli):
    grey = helper.make_node("ReduceMean", ["x"], ["grey"], axes=[1])
    smear = helper.make_node("MaxPool", ["ink"], ["y"], kernel_shape=[1, 15], pads=[0, 7, 0, 7])
    write_detector("ink.onnx", [grey, helper.make_node("Neg", ["grey"], ["ink"]), smear])
    write_detector("blind.onnx", [grey, helper.make_node("Sub", ["grey", "grey"], ["y"])])
    write_detector("other.onnx", [helper.make_node("GlobalMaxPool", ["x"], ["y"])])
    assert len(cli(f"{READ} in/a.png --detector ink.onnx")["text"].splitlines()) == 3
    assert cli(f"{READ} in/a.png --detector blind.onnx")["text"] == ""
    for name, message in (("other.onnx", "for each pixel"), ("in/a.png", "cannot be loaded")):
        assert message in cli(f"{READ} in/a.png --detector {name}", 1)["findings"][0]["message"]


def test_words_that_the_model_cannot_spell_are_reported(cli):
    Path("words.txt").write_bytes("\ufeffSHAKE\r\n\r\nZEBRA\r\n".encode())
    (finding,) = cli(f"{READ} in/a.png --user-words words.txt")["findings"]
    assert finding["severity"] == "warning" and "1 word, such as 'ZEBRA'" in finding["message"]


@pytest.mark.parametrize("options", ["--format pdf", "--skip-existing", "--line --layout block", "--like-tesseract"])
def test_wrong_usage(cli, options):
    assert cli(f"{READ} in {options}", 2)["findings"][0]["severity"] == "error"


def test_python_takes_files_images_and_arrays(cli):
    model = netwright.load("toy.traineddata", threads=2)
    read = model.read("in/a.png", turn=False, dpi=123)
    assert (read.width, read.height, read.dpi, len(read.lines)) == (400, 300, 123, 3)
    assert np.abs(np.array(read.lines[1].box) - (52, 100, 356, 120)).max() <= 3
    for image in (page(), np.asarray(page().convert("RGBA"))):
        assert model.read(image, turn=False).blocks == read.blocks
    assert [len(each.lines) for each in model.read_pages("in/sub/b.tif", turn=False)] == [1, 0, 2]
    for bad, message in (("in/sub/b.tif", "read_pages"), (np.zeros(5), "not an image")):
        with pytest.raises(netwright.NetwrightError, match=message):
            model.read(bad)


def test_lines_and_images_stay_in_step_whatever_the_options(cli):
    page(1).crop((40, 30, 380, 70)).save("line.png")
    page(0).save("blank.png")
    text = cli(f"{READ} missing.png blank.png line.png --line --save-lines lines", 1)["text"]
    assert text == f"\n\n{Path('lines/line_0001_001.gt.txt').read_text().strip()}"


@pytest.mark.parametrize("option", ["", "--like-tesseract"])
def test_a_line_reads_the_same_in_every_format_in_eval_and_in_python(cli, option):
    images = sorted(write_lines(Path("lines"), 6, seed=5).glob("*.png"))
    for number, path in enumerate(images):  # from as it was trained on to far too loose
        ImageOps.expand(Image.open(path), 3 * number, 255).save(path)
    texts = cli(f"{READ} lines --line {option}")["text"].split("\n")
    cli(f"{READ} lines --line {option} -o out --format txt --format tsv --format alto")
    for path, text in zip(images, texts, strict=True):
        result = Path("out", path.name)
        words = [row.split("\t")[-1] for row in result.with_suffix(".tsv").read_text().splitlines() if row[0] == "5"]
        assert result.with_suffix(".txt").read_text().split() == words == text.split()
        assert re.findall('CONTENT="(.*?)"', result.with_suffix(".xml").read_text()) == words
    assert netwright.load("toy.traineddata").read_lines(images, like_tesseract=bool(option)) == texts
    truths = [path.with_suffix(".gt.txt").read_text().strip() for path in images]
    errors = sum(map(Levenshtein.distance, truths, texts))
    assert cli(f"ocr eval toy.traineddata lines {option}")["cer"] == errors / len("".join(truths))


def test_a_faint_line_is_read_and_a_blank_one_is_not(cli):
    line = np.asarray(Image.open(write_lines(Path("lines"), 1) / "0000.png"))
    texts = netwright.load("toy.traineddata").read_lines([line // 12 + 230, np.full_like(line, 240)])
    assert texts == [Path("lines/0000.gt.txt").read_text().strip(), ""]


def test_a_continued_batch_of_lines_is_read_as_it_was_begun(cli):
    for name in ("one.png", "two.png"):
        page(1).crop((40, 30, 380, 70)).save(name)
    (first,) = cli(f"{READ} one.png --line -o out")["readings"]
    assert cli(f"{READ} one.png two.png --line -o out --skip-existing")["readings"] == [{**first, "path": "two.png"}]
    assert cli(f"{READ} one.png two.png --line -o out --skip-existing")["pages"] == 0

"""The `tesseract` drop-in, on the toy model."""

import io
import shlex
import sys
from contextlib import suppress
from pathlib import Path

import pypdfium2
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from toy import write_lines
from toy_model import write_toy_model

from netwright.cli import main
from netwright.cli.dropin.__main__ import run
from netwright.cli.dropin.tesseract_options import parse
from netwright.diagnostics.findings import NetwrightError

TOY = "-l toy --tessdata-dir . --psm 13"


@pytest.fixture
def tesseract(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    write_toy_model(tmp_path)
    write_lines(tmp_path, 2)

    def tesseract(command, status=0):
        assert run(["tesseract", *shlex.split(command)]) == status
        return capsys.readouterr()

    return tesseract


def outputs():
    return sorted(path.name for path in Path().glob("out*"))


@pytest.mark.parametrize(
    ("options", "suffixes"),
    [
        ("", "txt"),
        ("-c tessedit_create_tsv=1", "tsv"),
        ("-c tessedit_create_alto=T -c tessedit_create_page_xml=true", "page.xml xml"),
        ("-c tessedit_create_pdf=0 hocr pdf txt", "hocr txt"),
    ],
)
def test_formats_are_chosen_as_in_stock(tesseract, options, suffixes):
    assert tesseract(f"0000.png out.a {TOY} {options}") == ("", "")
    assert outputs() == [f"out.a.{suffix}" for suffix in suffixes.split()]


def test_stdin_lists_and_single_pages(tesseract, monkeypatch):
    first, second = (tesseract(f"{name} stdout {TOY}").out for name in ("0000.png", "0001.png"))
    assert len({"", first, second}) == 3
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(Path("0001.png").read_bytes())))
    assert tesseract(f"- - {TOY}").out == second
    Path("list.txt").write_bytes(b"\xef\xbb\xbf0000.png\r\n\r\n0001.png")
    assert tesseract(f"list.txt - {TOY}").out == f"{first}\f{second}"
    assert tesseract(f"list.txt - {TOY} -c tessedit_page_number=1").out == second
    assert "has 2 pages" in tesseract(f"list.txt - {TOY} -c tessedit_page_number=2", status=1).err


def test_character_lists_restrict_the_text(tesseract):
    def letters(options=""):
        return set("".join(tesseract(f"0000.png - {TOY} {options}").out.split()))

    assert letters() > {"E"}
    assert letters("-c tessedit_char_whitelist=E") == {"E"}
    assert letters("-c tessedit_char_blacklist=E") & {"E", "A"} == {"A"}
    assert letters("-c tessedit_char_blacklist=EA -c tessedit_char_unblacklist=E") & {"E", "A"} == {"E"}


def test_dpi_sizes_a_pdf_and_a_config_file_leaves_its_image_out(tesseract):
    Path("bare").write_bytes(b"# no image\r\n\r\ntextonly_pdf\t1\r\ntessedit_create_pdf 1")
    for config, images in (("pdf", 1), ("bare", 0)):
        tesseract(f"0000.png out {TOY} --dpi 144 {config}")
        (page,) = pypdfium2.PdfDocument(Path("out.pdf").read_bytes())
        assert page.get_size() == tuple(side / 2 for side in Image.open("0000.png").size)
        assert len(list(page.get_objects([pypdfium2.raw.FPDF_PAGEOBJ_IMAGE]))) == images


def test_what_has_no_effect_is_reported_unless_quiet(tesseract):
    options = "-c load_system_dawg=0 --user-patterns p hcor"
    printed = tesseract(f"0000.png out {TOY} {options}").err
    assert all(f"{name} is ignored" in printed for name in ("-c load_system_dawg", "--user-patterns", "hcor:"))
    assert tesseract(f"0000.png out {TOY} {options} quiet").err == ""


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("0000.png", "the output's base"),
        (f"missing.png out {TOY}", "missing.png: cannot be read"),
        (f"0000.gt.txt out {TOY}", "not an image"),
        (f"0000.png 0000.png/out {TOY}", "cannot be written"),
        ("0000.png out -l nowhere", "installed language"),
        ("0000.png out -l eng --tessdata-dir .", "one of those there: toy."),
        (f"0000.png out {TOY} --loglevel quiet", "FATAL, OFF"),
        (f"0000.png out {TOY} --psm=6", "--psm 6"),
        (f"0000.png out {TOY} --psm 5", "mode 5"),
        (f"0000.png out {TOY} --psm 14", "from 0 to 13"),
        (f"0000.png out {TOY} --oem 0", "legacy engine"),
        (f"0000.png out {TOY} batch.nochop lstmbox", "cannot honour the config lstmbox"),
        (f"0000.png out {TOY} lstm.train", "the real tesseract"),
        (f"0000.png out {TOY} -psm 6", "--psm"),
        (f"0000.png out {TOY} -c textonly_pdf", "has no value"),
        (f"0000.png out {TOY} --dpi", "missing its value"),
    ],
)
def test_mistakes_leave_a_message_and_no_file(tesseract, command, cause):
    assert cause in tesseract(command, status=1).err
    assert outputs() == []


def test_a_result_never_replaces_the_input(tesseract):
    tesseract(f"0000.png scan {TOY} pdf")
    before = Path("scan.pdf").read_bytes()
    assert "is an input" in tesseract(f"scan.pdf ./scan {TOY} pdf", status=1).err
    assert Path("scan.pdf").read_bytes() == before


@pytest.mark.parametrize(
    ("command", "victim"),
    [
        ("list.txt list", "list.txt"),
        ("list.txt link", "0000.png"),
        ("0000.png words --user-words words.txt", "words.txt"),
        ("0000.png config config.txt", "config.txt"),
        ("0000.png model --psm 0", "toy.traineddata"),
    ],
)
def test_nor_any_other_file_that_is_read(tesseract, command, victim):
    for name, text in {"list.txt": "0000.png", "words.txt": "BOX", "config.txt": "# empty"}.items():
        Path(name).write_text(text)
    Path("link.txt").hardlink_to("0000.png")
    Path("model.osd").hardlink_to("toy.traineddata")
    before = Path(victim).read_bytes()
    assert "is an input" in tesseract(f"{TOY} {command}", status=1).err
    assert Path(victim).read_bytes() == before


def test_other_files_are_replaced_as_stock_does(tesseract):
    Path("out.txt").write_text("older")
    assert tesseract(f"0000.png out {TOY}") == ("", "")
    assert outputs() == ["out.txt"] and Path("out.txt").read_text() == Path("0000.gt.txt").read_text()


def test_tessdata_prefix_is_the_only_place_to_look(tesseract, monkeypatch):
    Path("only/a/b").mkdir(parents=True)
    Path("toy.traineddata").rename("only/a/b/toy.traineddata")
    monkeypatch.setenv("TESSDATA_PREFIX", "only")
    assert tesseract("--list-langs").out == 'List of available languages in "only/" (1):\na/b/toy\n'
    assert "installed language" in tesseract("0000.png -", status=1).err
    printed = tesseract("0000.png - --psm 13 -l eng+a/b/toy")
    assert printed.out == Path("0000.gt.txt").read_text() and printed.err.startswith("warning: eng")
    assert "no model" in tesseract("0000.png - -l a/b/toy+~a/b/toy", status=1).err
    monkeypatch.setenv("TESSDATA_PREFIX", "nowhere")
    assert "nowhere: is ignored" in tesseract("--list-langs").err


def test_a_format_that_the_mode_leaves_out_is_reported(tesseract):
    assert "no pdf is written" in tesseract(f"0000.png out {TOY} --psm 0 pdf").err
    assert outputs() == ["out.osd"]


def test_the_shim_finds_the_models_of_the_tesseract_that_it_hides(tesseract, monkeypatch, capsys):
    for folder in ("shims", "prefix/bin"):
        assert main.run(["shims", folder, "--tesseract"]) == 0
    assert main.run(["shims", "shims"]) == 0
    assert "shims/tesseract: is still there" in capsys.readouterr().err
    Path("prefix/share/tessdata").mkdir(parents=True)
    Path("toy.traineddata").rename("prefix/share/tessdata/toy.traineddata")
    monkeypatch.setenv("PATH", "shims:prefix/bin")
    assert tesseract("0000.png - -l toy --psm 13").out.strip()


def test_what_callers_ask_first(tesseract):
    assert tesseract("--version").out.startswith("tesseract 5.3.0\n netwright ")
    assert tesseract("--list-langs --tessdata-dir .").out == 'List of available languages in "./" (1):\ntoy\n'
    assert "--psm" in tesseract("").out


WORDS = ["a", "-", "-l", "-c", "--psm", "--dpi", "--oem", "pdf", "6", "-1", "textonly_pdf=", "tessedit_page_number=9"]


@given(st.lists(st.sampled_from(WORDS) | st.text(max_size=5), max_size=8))
def test_any_command_line_is_understood_or_refused(arguments):
    with suppress(NetwrightError):
        request = parse(arguments)
        assert 0 <= request.mode <= 13
        assert set(request.words) <= set(arguments)

import json
import shutil
from pathlib import Path

import pytest
from PIL import Image
from reviewing import SANS, reviewing, write_page

from netwright import NetwrightError, ocr
from netwright.cli.main import run
from netwright.pages.alignment import job


@pytest.fixture
def lines(tmp_path, monkeypatch):
    """The true lines of pages/, whose texts lack each page's first line."""
    monkeypatch.chdir(tmp_path)
    truth = []
    for seed in range(2):
        texts = write_page(Path(f"pages/p {seed}.png"), seed)[1:]
        Path(f"pages/p {seed}.gt.txt").write_text(" ".join(texts), encoding="utf-8-sig")
        truth += texts
    return truth


def align(**options):
    return ocr.align("pages", "out", model=SANS, threads=1, **options)


def texts(folder="out"):
    return [path.read_text().strip() for path in sorted(Path(folder).glob("*.gt.txt"))]


def test_sure_lines_are_written_and_the_rest_is_left_for_review(lines, capfd):
    assert run(["ocr", "align", "pages", "--model", str(SANS), "--output", "out", "--json", "--threads", "1"]) == 0
    printed = json.loads(capfd.readouterr().out)
    assert (printed["lines"], printed["unmatched_lines"], texts()) == (14, 2, lines)
    scored = ocr.evaluate(SANS, "out", threads=1)
    assert (scored.lines, scored.skipped_lines) == (14, 2) and scored.cer < 0.1
    with reviewing("out", SANS) as client:
        assert set(client.by_name()) == {"p 0_0001_001.png", "p 1_0001_001.png"}
        assert client.ask("GET", f"lines/{client.lines()[0]['id']}/page")[1].startswith(b"\xff\xd8")


def test_aligning_again_follows_the_page_but_keeps_corrections(lines):
    align()
    Path("out/p 0_0001_002.gt.txt").write_text("corrected\n")
    Path("pages/p 1.gt.txt").write_text(" ".join(lines[7:-1]) + ".")
    assert align().lines == 13
    assert texts() == ["corrected", *lines[1:-2], f"{lines[-2]}."]
    assert len(list(Path("out").glob("*.png"))) == 16
    align(overwrite=True)
    assert texts()[0] == lines[0]


def test_no_file_of_the_users_is_replaced(lines):
    Path("out").mkdir()
    Path("out/p 0_0001_002.gt.txt").write_text("mine")
    align(overwrite=True)
    assert sorted(texts()) == sorted(["mine", *lines])
    (output := Path("out/p 1_0001_002.gt.txt")).unlink()
    output.symlink_to(Path("pages/p 1.gt.txt").resolve())
    with pytest.raises(NetwrightError, match="is an input of this command"):
        align(overwrite=True)


def test_bad_pages_are_named_and_the_others_are_aligned(lines):
    for name, text in (("utf16", "a text".encode("utf-16")), ("empty", b"\n"), ("other", b"zzz qqq"), ("bare", None)):
        shutil.copy("pages/p 0.png", f"pages/{name}.png") if name != "other" else write_page(Path("pages/other.png"), 9)
        if text:
            Path(f"pages/{name}.gt.txt").write_bytes(text)
    result = align()
    said = {Path(finding.path).name: finding.message for finding in result.findings}
    assert result.lines == 14 and "not UTF-8" in said["utf16.gt.txt"] and "is empty" in said["empty.gt.txt"]
    assert "no transcription" in said["bare.png"] and "less than half" in said["other.png"]


def test_the_pages_of_one_file_share_its_text(lines):
    first, second = (Image.open(f"pages/p {seed}.png") for seed in range(2))
    first.save("book.tif", save_all=True, append_images=[second])
    Path("book.gt.txt").write_text(" ".join(lines))
    assert ocr.align("book.tif", "out", model=SANS, threads=1).pages == 2 and texts() == lines


def test_a_poor_model_is_trained_and_the_pages_are_aligned_again(lines, monkeypatch):
    for name, value in (("_ENOUGH_MATCHED", 2), ("_POOR_CER", -1), ("_LINES_TRAINED", 14)):
        monkeypatch.setattr(job, name, value)
    assert align(train=False).trainings == 0
    assert align().trainings == 1 and texts() == lines


def test_training_takes_the_lines_that_were_aligned_into_a_subfolder(lines):
    ocr.align("pages", "pages/cut", model=SANS, threads=1)
    result = ocr.train("pages", "new.traineddata", from_model=SANS, epochs=1, threads=1)
    assert result.skipped_lines == 0 and not texts("new.traineddata.lines")


def test_training_aligns_pages_by_itself_and_continues(lines):
    options = {"from_model": SANS, "epochs": 1, "threads": 1}
    first = ocr.train("pages", "pages/new.traineddata", **options)
    assert any("2 pages gave 14 lines, and 2 are left out" in finding.message for finding in first.findings)
    assert first.skipped_lines == 0 and texts("pages/new.traineddata.lines") == lines
    assert ocr.train("pages", "pages/new.traineddata", **options).lines_seen == first.lines_seen
    with pytest.raises(NetwrightError, match="Add --from"):
        ocr.train("pages/p 0.png", "scratch.traineddata")


@pytest.mark.parametrize("copy", ["pages/a.png", "pages/z.png", "pages/below/p 0.png"])
def test_a_copy_of_a_page_with_another_text_takes_no_pairs_away(lines, copy):
    Path(copy).parent.mkdir(exist_ok=True)
    shutil.copy("pages/p 0.png", copy)
    Path(copy).with_suffix(".gt.txt").write_text("zzz qqq")
    result = align()
    assert (result.lines, result.unmatched_lines, sorted(texts())) == (14, 2, sorted(lines))
    result = ocr.align(copy, "out", model=SANS, threads=1, overwrite=True)
    assert sorted(texts()) == sorted(lines)
    assert any("another transcription" in finding.message for finding in result.findings)


def test_a_copys_text_replaces_the_first_only_when_asked_to(lines):
    align()
    shutil.copy("pages/p 0.png", "copy.png")
    Path("copy.gt.txt").write_text(" ".join(lines[:7]) + ".")
    for overwrite, end in ((False, ""), (True, ".")):
        ocr.align("copy.png", "out", model=SANS, threads=1, overwrite=overwrite)
        assert texts()[6] == lines[6] + end


def test_a_page_that_a_file_has_twice_keeps_its_pairs(lines):
    page = Image.open("pages/p 0.png")
    page.save("book.tif", save_all=True, append_images=[page.copy()])
    Path("book.gt.txt").write_text(" ".join(lines[:7]))
    assert ocr.align("book.tif", "out", model=SANS, threads=1).lines == 7 and texts() == lines[:7]


def test_a_blank_page_may_have_an_empty_text(tmp_path):
    Image.new("L", (400, 400), 255).save(tmp_path / "blank.png")
    (tmp_path / "blank.gt.txt").touch()
    result = ocr.align(tmp_path / "blank.png", tmp_path / "out", model=SANS, threads=1)
    assert (result.pages, result.lines, result.findings) == (1, 0, ())

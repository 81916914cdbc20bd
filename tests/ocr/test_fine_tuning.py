"""Training from a text and fonts, keeping what a start model could read, and small sets."""

import json
import shutil
from itertools import product

import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageFont, ImageOps
from toy import ALPHABET, write_lines
from training.curve import Heard

from netwright import NetwrightError, ocr
from netwright.cli.main import run
from netwright.formats.tesseract.model import read_model
from netwright.ocr.rendering.fonts import embedded_font
from netwright.ocr.training import evaluation, task

SPEC = "[1,16,0,1 Ct3,3,8 Mp2,2 S8,1 Lbx24 O1c]"
WORDS = ["".join(letters) for letters in product(ALPHABET, repeat=3)]


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    """A machine with one font, and a model with a dictionary that was trained on that font."""
    folder = tmp_path_factory.mktemp("home")
    (folder / "fonts").mkdir()
    (folder / "fonts/only.otf").write_bytes(embedded_font().data)
    (folder / "words.txt").write_text("\n".join(np.random.default_rng(0).permutation(WORDS)))
    options = {"text": folder / "words.txt", "fonts": folder / "fonts", "wordlist": folder / "words.txt"}
    result = ocr.train([], folder / "start.traineddata", spec=SPEC, epochs=2, threads=1, **options)
    assert result.cer < 0.05
    return folder


@pytest.fixture(autouse=True)
def machine(home, monkeypatch):
    for name in ("XDG_DATA_DIRS", "XDG_DATA_HOME", "HOME"):
        monkeypatch.setenv(name, str(home))


@pytest.fixture
def lines(tmp_path):
    """Only two of the model's letters, and a new one."""
    (folder := tmp_path / "lines").mkdir()
    random, font = np.random.default_rng(0), ImageFont.load_default(20)
    for index in range(30):
        text = "".join(random.choice(list("AB7"), 8))
        image = Image.new("L", (round(font.getlength(text)) + 12, 24), 255)
        ImageDraw.Draw(image).text((6, 0), text, fill=0, font=font)
        image.save(folder / f"{index}.png")
        (folder / f"{index}.gt.txt").write_text(text)
    return folder


@pytest.fixture
def tune(home, lines, tmp_path):
    def tune(name="tuned", **options):
        defaults = {"from_model": home / "start.traineddata", "epochs": 16, "threads": 1}
        return ocr.train(lines, tmp_path / f"{name}.traineddata", **defaults | options)

    return tune


def said(result, words):
    return any(words in finding.message for finding in result.findings)


def test_a_model_from_text_and_fonts_reads_a_drawn_line(home, tmp_path):
    image = Image.new("L", (260, 40), 255)
    ImageDraw.Draw(image).text((8, 2), "BOX HAS SEA", fill=0, font=ImageFont.load_default(30))
    image.save(tmp_path / "a.png")
    (tmp_path / "a.gt.txt").write_text("BOX HAS SEA")
    assert ocr.evaluate(home / "start.traineddata", tmp_path / "a.png").cer == 0


def test_fine_tuning_keeps_the_start_models_range_unless_told_to_forget(tune):
    kept, forgot = tune(), tune("forgot", forget=True, learning_rate=0.02)
    assert max(kept.cer, forgot.cer) < 0.05 < 0.2 < kept.start_cer == forgot.start_cer
    assert kept.start_general_cer == forgot.start_general_cer < 0.1
    assert kept.general_cer < kept.start_general_cer + 0.02 < forgot.general_cer - 0.05
    assert said(kept, "keeps its range") and said(forgot, "worse than its start") and not said(forgot, "keeps")
    report = (kept.run_dir / "report.html").read_text()
    assert f"<td class=n>{kept.start_cer:.2%}<td class=n>{kept.cer:.2%}" in report and "general text" in report


def test_a_model_that_has_forgotten_all_the_same_is_no_success(tune, monkeypatch):
    monkeypatch.setattr(evaluation, "_CLEARLY_FORGOTTEN", -1)
    with pytest.raises(NetwrightError, match="worse than its start"):
        tune(epochs=2)


def test_without_fonts_the_weights_stay_near_the_start_and_it_is_said(home, tune, tmp_path, monkeypatch):
    def distance(result):
        layers = (read_model(path).recogniser.network.children[1] for path in (result.output, start))
        new, old = (next(matrix for part in layer.walk() for matrix in part.matrices).values() for layer in layers)
        return np.abs(new - old).mean()

    start = home / "start.traineddata"
    for name in ("XDG_DATA_DIRS", "XDG_DATA_HOME", "HOME"):
        monkeypatch.setenv(name, str(tmp_path))
    held, free = tune(learning_rate=0.02), tune("free", forget=True, learning_rate=0.02)
    assert said(held, "no font on this machine") and held.general_cer is None and held.cer < 0.1
    assert distance(held) < 0.7 * distance(free)


def test_a_small_set_stops_by_itself_ends_on_all_its_lines_and_gives_an_interval(tune, monkeypatch):
    load, seen = task.LineTask.load, {}
    monkeypatch.setattr(
        task.LineTask, "load", lambda *given: seen.update(dict.fromkeys(given[1], given[2])) or load(*given)
    )
    result = tune(epochs=None)
    assert sorted(seen) == list(range(30)) and min(seen.values()) > result.lines_seen - 2 * 30
    low, high = result.cer_interval
    assert low <= result.cer < high < result.start_cer and said(result, "6 lines, too few")


@pytest.mark.parametrize("step", [20, 45])
def test_resuming_is_exact_before_and_after_the_held_out_lines_join(tune, step):
    whole = tune("whole", epochs=9)
    assert tune(epochs=9, listener=Heard(stop_after=step)).signal
    resumed = tune(epochs=9)
    assert resumed.output.read_bytes() == whole.output.read_bytes()
    assert (resumed.cer, resumed.start_cer, resumed.general_cer) == (whole.cer, whole.start_cer, whole.general_cer)


def test_a_text_beside_real_lines_adds_its_characters(home, tmp_path, capsys):
    (tmp_path / "text.txt").write_text("7 A7 77B \u4e2d")
    arguments = ["--text", tmp_path / "text.txt", "--font", home / "fonts/only.otf", "-o", tmp_path / "a.traineddata"]
    arguments += [write_lines(tmp_path / "toy", 20), "--spec", SPEC, "--epochs", 1, "--threads", 1, "--json"]
    assert run(["ocr", "train", *map(str, arguments)]) == 0
    result = json.loads(capsys.readouterr().out)
    assert result["start_cer"] is result["general_cer"] is result["start_general_cer"] is None
    assert "1 of 4 words have characters that no font has" in str(result["findings"])
    assert not read_model(tmp_path / "a.traineddata").alphabet.missing("7AB")


def test_a_run_from_text_is_not_continued_with_another_text(home, tmp_path):
    text = shutil.copy(home / "words.txt", tmp_path / "text.txt")
    options = {"text": text, "spec": SPEC, "epochs": 0.01, "threads": 1}
    ocr.train([], tmp_path / "a.traineddata", **options)
    text.write_text(text.read_text()[::-1])
    with pytest.raises(NetwrightError, match="--text was 512 words in 1 font"):
        ocr.train([], tmp_path / "a.traineddata", **options)


@pytest.mark.parametrize(
    ("content", "words"), [(b" \n", "no word"), (b"a\n\x00b", "line 2"), ("中文 文".encode(), "no font has")]
)
def test_a_text_that_cannot_be_rendered_is_refused(tmp_path, content, words):
    (tmp_path / "text.txt").write_bytes(content)
    with pytest.raises(NetwrightError, match=words):
        ocr.train([], tmp_path / "a.traineddata", text=tmp_path / "text.txt")
    assert [path.name for path in tmp_path.iterdir()] == ["text.txt"]


def test_lines_that_the_start_model_already_reads_change_it_less(home, tmp_path, monkeypatch):
    def change(name):
        result = ocr.train(known, tmp_path / f"{name}.traineddata", from_model=start, epochs=8, threads=1)
        new, old = (read_model(path).recogniser.network.last.matrices[0].values() for path in (result.output, start))
        return np.abs(new - old).mean()

    (tmp_path / "known.txt").write_text("\n".join(WORDS[::20]))
    start, known = home / "start.traineddata", ocr.render(tmp_path / "known.txt", tmp_path / "known", wear=0).output
    blended = change("blended")
    monkeypatch.setattr(task, "_BLEND_SHARES", ())
    assert 0 < blended < 0.75 * change("unblended")


def test_a_text_alone_adds_a_character_to_a_model(home, tmp_path):
    (tmp_path / "text.txt").write_text("7 A7 77B BOX 7SEA")
    options = {"from_model": home / "start.traineddata", "epochs": 1, "threads": 1}
    result = ocr.train([], tmp_path / "a.traineddata", text=tmp_path / "text.txt", **options)
    assert result.cer < 0.05 < 0.15 < result.start_cer


def test_a_font_that_is_installed_later_does_not_stop_a_run(home, tmp_path, monkeypatch):
    options = {"text": home / "words.txt", "spec": SPEC, "threads": 1}
    ocr.train([], tmp_path / "a.traineddata", epochs=0.01, **options)
    shutil.copytree(home / "fonts", tmp_path / "fonts")
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path))
    assert said(ocr.train([], tmp_path / "a.traineddata", epochs=0.02, **options), "continuing from")


def test_light_lines_are_inverted_as_the_readers_invert_them(lines, tune):
    dark = tune("dark", epochs=2)
    for path in lines.glob("*.png"):
        ImageOps.invert(Image.open(path)).save(path)
    assert tune(epochs=2).start_cer == pytest.approx(dark.start_cer, abs=0.2) and dark.start_cer < 0.6
    assert json.loads((lines.parent / "tuned.traineddata.run/run.json").read_text())["resolved"]["inverts"]


def test_a_shorter_run_keeps_the_model_whose_run_folder_is_gone(tune):
    first = tune(epochs=2)
    trained = first.output.read_bytes()
    shutil.rmtree(first.run_dir)
    assert tune(epochs=0.5).output.with_suffix(".traineddata.~1~").read_bytes() == trained


def test_a_run_cannot_start_from_the_model_in_its_own_folder(tune):
    best = tune(epochs=0.5).run_dir / "best.traineddata"
    with pytest.raises(NetwrightError, match="is an input"):
        tune(from_model=best, restart=True)

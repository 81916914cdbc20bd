"""`ocr.train` on toy lines: every form of data, network and start, and what it refuses."""

import json
import shutil
from functools import partial

import numpy as np
import pytest
from PIL import Image
from toy import ALPHABET, TINY_SPEC, write_lines
from toy_model import WORDS, write_starter, write_toy_model

import netwright
from netwright import NetwrightError, ocr
from netwright.files.binary import Reader
from netwright.formats.tesseract.dawg import read_dawg
from netwright.formats.tesseract.lstmf import line_record, write_lstmf
from netwright.formats.tesseract.model import read_model
from netwright.formats.tesseract.naming import spec_of
from netwright.ocr.dictionary import WORD_PART, build_dictionaries

FROZEN = {"learning_rate": 1e-12, "spec": None}


@pytest.fixture
def lines(tmp_path):
    return write_lines(tmp_path / "lines", 20, seed=1)


@pytest.fixture
def model(tmp_path):
    return write_toy_model(tmp_path)


@pytest.fixture
def train(tmp_path):
    def train(data, name="out.traineddata", **options):
        return ocr.train(data, tmp_path / name, **{"spec": TINY_SPEC, "epochs": 1, "threads": 1, **options})

    return train


def said(result, words):
    return [finding for finding in result.findings if words in finding.message]


def weights(path, layers=slice(None)):
    children = read_model(path).recogniser.network.children[layers]
    return [matrix.values() for child in children for layer in child.walk() for matrix in layer.matrices]


def words_of(model):
    texts = [unichar.text for unichar in model.alphabet.unicharset.unichars]
    return {"".join(texts[index] for index in ids) for ids in read_dawg(Reader(model.parts[WORD_PART], None)).words()}


def losses(result):
    records = map(json.loads, (result.run_dir / "metrics.jsonl").read_text().splitlines())
    return [record["held_out_loss"] for record in records if "held_out_loss" in record]


def test_every_form_of_data_trains_the_same_model(tmp_path, lines, train):
    images = sorted(lines.glob("*.png"))
    pairs = [(np.asarray(Image.open(each)), each.with_suffix(".gt.txt").read_text().strip()) for each in images]
    (tmp_path / "list.txt").write_text("".join(f"lines/{image.name}\n" for image in images))
    write_lstmf(tmp_path / "all.lstmf", [line_record(*pair) for pair in pairs])
    (tmp_path / "lstmf.txt").write_text("all.lstmf\n")
    sheet, page, alto = Image.new("L", (100, 400), 255), "", ""
    for top, (pixels, text) in zip(range(0, 400, 20), pairs, strict=True):
        sheet.paste(Image.fromarray(pixels), (0, top))
        right = pixels.shape[1] - 1
        page += f'<TextLine><Coords points="0,{top} {right},{top} {right},{top + 15} 0,{top + 15}"/>'
        page += f"<TextEquiv><Unicode>{text}</Unicode></TextEquiv></TextLine>"
        alto += f'<TextLine HPOS="0" VPOS="{top}" WIDTH="{right + 1}" HEIGHT="16"><String CONTENT="{text}"/></TextLine>'
    sheet.save(tmp_path / "sheet.png")
    (tmp_path / "page.xml").write_text(f'<PcGts><Page imageFilename="sheet.png">{page}</Page></PcGts>')
    source = "<sourceImageInformation><fileName>sheet.png</fileName></sourceImageInformation>"
    (tmp_path / "alto.xml").write_text(
        f"<alto><Description>{source}</Description><Layout><Page>{alto}</Page></Layout></alto>"
    )
    train = partial(train, augment=False)  # which would show a page's lines among their neighbours
    expected = train(lines).output.read_bytes()
    for name in ("list.txt", "all.lstmf", "lstmf.txt", "page.xml", "alto.xml"):
        assert train(tmp_path / name, f"{name}.traineddata").output.read_bytes() == expected, name
    assert train(images, "images.traineddata").output.read_bytes() == expected


@pytest.mark.parametrize(
    "spec",
    [
        "[1,0,0,1 Ct5,5,4 Ct3,3,4 Mp3,3 Lfys8 Lfx8 Lbx4 Lby4 Lrx8 Lfx8 O1c105]",
        "[1,16,0,3 Cr3,3,4 Mp2,2 Lrys8 Lbx8 O1c]",
        "[1,1,0,16 S1,2 Cs1,3,8 Lfx8 O1c]",
        "[1,16,88,1 Cl3,3,4 Mp4,2 Lbys4 O1c]",
        "1,16,0,1[Mp2,2 (Cn1,1,4 Ry Cp3,3,4) R2Lfys4 Rx[Lfx8] Cm1,1,8 O1c]",
        "[1,16,0,1 S8,8 L2xy2 O1c]",
        "[1,16,0,1 S8,8 L2yx2 O1c]",
        "[1,16,0,1 S16,4 LS8]",
        "[1,16,0,1 S16,4 LE8]",
        "[1,16,0,1 S16,4 Lfx8 O1s]",
        "[1,16,0,1 S8,4 Ct3,3,8 O2c]",
        "[1,0,0,1 S8,4 Lfy8 O2s]",
    ],
)
def test_every_family_of_layers_trains_and_is_written(lines, train, spec):
    result = train(lines, spec=spec, epochs=3, eval_data=lines, batch_size=20, learning_rate=0.001)
    assert result.skipped_steps == result.skipped_lines == 0
    first, last = losses(result)
    assert first != last == pytest.approx(first, rel=0.1)
    assert ocr.evaluate(result.output, lines, threads=1).lines == 20


def test_a_network_over_the_whole_image_learns_single_characters(lines, train):
    for text in lines.glob("*.gt.txt"):
        text.write_text(text.read_text()[0])
    result = train(lines, spec="[1,16,16,1 Ft16 O0s]", epochs=30, eval_data=lines, augment=False)
    assert result.cer == ocr.evaluate(result.output, lines).cer == 0


@pytest.mark.parametrize("form", ["float", "int8", "lstm"])
def test_new_characters_leave_the_old_ones_and_the_dictionary_as_they_were(tmp_path, lines, model, train, form):
    start = ocr.convert(model, tmp_path / f"start.{'lstm' if form == 'lstm' else 'traineddata'}", int8=form == "int8")
    images = sorted(lines.glob("*.png"))
    # Enough to need another bit in each edge of the dictionary.
    (lines / "0000.gt.txt").write_text("éñ中あक한ß", "utf-8")
    result = train(lines, from_model=start.output, **FROZEN)
    tuned = read_model(result.output)
    assert said(result, "lacks 7 characters") and tuned.alphabet.classes == 17 and not tuned.recogniser.is_int8
    assert tuned.alphabet.encode(ALPHABET) == read_model(model).alphabet.encode(ALPHABET)
    assert netwright.load(result.output).read_lines(images) == netwright.load(start.output).read_lines(images)
    if form != "lstm":
        assert set(WORDS) < words_of(tuned) and "éñ中あक한ß" in words_of(tuned)


def test_fine_tuning_learns_a_new_character(lines, model, train):
    for text in lines.glob("*.gt.txt"):
        text.write_text(text.read_text().replace("X", "×"), "utf-8")
    result = train(lines, from_model=model, spec=None, epochs=50, eval_data=lines, learning_rate=0.01)
    assert ocr.evaluate(result.output, lines).cer < 0.03 < ocr.evaluate(model, lines).cer


def test_a_lone_network_keeps_all_but_its_output(tmp_path, lines, model, train):
    (tmp_path / "lone.lstm").write_bytes(read_model(model).recogniser.to_bytes())
    result = train(lines, from_model=tmp_path / "lone.lstm", **FROZEN)
    assert said(result, "output layer starts anew")
    np.testing.assert_allclose(weights(result.output)[1], weights(model)[1], atol=1e-6)
    assert not np.allclose(weights(result.output)[-1], weights(model)[-1])


def test_a_starter_gives_its_characters_and_dictionaries(tmp_path, lines, model, train):
    trained = read_model(train(lines, from_model=write_starter(model, tmp_path / "starter.traineddata")).output)
    assert trained.alphabet == read_model(model).alphabet
    assert words_of(trained) >= set(WORDS)


def test_append_index_keeps_the_layers_below(lines, model, train):
    result = train(lines, from_model=model, append_index=3, spec="[Lbx4 O1c]", learning_rate=1e-12)
    assert spec_of(read_model(result.output).recogniser.network) == "[1,16,0,1 Ct3,3,8 Mp2,2 S8,1 Lbx4 O1c10]"
    np.testing.assert_allclose(weights(result.output)[0], weights(model)[0], atol=1e-6)


def test_a_word_list_becomes_a_dictionary(tmp_path, lines, train):
    assert WORD_PART not in read_model(train(lines).output).parts
    (tmp_path / "words.txt").write_text("BOSS\nquiz\n")
    result = train(lines, wordlist=tmp_path / "words.txt")
    trained = read_model(result.output)
    assert said(result, "leaves out 1 word")
    assert trained.parts[WORD_PART] == build_dictionaries(["BOSS"], trained.alphabet, None)[0][WORD_PART]


def test_each_option_changes_the_training(lines, train):
    changes = [{}, {"seed": 1}, {"augment": False}, {"batch_size": 3}, {"learning_rate": 0.001}, {"epochs": 2}]
    results = [train(lines, f"{index}.traineddata", **change) for index, change in enumerate(changes)]
    assert len({losses(result)[-1] for result in results}) == len(changes)
    assert results[-1].lines_seen == 2 * results[0].lines_seen == 32
    assert losses(train(lines, "again.traineddata")) == losses(results[0])


def test_a_spent_time_budget_ends_the_run_and_says_that_the_model_cannot_read(lines, train):
    result = train(lines, epochs=None, max_minutes=0.001)
    assert result.lines_seen <= 8 and said(result, "of no use yet")


def test_a_start_model_that_was_not_bettered_is_pointed_out(lines, model, train):
    assert said(train(lines, from_model=model, spec=None, learning_rate=1e-30), "did not improve")


def test_findings_come_before_the_first_step_and_bad_lines_are_counted(lines, train):
    (lines / "0001.gt.txt").write_text("")
    (lines / "0002.gt.txt").write_text("AB" * 100)
    events = []
    result = train(
        lines, "out.model", spec=TINY_SPEC.replace("O1c1", "O1c99"), learning_rate=0.1, listener=events.append
    )
    first_step = next(index for index, event in enumerate(events) if not isinstance(event, netwright.Finding))
    before = "\n".join(event.message for event in events[:first_step])
    for words in ("does not end in .traineddata", "states 99", "very high", "is empty", "too narrow", "4 lines held"):
        assert words in before
    assert (result.skipped_lines, result.lines_seen) == (2, 14)


def test_a_line_in_both_splits_is_not_trained_on(lines, train):
    result = train(lines, eval_data=[lines / "0003.png", lines / "0004.png"])
    assert result.lines_seen == 18 and len(said(result, "left out of training")[0].places) == 2


def test_a_single_line_trains(lines, train):
    assert said(train(lines / "0000.png"), "both trained on and evaluated")


@pytest.mark.parametrize(
    ("spoilt", "options", "words"),
    [
        (11, {}, "most lines are bad: 11 of 20"),
        (20, {}, "no usable line"),
        (1, {"eval_data": "lines/0000.png"}, "no usable line"),
        (0, {"eval_data": "gone"}, "does not exist"),
        (0, {"spec": "[1,16,0,1 Lfys8]"}, "no output layer"),
        (0, {"from_model": "toy.traineddata"}, "--spec would be ignored"),
        (0, {"from_model": "", "spec": None}, "is a folder"),
        (0, {"append_index": 2}, "needs a model"),
        (0, {"wordlist": "gone.txt"}, "cannot be read"),
        (0, {"wordlist": "foreign.txt"}, "none of the words"),
        (0, {"batch_size": 0}, "--batch-size is 0"),
        (0, {"device": "cuda:99"}, "cuda"),
    ],
)
@pytest.mark.usefixtures("model")
def test_a_refusal_leaves_nothing_behind(tmp_path, monkeypatch, lines, train, spoilt, options, words):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "foreign.txt").write_text("quiz")
    for text in sorted(lines.glob("*.gt.txt"))[:spoilt]:
        text.write_text("")
    before = set(tmp_path.rglob("*"))
    with pytest.raises(NetwrightError, match=words):
        train(lines, "new/folder/out.traineddata", **options)
    assert set(tmp_path.rglob("*")) == before


def test_the_start_model_is_never_overwritten(lines, model, train):
    with pytest.raises(NetwrightError, match="is an input of this command"):
        train(lines, model.name, from_model=model, spec=None)


def test_a_run_continues_only_with_the_same_lines_and_settings(tmp_path, lines, train):
    first = train(lines, run_dir=tmp_path / "elsewhere")
    assert first.run_dir == tmp_path / "elsewhere" and not (tmp_path / "out.traineddata.run").exists()
    moved = shutil.move(lines, tmp_path / "moved")
    assert said(train(moved, run_dir=first.run_dir), "already finished")
    assert train(moved, run_dir=first.run_dir, epochs=2).lines_seen == 32
    with pytest.raises(NetwrightError, match="--spec was"):
        train(moved, run_dir=first.run_dir, spec=TINY_SPEC.replace("32", "16"))
    (moved / "0000.gt.txt").write_text("BOX")
    with pytest.raises(NetwrightError, match="training data was"):
        train(moved, run_dir=first.run_dir)
    assert train(moved, run_dir=first.run_dir, restart=True).lines_seen == 16


def test_a_run_of_an_earlier_release_continues_only_if_its_labels_were_right(lines, train):
    path = train(lines).run_dir / "run.json"
    description = json.loads(path.read_text())
    description["format_version"] = 1
    path.write_text(json.dumps(description))
    assert not said(train(lines, epochs=2), "wrong labels")
    description["data"]["training data"] = "the same lines with other labels"
    path.write_text(json.dumps(description))
    heard = []
    with pytest.raises(NetwrightError, match="other data"):
        train(lines, epochs=3, listener=heard.append)
    assert "made wrong labels" in heard[-1].message

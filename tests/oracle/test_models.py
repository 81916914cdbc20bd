"""Real models through our reader and writer, and ours through stock's tools."""

from dataclasses import replace

import numpy as np
import pytest
from networks import all_weights, model_of, random_network
from stock import read_lines, run

from netwright import ocr
from netwright.formats.tesseract import container
from netwright.formats.tesseract.lowering import lower
from netwright.formats.tesseract.lstmf import line_record, write_lstmf
from netwright.formats.tesseract.model import Model, read_model, write_model
from netwright.formats.tesseract.tessdata import find_model
from netwright.imaging.decoding import read_image


@pytest.fixture(params=["eng", "ara", "frk", "fra", "fas"])
def original(request, tessdata, tessdata_best):
    return (tessdata_best if request.param in ("fra", "fas") else tessdata) / f"{request.param}.traineddata"


def test_round_trip(original, tmp_path):
    model = read_model(original)
    write_model(model, tmp_path / "ours.traineddata")
    assert (tmp_path / "ours.traineddata").read_bytes() == original.read_bytes()
    lowered = lower(model.recogniser.network, original)
    np.testing.assert_array_equal(all_weights(lowered.network_with(lowered.weights)), all_weights(lowered.network))


def test_parts_are_those_of_combine_tessdata(original, tmp_path):
    run("combine_tessdata", "-u", original, tmp_path / "stock.")
    write_model(read_model(original), tmp_path / "ours.lstm")
    write_model(read_model(tmp_path / "stock.lstm"), tmp_path / "again.lstm")
    for suffix in ("lstm", "lstm-unicharset", "lstm-recoder"):
        assert len({(tmp_path / f"{name}.{suffix}").read_bytes() for name in ("stock", "ours", "again")}) == 1

    run("combine_tessdata", tmp_path / "ours.")
    joined = read_model(tmp_path / "ours.traineddata")
    assert joined.recogniser.to_bytes() == (tmp_path / "stock.lstm").read_bytes()


def test_a_language_name_finds_the_model_that_stock_uses(tessdata):
    assert find_model("eng").samefile(tessdata / "eng.traineddata")


def test_a_character_set_inside_the_network(tessdata, fraktur, tmp_path):
    model, images = read_model(tessdata / "frk.traineddata"), sorted((fraktur / "lines").glob("*.png"))[:2]
    alphabet = model.alphabet
    inside = replace(model.recogniser, unicharset=alphabet.unicharset, recoder=alphabet.recoder)
    write_model(Model(inside, alphabet), tmp_path / "inside.traineddata")
    again = read_model(tmp_path / "inside.traineddata")
    assert container.UNICHARSET not in again.parts and again.alphabet == alphabet
    assert again.to_bytes() == (tmp_path / "inside.traineddata").read_bytes()

    write_model(Model.assemble(again.recogniser, alphabet, {}), tmp_path / "beside.traineddata")
    texts = read_lines(tmp_path / "inside.traineddata", images)
    assert all(texts) and texts == read_lines(tmp_path / "beside.traineddata", images)


def test_int8_weights_are_those_of_lstmtraining(tessdata_best, tmp_path):
    path = tessdata_best / "fra.traineddata"
    model = read_model(path)
    write_model(model, tmp_path / "fra.lstm")
    files = ("--continue_from", tmp_path / "fra.lstm", "--traineddata", path, "--model_output", tmp_path / "int8")
    run("lstmtraining", "--stop_training", "--convert_to_int", *files)
    both = (model.recogniser.as_int8(), read_model(tmp_path / "int8").recogniser)
    assert both[0].flags == both[1].flags
    matrices = ([matrix for layer in each.network.walk() for matrix in layer.matrices] for each in both)
    for ours, theirs in zip(*matrices, strict=True):
        np.testing.assert_array_equal(ours.stored, theirs.stored)
        np.testing.assert_allclose(ours.scales, theirs.scales[: len(ours.scales)], rtol=1e-6)


@pytest.mark.parametrize("options", [(), ("--reset_learning_rate", "--learning_rate", 0.01)], ids=["kept", "reset"])
@pytest.mark.parametrize("top", ["Lfys4 Lbx4 O1c", "L2xy2 Lfys4 LE4"])
def test_lstmtraining_continues_from_ours(tmp_path, top, options):
    model = model_of(random_network(f"[1,12,0,1 Ct3,3,4 Mp3,3 {top}]", gain=1))
    write_model(model, tmp_path / "ours.lstm")
    write_model(model, tmp_path / "ours.traineddata")
    image = np.random.default_rng(0).integers(0, 256, (12, 90), np.uint8)
    write_lstmf(tmp_path / "x.lstmf", [line_record(image, "bad cab")])
    (tmp_path / "list").write_text(f"{tmp_path / 'x.lstmf'}\n")
    log = run(
        *("lstmtraining", "--continue_from", tmp_path / "ours.lstm", "--traineddata", tmp_path / "ours.traineddata"),
        *("--train_listfile", tmp_path / "list", "--model_output", tmp_path / "m", "--max_iterations", 5, *options),
    ).stderr
    assert "/5/5," in log
    trained = read_model(tmp_path / "m_checkpoint").recogniser.network
    # The rate of a layer with weights is kept in the group right above it.
    assert trained.children[1].rates[1] == pytest.approx(0.01 if options else 0.001)
    for before, after in zip(model.recogniser.network.walk(), trained.walk(), strict=True):
        if before.matrices:
            assert 0 < np.abs(all_weights(after) - all_weights(before)).max() < 0.5, before.name


def test_lstmtraining_continues_from_a_converted_int8_model(tessdata, tmp_path):
    (tmp_path / "text").write_text("The quick brown fox")
    image = next(ocr.render(tmp_path / "text", tmp_path, wear=0).output.glob("*.png"))
    write_lstmf(tmp_path / "x.lstmf", [line_record(read_image(image), "The quick brown fox")])
    (tmp_path / "list").write_text(f"{tmp_path / 'x.lstmf'}\n")
    network = ocr.convert("eng", tmp_path / "eng.lstm").output
    log = run(
        *("lstmtraining", "--continue_from", network, "--traineddata", tessdata / "eng.traineddata"),
        *("--train_listfile", tmp_path / "list", "--model_output", tmp_path / "m", "--max_iterations", 5),
    ).stderr
    assert "/5/5," in log and "BCER train=0.000" in log

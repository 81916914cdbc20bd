"""Every layer of VGSL means what it means to stock Tesseract."""

import re
from dataclasses import replace

import numpy as np
import pytest
from networks import LETTERS, model_of, random_network, structure
from PIL import Image
from stock import run

from netwright.formats.tesseract.layers import FEEDBACK, with_bookkeeping
from netwright.formats.tesseract.lstmf import line_record, write_lstmf
from netwright.formats.tesseract.model import read_model, write_model
from netwright.formats.tesseract.naming import spec_of
from netwright.formats.tesseract.vgsl import parse_spec
from netwright.ocr.recognition import LineNetwork

WITHOUT_NOISE = [
    *(f"[1,12,0,1 Mp3,2 {lstm} O1c]" for lstm in ("Lfx5", "Lrx5", "Lbx5", "Lfy5", "Lry5", "Lby5")),
    *(f"[1,12,0,1 S1,2 {lstm} O1c]" for lstm in ("Lfys5", "Lrys5", "Lbys5", "L2xy3", "L2yx3")),
    *(f"[1,12,0,1 S12,1 C{activation}1,1,6 O1c]" for activation in "strlmpn"),
    "[1,12,0,1 S12,2 LS6]",
    "[1,12,0,1 S12,2 LE6]",
    "[1,12,0,1 S5,3 O1c]",
    "[1,12,0,1 Cl1,1,4 Mp5,2 O1c]",
    "[1,12,0,1 S3,1 Rx[Mp1,4 Lfx4] O1c]",
    "[1,12,0,1 Ry[S5,2 Lfy4] O1c]",
    "[1,12,0,1 S4,2 R3Lfx2 O1c]",
    "[1,12,0,1 S4,2 (Lrx2 Ct1,1,3 [Lfy2 Lfx3]) O1c]",
    "[1,12,0,1 S12,2 O1s]",
    "[1,12,0,1 S6,3 Lfx4 O2c]",
    "[1,12,0,3 S3,2 Lfys6 O1c]",
    "[1,1,0,12 Lbx5 O1c]",
    "[1,0,0,1 S2,2 Lfys6 Lrx5 O1c]",
    "[1,12,40,1 S6,2 Lrx5 O1c]",
    "1,12,0,1[S6,2Lfx5O1c]",
]
# Stock refuses every line if the network divides the width by more than the input's height.
WHOLE_IMAGE = ["[1,12,10,1 S3,2 O0c]", "[1,12,10,1 S3,4 Ft9 O0s]", "[1,12,40,1 S12,4 Lbxs5 O1c]"]
CONVOLUTIONS = {"Ct3,3,4": (1, 1), "Cr3,5,4": (1, 2), "Cs4,1,4": (2, 0), "Ct3,3,2 Cl1,2,4": (1, 2)}
TRAINED = [
    "[1,0,0,1 Ct5,5,4 Ct3,3,2 Mp3,3 Lfys4 Lfx3 Lbx2 Lby2 Lrx3 Lfx4 O1c105]",
    "1,12,0,3[S2,2 (Rx[Cr4,1,2 Lry2] RyCm1,1,2 R2Cp1,3,2) L2xy2 L2yx2 O1c1]",
    "[1,1,0,12 Cn1,1,3 Cs1,1,3 Cl1,1,3 LS4]",
    "[1,12,0,1 Lbys3 Lrys2 LE4]",
    "[1,12,0,1 Lfys3 O2c1]",
    "[1,12,10,1 Ft5 O0c1]",
    "[1,12,10,1 Mp2,2 O0s1]",
]


def pixels(seed=0, colour=False):
    return np.random.default_rng(seed).integers(0, 256, (18, 95, 3)[: 2 + colour], np.uint8)


def output_matrix(network):
    last = network.last
    return (last.children[0] if last.kind in FEEDBACK else last).matrices[0].stored


def both_readings(network, folder, image):
    """Each step's probabilities in percent: ours, and those of 1 or more that stock lists."""
    # Stock lists only steps that belong to a word, so there must be no space, and not only nulls.
    output_matrix(network)[0, -1] = -100
    output_matrix(network)[-1, -1] = -100
    write_model(model_of(network), folder / "m.traineddata")
    Image.fromarray(image).save(folder / "line.png")
    options = ("--psm", "13", "-c", "lstm_choice_mode=1", "-c", "invert_threshold=0", "-c", "tessedit_create_hocr=1")
    hocr = run("tesseract", folder / "line.png", "-", "--tessdata-dir", folder, "-l", "m", *options).stdout
    steps = hocr.split("id='timestep")[1:]
    theirs = np.zeros((len(steps), len(LETTERS)))
    for row, step in zip(theirs, steps, strict=True):
        for percent, letter in re.findall(r"x_confs (\d+)'>(\w?)<", step):
            row[LETTERS.index(letter) if letter else -1] = int(percent)  # it leaves the last letter unnamed
    loaded = LineNetwork(folder / "m.traineddata")
    return 100 * loaded.probabilities({0: loaded.geometry.scaling.apply(image)})[0][:, 1:-1], theirs


def assert_same(ours, theirs):
    # Stock rounds down to whole percents.
    np.testing.assert_allclose(ours, theirs + 0.5, atol=0.6, rtol=0)
    assert theirs.std(axis=0).max() > 3, "the outputs hardly vary, so the comparison shows little"


@pytest.mark.parametrize("spec", WITHOUT_NOISE)
def test_probabilities(spec, tmp_path):
    assert_same(*both_readings(random_network(spec), tmp_path, pixels(colour=",0,3" in spec)))


@pytest.mark.parametrize("spec", WHOLE_IMAGE)
def test_networks_with_one_step(spec, tmp_path):
    network = random_network(spec)
    readings = [both_readings(network, tmp_path, pixels(seed)) for seed in range(3)]
    assert_same(*map(np.concatenate, zip(*readings, strict=True)))


@pytest.mark.parametrize("layers", CONVOLUTIONS)
def test_convolutions_away_from_their_noise(layers, tmp_path):
    rows, columns = CONVOLUTIONS[layers]
    network = random_network(f"[1,12,0,1 {layers} O1c]", gain=2)
    weights = output_matrix(network)
    weights[:, : 4 * rows] = weights[:, -1 - 4 * rows : -1] = 0
    ours, theirs = both_readings(network, tmp_path, pixels())
    assert_same(ours[columns : len(ours) - columns], theirs[columns : len(theirs) - columns])


def test_a_fixed_width_is_filled_up_behind_the_line(tmp_path):
    ours, theirs = both_readings(random_network("[1,12,80,1 S12,2 Lfx5 O1c]"), tmp_path, pixels())
    assert len(ours) == len(theirs) == 40
    assert_same(ours[:31], theirs[:31])


@pytest.fixture
def training(tmp_path):
    """The arguments with which lstmtraining trains on one line."""
    write_model(replace(model_of(random_network("[1,1,0,4 O1c]")), recogniser=None), tmp_path / "starter.traineddata")
    write_lstmf(tmp_path / "x.lstmf", [line_record(pixels(), "a")])
    (tmp_path / "list").write_text(f"{tmp_path / 'x.lstmf'}\n")
    files = ("--traineddata", tmp_path / "starter.traineddata", "--train_listfile", tmp_path / "list")
    return ("lstmtraining", *files, "--model_output", tmp_path / "m", "--max_iterations", 1)


@pytest.mark.parametrize("spec", TRAINED)
def test_the_tree_is_the_one_that_lstmtraining_builds(spec, training, tmp_path):
    run(*training, "--net_spec", spec)
    checkpoint = read_model(tmp_path / "m_checkpoint").recogniser
    assert checkpoint.to_bytes() == (tmp_path / "m_checkpoint").read_bytes()
    theirs = checkpoint.network
    ours = with_bookkeeping(parse_spec(spec, theirs.outputs).network)
    assert structure(ours) == structure(theirs)
    assert spec_of(ours) == spec_of(theirs)
    # Stock never sets or reads the flag of the softmax inside an LSTM.
    kept = [
        [(each.weight_count, each.backprop) for each in tree.walk() if each.name != b"LSTM Softmax"]
        for tree in (ours, theirs)
    ]
    assert kept[0] == kept[1]

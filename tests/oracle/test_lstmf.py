"""Stock Tesseract's .lstmf files through our reader, and ours through its trainer."""

import numpy as np
import pytest
from stock import run

from netwright.formats.tesseract.lstmf import line_record, looks_like_lstmf, read_lstmf, write_lstmf
from netwright.imaging.decoding import decode_image, read_image


@pytest.mark.parametrize("name", ["fraktur", "arabic"])
def test_stock_files_round_trip_byte_for_byte(request, tmp_path, name):
    original = min((request.getfixturevalue(name) / "lines").glob("*.png"))
    pixels = read_image(original)
    text = original.with_suffix(".gt.txt").read_text("utf-8").strip()
    box = f"0 0 {pixels.shape[1]} {pixels.shape[0]} 0"
    (tmp_path / "x.png").write_bytes(original.read_bytes())
    (tmp_path / "x.box").write_text("".join(f"{character} {box}\n" for character in text + "\t"), "utf-8")
    run("tesseract", tmp_path / "x.png", tmp_path / "x", "--psm", "13", "lstm.train")
    stock = tmp_path / "x.lstmf"

    (record,) = read_lstmf(stock)
    assert looks_like_lstmf(stock.read_bytes()[:64])
    assert record.text == text
    np.testing.assert_array_equal(decode_image(record.image, stock), pixels)
    write_lstmf(tmp_path / "ours.lstmf", [record])
    assert (tmp_path / "ours.lstmf").read_bytes() == stock.read_bytes()


def test_lstmtraining_trains_on_ours(fraktur, tessdata_best, tmp_path):
    images = sorted((fraktur / "lines").glob("*.png"))[:3]
    write_lstmf(tmp_path / "x.lstmf", (line_record(read_image(image)[:, :200], "le chat") for image in images))
    (tmp_path / "list").write_text(f"{tmp_path / 'x.lstmf'}\n")
    log = run(
        *("lstmtraining", "--traineddata", tessdata_best / "fra.traineddata", "--train_listfile", tmp_path / "list"),
        *("--net_spec", "[1,36,0,1 Mp3,3 Lfys8 Lfx8 O1c1]", "--model_output", tmp_path / "m", "--max_iterations", 6),
    ).stderr
    assert "Loaded 3/3 lines" in log
    assert "/6/6," in log and "skip ratio=0.0" in log

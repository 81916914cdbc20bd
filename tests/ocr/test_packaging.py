"""What a fine-tuned model takes over from its start."""

from dataclasses import replace

import pytest
from toy import write_lines
from toy_model import write_toy_model

from netwright import ocr
from netwright.formats.tesseract.alphabet import Alphabet
from netwright.formats.tesseract.config import parse_config, write_config
from netwright.formats.tesseract.container import CONFIG
from netwright.formats.tesseract.model import read_model, write_model
from netwright.ocr.training.packaging import keeping_spaces


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ({"tessedit_char_blacklist": "A|B"}, {"tessedit_char_blacklist": "|"}),
        ({"tessedit_char_blacklist": "A", "tosp_old_to_method": "T"}, {"tosp_old_to_method": "T"}),
        ({"tessedit_char_whitelist": "1XA"}, {"tessedit_char_whitelist": "1XABEHKOS"}),
        ({"tessedit_load_sublangs": "eng", "tessedit_ocr_engine_mode": "0", "user_words_suffix": "words"}, {}),
    ],
)
def test_only_settings_that_still_hold_are_inherited(tmp_path, before, after):
    start = read_model(path := write_toy_model(tmp_path))
    write_model(replace(start, parts={**start.parts, CONFIG: write_config(before)}), path)
    lines = write_lines(tmp_path / "lines", 20)
    result = ocr.train(lines, tmp_path / "new.traineddata", from_model=path, epochs=0.5, threads=1)
    assert parse_config(read_model(result.output).parts.get(CONFIG, b"")) == after


def test_a_script_without_spaces_keeps_them_out_unless_its_config_says_otherwise():
    thai, choice = Alphabet.build("กข"), {CONFIG: b"preserve_interword_spaces 0"}
    assert parse_config(keeping_spaces({}, thai)[CONFIG]) == {"preserve_interword_spaces": "1"}
    assert keeping_spaces(choice, thai) == choice and keeping_spaces({}, Alphabet.build("ab")) == {}

from hypothesis import given
from hypothesis import strategies as st

from netwright.formats.tesseract.config import is_true, parse_config, write_config


def test_a_config_is_read_as_tesseract_reads_it():
    data = b"# a note\r\n\r\nlist\t 1 # 2\r\nempty\nflag F\nflag T\nlatin \xe9"
    settings = parse_config(data)
    assert settings == {"list": "1 # 2", "empty": "", "flag": "T", "latin": "\udce9"}
    assert is_true(settings["flag"])
    assert not is_true(settings["empty"])


@given(st.binary() | st.text("ab #\t\r\n\xa0").map(str.encode))
def test_any_config_survives_a_round_trip(data):
    settings = parse_config(data)
    assert parse_config(write_config(settings)) == settings

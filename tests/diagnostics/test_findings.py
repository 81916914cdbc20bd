import copy
import json
from dataclasses import replace
from pathlib import Path

from netwright.diagnostics.findings import NetwrightError, Place, counted, error, has_errors, note, warning
from netwright.diagnostics.rendering import as_json, as_text

ERROR = error(Path("a.txt"), "line 3", "is empty", "Fill it.")
GROUPED = replace(ERROR, places=tuple(Place(f"{index}.png", "page 1", "cut") for index in range(23)))


def test_a_finding_says_where_what_and_what_to_do():
    assert as_text(replace(ERROR, excerpt="abc\n ^")) == "error: a.txt, line 3: is empty\n    abc\n     ^\n  Fill it."
    assert as_text(note(None, None, "all is well", "Go on.")) == "note: all is well\n  Go on."


def test_many_places_are_cut_short_in_text_but_not_in_json():
    assert "19.png, page 1 (cut)\n    and 3 more" in as_text(GROUPED)
    assert "22.png" in as_text(GROUPED, every_place=True)
    printed = json.loads(json.dumps(as_json(GROUPED)))
    assert list(printed) == ["severity", "path", "position", "message", "advice", "places"]
    assert len(printed["places"]) == 23 and printed["message"].endswith("19.png, page 1 (cut), ...")


def test_control_characters_are_spelled_out():
    text = as_text(warning("a\x1b[2J\udcff.png", None, "has \r and é", "Rename it."))
    assert text.splitlines()[0] == r"warning: a\x1b[2J\udcff.png: has \r and é"


def test_the_exception_shows_its_errors_and_can_be_copied():
    odd = warning(None, None, "is odd", "Look.")
    problem = copy.deepcopy(NetwrightError(odd, ERROR))
    assert str(problem) == "a.txt, line 3: is empty. Fill it."
    assert has_errors(problem.findings) and not has_errors([odd])


def test_counting():
    assert [counted(count, "line") for count in (0, 1, 1500)] == ["0 lines", "1 line", "1,500 lines"]

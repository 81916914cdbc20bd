import errno
from pathlib import Path

import numpy as np
import pytest
from fontTools.feaLib.builder import addOpenTypeFeaturesFromString
from fontTools.fontBuilder import FontBuilder
from fontTools.pens.ttGlyphPen import TTGlyphPen
from fontTools.ttLib import TTCollection, TTFont
from fontTools.ttLib.tables.TupleVariation import TupleVariation
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from netwright.diagnostics.findings import NetwrightError
from netwright.ocr.rendering import typesetting
from netwright.ocr.rendering.fonts import Font, open_fonts
from netwright.ocr.rendering.job import render
from netwright.ocr.rendering.raster import Rasteriser
from netwright.ocr.rendering.shaping import Glyph, shape
from netwright.ocr.rendering.typesetting import wrap
from netwright.ocr.rendering.wear import restyled
from netwright.ocr.text import labels_of

ACUTE = "\u0301"


def name_of(character):
    return f"u{ord(character):04X}"


def block_font(path, characters, *, top=700, blank="", forms=(), features=""):
    """Every glyph is a rectangle, 500 units wide on an advance of 600. The acute is a mark above the baseline."""
    names = {ord(character): name_of(character) for character in f" {characters}{blank}"}
    order = [".notdef", *names.values(), *forms]
    glyphs = {}
    for name in order:
        pen = TTGlyphPen(None)
        if name not in map(name_of, f" {blank}"):
            high = 200 if name == name_of(ACUTE) else top
            pen.moveTo((50, 0))
            for point in ((50, high), (550, high), (550, 0)):
                pen.lineTo(point)
            pen.closePath()
        glyphs[name] = pen.glyph()
    builder = FontBuilder(1000)
    builder.setupGlyphOrder(order)
    builder.setupCharacterMap(names)
    builder.setupGlyf(glyphs)
    builder.setupHorizontalMetrics(dict.fromkeys(order, (600, 50)))
    builder.setupHorizontalHeader(ascent=800, descent=-200)
    builder.setupPost()
    if features:
        addOpenTypeFeaturesFromString(builder.font, features)
    builder.save(path)
    return path


def opened(path):
    return Font(path.read_bytes(), str(path))


def glyph_names(text, path):
    font = opened(path)
    return [font.shaper.get_glyph_name(glyph.id) for glyph in shape(text, font)]


def texts(folder):
    return [path.read_text("utf-8").removesuffix("\n") for path in sorted(folder.glob("*.gt.txt"))]


def images(folder):
    return [np.asarray(Image.open(path)) for path in sorted(folder.glob("*.png"))]


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


@pytest.fixture
def draw(tmp_path):
    def draw(content, output="lines", **options):
        source = tmp_path / "text.txt"
        source.write_bytes(content if isinstance(content, bytes) else content.encode())
        return render(source, tmp_path / output, **options)

    return draw


def refusal(draw, *arguments, **options):
    with pytest.raises(NetwrightError) as caught:
        draw(*arguments, **options)
    [finding] = caught.value.findings
    assert finding.severity == "error"
    assert finding.advice
    return finding


def test_each_line_and_copy_becomes_a_pair(draw):
    result = draw("\ufeff One \t two\r\n\r\n  \nth\u00adree\u200b\rfour", copies=2, height=32)
    assert (result.lines, result.findings) == (6, ())
    assert texts(result.output) == ["One two", "One two", "three", "three", "four", "four"]
    first, second, *_ = images(result.output)
    assert first.shape[0] == second.shape[0] == 32
    assert not np.array_equal(first, second)
    stems = {path.name.removesuffix(".png").removesuffix(".gt.txt") for path in result.output.iterdir()}
    assert len(stems) == 6


def test_the_seed_decides_and_the_threads_do_not(draw):
    text = "".join(f"Line {number}\n" for number in range(12))
    one, three = draw(text, "one", threads=1).output, draw(text, "three", threads=3).output
    assert contents(one) == contents(three)
    assert not np.array_equal(images(one)[0], images(draw(text, "other", seed=1).output)[0])


def test_no_wear_is_black_on_white_within_margins(draw):
    [image] = images(draw("Hpg|", wear=0).output)
    assert image.min() == 0
    assert all((edge == 255).all() for edge in (image[0], image[-1], image[:, 0], image[:, -1]))


@pytest.mark.parametrize("height", [16, 48, 256])
def test_heavy_wear_keeps_the_contrast(draw, height):
    for image in images(draw("HEAVY wear", wear=1, copies=8, height=height).output):
        assert np.median(image) - np.percentile(image, 2) > 45


def test_long_lines_are_wrapped(draw):
    assert texts(draw("one two three four", max_characters=9).output) == ["one two", "three", "four"]


@pytest.mark.parametrize(
    ("text", "limit", "lines"),
    [
        ("ab cd ef", 5, ["ab cd", "ef"]),
        ("一二三四五", 2, ["一二", "三四", "五"]),
        ("A 一二三四五六七八", 6, ["A 一二三四", "五六七八"]),
        ("कखक्षिग", 4, ["कख", "क्षि", "ग"]),
        ("क्षिक्षि", 2, ["क्षि", "क्षि"]),
        ("กขเกาข", 3, ["กข", "เกา", "ข"]),
    ],
)
def test_wrapping_keeps_words_and_clusters(text, limit, lines):
    assert list(wrap(text, limit)) == lines


@given(st.lists(st.text(f"abक्{ACUTE}\u200d", min_size=1)), st.integers(1, 12))
def test_wrapping_loses_nothing(words, limit):
    lines = list(wrap(" ".join(words), limit))
    assert "".join(lines).replace(" ", "") == "".join(words)
    assert all(line and line == line.strip() for line in lines)


def test_uncovered_lines_make_one_finding(draw):
    result = draw("fine\n\nж and я\nfine\nbell\a\n", copies=2)
    [finding] = result.findings
    assert (result.lines, finding.severity) == (4, "warning")
    assert "2 lines" in finding.message
    places = [(place.position, place.detail) for place in finding.places]
    assert places == [("line 3", "ж U+0436, я U+044F"), ("line 5", "U+0007")]


def test_a_long_list_of_lines_is_cut_but_counted(draw, monkeypatch):
    monkeypatch.setattr(typesetting, "MAX_PLACES", 2)
    finding = refusal(draw, "ж\n" * 5)
    assert "5 lines" in finding.message
    assert len(finding.places) == 2


def test_a_blank_glyph_does_not_cover_a_letter(draw, tmp_path):
    font = block_font(tmp_path / "font.ttf", "a", blank="b")
    assert refusal(draw, "ab", fonts=[font]).places[0].detail == "b U+0062"


def test_a_font_may_build_a_letter_from_its_parts(draw, tmp_path):
    font = block_font(tmp_path / "font.ttf", f"e{ACUTE}")
    assert texts(draw(f"e{ACUTE}", fonts=[font]).output) == ["é"]


def test_fonts_take_turns_among_those_that_cover_the_line(draw, tmp_path):
    folder = tmp_path / "fonts"
    (folder / "deeper").mkdir(parents=True)
    members = [block_font(tmp_path / "tall.ttf", "a"), block_font(tmp_path / "short.ttf", "ab", top=200)]
    collection = TTCollection()
    collection.fonts = [TTFont(member) for member in members]
    collection.save(folder / "both.TTC")
    idle = block_font(folder / "deeper" / "idle.ttf", "z")
    (folder / "broken.otf").write_text("not a font")
    (folder / "LICENSE").write_text("not a font either")
    result = draw("a\n\na\n\na\n\nb\nb", fonts=[folder], wear=0)
    assert [(image < 128).any(axis=1).sum() > 20 for image in images(result.output)] == [1, 0, 1, 0, 0]
    assert [(finding.severity, finding.path) for finding in result.findings] == [
        ("warning", str(folder / "broken.otf")),
        ("note", str(idle)),
    ]


@pytest.mark.parametrize(
    ("text", "seen"),
    [
        ("אב (ג) 12 ab", "ab 12 (ג) בא"),
        ("ab a אב 12 ג b.", "ab a ג 12 בא b."),
        ("א a(b) ב", "ב a(b) א"),
    ],
)
def test_directions_are_resolved_and_brackets_mirrored(tmp_path, text, seen):
    font = block_font(tmp_path / "font.ttf", "אבג()12ab.!")
    assert glyph_names(text, font) == [name_of(character) for character in seen]


@given(st.lists(st.sampled_from(["אב", "ג", "ab", "12", "1.2", "a.", "ב!"]), min_size=1))
def test_the_image_is_in_the_order_of_the_training_labels(tmp_path, words):
    font, text = tmp_path / "font.ttf", " ".join(words)
    if not font.exists():
        block_font(font, "אבג12ab.!")
    assert glyph_names(text, font) == [name_of(character) for character in labels_of(text)]


def test_arabic_joins_and_is_never_letter_spaced(tmp_path):
    features = "languagesystem arab dflt;" + "".join(
        f"feature {form} {{ sub u0628 by {form}; }} {form};" for form in ("init", "medi", "fina")
    )
    font = block_font(tmp_path / "font.ttf", "بa", forms=("init", "medi", "fina"), features=features)
    assert glyph_names("ببب a", font) == ["u0061", "u0020", "fina", "medi", "init"]
    assert shape("ببب", opened(font), letter_spacing=0.1) == shape("ببب", opened(font))


def test_a_devanagari_vowel_moves_before_its_consonant(tmp_path):
    font = block_font(tmp_path / "font.ttf", "aकि")
    assert glyph_names("aकि", font) == [name_of("a"), name_of("ि"), name_of("क")]


def test_kerning_and_spacing(tmp_path):
    font = opened(block_font(tmp_path / "font.ttf", "AV", features="feature kern { pos u0041 u0056 -100; } kern;"))
    assert [glyph.x for glyph in shape("AV A", font, 0.01, 0.2)] == pytest.approx([0, 0.51, 1.32, 1.93])


def test_glyphs_sit_between_pixels(tmp_path):
    font, rasteriser = opened(block_font(tmp_path / "font.ttf", "a")), Rasteriser(20)
    whole, half = (rasteriser.draw([Glyph(2, 0, x / 20, 0)], font)[10] for x in (0, 0.5))
    assert (whole[0], half[0]) == pytest.approx((255, 128), abs=1)


def test_stacked_marks_are_kept_and_endless_ones_refused(draw, tmp_path):
    features = """
        markClass u0301 <anchor 300 0> @above;
        feature mark { pos base u0078 <anchor 300 900> mark @above; } mark;
        feature mkmk { pos mark u0301 <anchor 300 400> mark @above; } mkmk;
    """
    font = block_font(tmp_path / "font.ttf", f"x{ACUTE}", features=features)
    result = draw(f"x{ACUTE * 4}\nx{ACUTE * 40}\nx{ACUTE * 4000}", fonts=[font], wear=0)
    [image] = images(result.output)
    inked = (image < 128).any(axis=1).astype(int)
    assert (np.diff(inked) == 1).sum() == 5
    assert not inked[0]
    assert [place.position for place in result.findings[0].places] == ["line 2", "line 3"]


def test_a_line_too_wide_for_tesseract_is_reported(draw):
    assert "times as wide" in refusal(draw, "W" * 400, max_characters=400).places[0].detail


def test_texts_of_one_name_share_a_folder_and_a_rerun_changes_nothing(draw):
    folder = draw("first").output
    before = contents(folder)
    assert draw("first").findings == ()
    assert contents(folder) == before
    [finding] = draw("second").findings
    assert finding.severity == "note"
    assert before.items() < contents(folder).items()
    assert sorted(texts(folder)) == ["first", "second"]


@pytest.mark.parametrize(("content", "cause"), [(b"", "no text"), (b" \n\n", "no text"), (b"caf\xe9", "not UTF-8")])
def test_bad_text(draw, content, cause):
    assert cause in refusal(draw, content).message


@pytest.mark.parametrize(
    "option",
    [
        {"height": 8},
        {"wear": 1.5},
        {"wear": float("nan")},
        {"copies": 0},
        {"max_characters": 0},
        {"seed": -1},
        {"threads": 0},
    ],
)
def test_bad_options(draw, option):
    assert refusal(draw, "text", **option).message.startswith("--" + next(iter(option)).replace("_", "-"))


def test_bad_fonts(draw, tmp_path):
    whole = block_font(tmp_path / "whole.ttf", "a").read_bytes()
    (tmp_path / "folder").mkdir()
    for name, data in {"empty.ttf": b"", "page.ttf": b"<html>", "cut.ttf": whole[: len(whole) // 2]}.items():
        (tmp_path / name).write_bytes(data)
    for name in ("empty.ttf", "page.ttf", "cut.ttf", "folder", "absent.ttf"):
        assert refusal(draw, "a", fonts=[tmp_path / "whole.ttf", tmp_path / name]).path == str(tmp_path / name)


def test_output_that_is_a_file(draw, tmp_path):
    (tmp_path / "lines").touch()
    assert refusal(draw, "text").path == str(tmp_path / "lines")


def test_a_full_disk_leaves_no_half_pair(draw, tmp_path, monkeypatch):
    write = Path.write_bytes

    def fill_up(path, data):
        if data.startswith(b"\x89PNG"):
            write(path, data[:10])
            raise OSError(errno.ENOSPC, "No space left on device")
        return write(path, data)

    monkeypatch.setattr(Path, "write_bytes", fill_up)
    assert "no space" in refusal(draw, "text\n" * 20).message
    assert contents(tmp_path / "lines") == {}


@pytest.mark.parametrize("overwrite", [False, True])
def test_a_corrected_transcription_is_kept_aside(tmp_path, overwrite):
    (tmp_path / "t.txt").write_text("a tpyo\nanother line")
    render(tmp_path / "t.txt", tmp_path / "lines")
    text = min((tmp_path / "lines").glob("*.gt.txt"))
    text.write_text("a typo")
    findings = render(tmp_path / "t.txt", tmp_path / "lines", overwrite=overwrite).findings
    assert not render(tmp_path / "t.txt", tmp_path / "lines").findings
    backups = list((tmp_path / "lines").glob("*~"))
    assert [backup.read_text() for backup in backups] == ([] if overwrite else ["a typo"])
    assert [finding.path for finding in findings] == list(map(str, backups))


def test_the_text_is_not_replaced_through_a_link(tmp_path):
    (tmp_path / "t.txt").write_text("one\ntwo")
    render(tmp_path / "t.txt", tmp_path / "lines")
    text = min((tmp_path / "lines").glob("*.gt.txt"))
    text.unlink()
    text.symlink_to(tmp_path / "t.txt")
    with pytest.raises(NetwrightError, match="is an input"):
        render(tmp_path / "t.txt", tmp_path / "lines", overwrite=True)
    assert (tmp_path / "t.txt").read_text() == "one\ntwo"


def test_a_line_with_a_lost_character_is_left_out(tmp_path):
    (tmp_path / "t.txt").write_text("a\u2062a\na\ufffd", "utf-8")
    result = render(tmp_path / "t.txt", tmp_path / "lines", fonts=[block_font(tmp_path / "f.ttf", "a\ufffd")])
    assert [text.read_text() for text in result.output.glob("*.gt.txt")] == ["aa\n"]
    assert [(finding.position, "U+FFFD" in finding.message) for finding in result.findings] == [("line 2", True)]


@pytest.mark.parametrize("flavour", ["woff", "woff2"])
def test_a_web_font_draws_as_the_font_that_it_packs(tmp_path, flavour):
    packed = TTFont(block_font(tmp_path / "plain.ttf", "ab"))
    packed.flavor = flavour
    packed.save(path := tmp_path / f"packed.{flavour}")
    (web,), (plain,) = (open_fonts([file])[0] for file in (path, tmp_path / "plain.ttf"))
    np.testing.assert_array_equal(*(Rasteriser(30).draw(shape("ab", font), font) for font in (web, plain)))
    path.write_bytes(path.read_bytes()[:90])
    assert "damaged web font" in refusal(open_fonts, [path]).message


def test_a_variable_font_gives_its_named_styles(tmp_path):
    builder = FontBuilder(font=TTFont(block_font(tmp_path / "plain.ttf", "a")))
    builder.setupNameTable({"familyName": "Blocks", "styleName": "Regular"})
    styles = [{"location": {"wght": weight}, "stylename": str(weight)} for weight in (100, 400, 800)]
    builder.setupFvar([("wght", 100, 400, 800, "Weight")], styles)
    taller = [(0, 0), (0, 300), (0, 300), (0, 0), *[(0, 0)] * 4]
    builder.setupGvar({name_of("a"): [TupleVariation({"wght": (0, 1, 1)}, taller)]})
    builder.save(tmp_path / "variable.ttf")
    regular, bold = (Rasteriser(30).draw(shape("a", font), font) for font in open_fonts([tmp_path / "variable.ttf"])[0])
    assert bold.sum() / regular.sum() == pytest.approx(1000 / 700, rel=0.05)


@pytest.mark.parametrize("seed", range(20))
def test_restyling_changes_the_letters_and_keeps_every_stroke(seed):
    ink = np.zeros((60, 400), np.uint8)
    for left in range(10, 390, 38):
        ink[8:52, left : left + 6] = 255
    changed = restyled(ink, 60, np.random.default_rng(seed))
    assert not np.array_equal(changed, ink)
    middle = changed[len(changed) // 2] > 127
    assert np.count_nonzero(middle[1:] & ~middle[:-1]) == 10

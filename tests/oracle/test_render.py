"""Stock Tesseract, with Debian's models, reads what `render` draws in Debian's fonts."""

from pathlib import Path

import pytest
from rapidfuzz.distance import Levenshtein
from stock import read_lines

from netwright.ocr.rendering.job import render

FONTS = Path("/usr/share/fonts/truetype")

ENGLISH = """The ferry leaves at 7:45, weather permitting.
Five jugs of milk (and a box of figs) went astray.
Nobody knew why the office clock ran backwards.
"""
ARABIC = """ذهب الولد إلى المدرسة في الصباح
في المكتبة كتب كثيرة عن تاريخ المدينة
وصل القطار قبل غروب الشمس
"""
HINDI = """किसान ने खेत में पानी दिया
विद्यालय के पास एक पुस्तकालय है
शिक्षक ने कठिन प्रश्न का उत्तर लिखा
"""


@pytest.mark.parametrize(("wear", "limit"), [(0, 0.03), (1, 0.06)])
@pytest.mark.parametrize(
    ("language", "text", "fonts"),
    [
        ("eng", ENGLISH, []),
        ("eng", ENGLISH, ["dejavu/DejaVuSerif.ttf", "noto/NotoSerif-Regular.ttf"]),
        ("ara", ARABIC, ["noto/NotoNaskhArabic-Regular.ttf", "noto/NotoSansArabic-Regular.ttf"]),
        ("hin", HINDI, ["noto/NotoSansDevanagari-Regular.ttf", "noto/NotoSerifDevanagari-Regular.ttf"]),
    ],
    ids=["built-in", "english", "arabic", "hindi"],
)
def test_stock_tesseract_reads_the_lines_back(tmp_path, tessdata, language, text, fonts, wear, limit):
    source = tmp_path / "text.txt"
    source.write_text(text, "utf-8")
    result = render(source, tmp_path / "lines", fonts=[FONTS / font for font in fonts], wear=wear, copies=4)
    assert (result.lines, result.findings) == (12, ())
    images = sorted(result.output.glob("*.png"))
    truths = [image.with_suffix(".gt.txt").read_text("utf-8").strip() for image in images]
    readings = read_lines(tessdata / f"{language}.traineddata", images)
    assert sum(map(Levenshtein.distance, truths, readings)) / sum(map(len, truths)) <= limit, readings

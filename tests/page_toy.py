"""Pages that are drawn on the spot, each with its text in reading order."""

import random

import numpy as np
from PIL import Image, ImageDraw, ImageFilter, ImageFont

_WORDS = """
the of and to in a is that for it was on with as they at be this from have or by one had not but what all were when we
there can an your which their said will each about how up out them then she many some these would other into has more
two like him see time could make than first been people water little very after words called just where most know
through back much before good new write our used same right look think also around another came work three must
because does part even place well such here take things help years different away again number great small every found
still between should home give line under never last thought morning together question
"""
WORDS = _WORDS.split()
_ARABIC_WORDS = """
في من على هذا التي كان بعد قبل بين كل عند حتى الذي ذلك مدينة كتاب مدرسة الناس اليوم العالم الماء الطريق الكبير الجديد
العمل الوقت السنة البيت الرجل الحياة التاريخ العلم الحكومة الشعب الصباح جميع بعض كثير عندما
"""
ARABIC_WORDS = _ARABIC_WORDS.split()


class Sheet:
    """Lengths are in ems of the body text. What is set first is read first."""

    def __init__(self, width=64, height=50, size=24, seed=0, font=None, leading=1.3, right_to_left=False):
        self.size, self.width, self.leading, self.right_to_left = size, width, leading, right_to_left
        self.image = Image.new("L", (round(width * size), round(height * size)), 255)
        self.draw, self.random, self.font_name = ImageDraw.Draw(self.image), random.Random(seed), font
        self.lines = []

    @property
    def text(self):
        return "\n".join(self.lines)

    def font(self, scale=1.0):
        size = round(self.size * scale)
        return ImageFont.truetype(self.font_name, size) if self.font_name else ImageFont.load_default(size)

    def word(self):
        if self.right_to_left:
            return self.random.choice(ARABIC_WORDS)
        return self.random.choice(WORDS) + self.random.choice([""] * 14 + [",", "."])

    def phrase(self, count):
        return " ".join(self.word().strip(",.") for _ in range(count)).capitalize()

    def box(self, left, top, right, bottom):
        if self.right_to_left:
            left, right = self.width - right, self.width - left
        return [round(each * self.size) for each in (left, top, right, bottom)]

    def put(self, text, x, y, scale=1.0, anchor="l", fill=0):
        if self.right_to_left:
            x, anchor = self.width - x, {"l": "r", "m": "m", "r": "l"}[anchor]
        self.draw.text((x * self.size, y * self.size), text, fill, self.font(scale), f"{anchor}s")
        self.lines.append(text)

    def column(self, left, right, top, bottom, justify=True, scale=1.0, avoid=None, spacing=0.0, fill=0):
        """Paragraphs, which flow round the box `avoid`. `spacing` between them takes the place of an indent."""
        font, y, left_in_paragraph = self.font(scale), top + scale, 0
        space = font.getlength(" ") / self.size
        while y <= bottom:
            start, end = left, right
            if avoid and avoid[1] - 0.5 < y < avoid[3] + 1.5:
                start, end = (start, min(end, avoid[0] - 1.2)) if avoid[0] > left else (max(start, avoid[2] + 1.2), end)
            if not left_in_paragraph:
                left_in_paragraph, start = self.random.randint(3, 9), start + (0 if spacing else 1.5)
            left_in_paragraph -= 1
            room = (end - start) * (1 if left_in_paragraph else self.random.uniform(0.3, 0.8))
            words, widths = [], []
            while True:
                width = font.getlength(word := self.word()) / self.size
                if words and sum(widths) + width + space * len(words) > room:
                    break
                words.append(word), widths.append(width)
            gap = (room - sum(widths)) / max(len(words) - 1, 1) if justify and left_in_paragraph else space
            for word, x in zip(words, start + np.cumsum([0, *widths[:-1]]) + gap * np.arange(len(words)), strict=True):
                self.put(word, x, y, scale, fill=fill)
            self.lines[-len(words) :] = [" ".join(words)]
            y += self.leading * scale + (0 if left_in_paragraph else spacing)

    def picture(self, *box):
        left, top, right, bottom = self.box(*box)
        generator = np.random.default_rng(self.random.randrange(1000))
        layers = [
            np.asarray(
                Image.fromarray(generator.random((cells, cells), np.float32)).resize((right - left, bottom - top), 3)
            )
            for cells in (5, 17, 60)
        ]
        self.image.paste(
            Image.fromarray((np.average(layers, 0, (3, 2, 1)) * 420 - 90).clip(0, 255).astype(np.uint8)), (left, top)
        )

    def rule(self, *box):
        self.draw.line(self.box(*box), 0, max(1, self.size // 12))


def two_columns(sheet):
    sheet.put(sheet.phrase(3), 32, 5, 2.2, "m")
    sheet.column(3, 31, 7, 45)
    sheet.column(33, 61, 7, 38)
    sheet.put("127", 32, 48.5, anchor="m")


def three_ragged_columns(sheet):
    sheet.put(sheet.phrase(2), 3, 2.5, 0.9)
    sheet.put("Page 14", 61, 2.5, 0.9, "r")
    for left in (3, 23, 43):
        sheet.column(left, left + 18, 6, 46, justify=False, spacing=sheet.leading)


def close_ruled_columns(sheet):
    for left in (3, 22.6, 42.2):
        sheet.column(left, left + 18.6, 3, 46)
    sheet.rule(22.1, 3, 22.1, 46)
    sheet.rule(41.7, 3, 41.7, 46)


def two_articles(sheet):
    sheet.put(sheet.phrase(2), 3, 4, 1.6)
    sheet.column(3, 31, 5.5, 20)
    sheet.column(33, 61, 5.5, 20)
    sheet.put(sheet.phrase(2), 3, 25, 1.6)
    sheet.column(3, 31, 26.5, 46)
    sheet.column(33, 61, 26.5, 46)


def abstract_and_columns(sheet):
    sheet.column(8, 56, 3, 11, scale=0.9)
    sheet.column(3, 31, 13, 40)
    sheet.column(33, 61, 13, 40)
    sheet.rule(3, 41.5, 20, 41.5)
    sheet.column(3, 61, 42.5, 47, scale=0.75, justify=False)


def caption_in_the_gutter(sheet):
    inset = (22, 14, 42, 33)
    sheet.column(3, 31, 3, 46, avoid=inset)
    sheet.column(33, 61, 3, 46, avoid=inset)
    sheet.picture(22, 14, 42, 29)
    for row in range(3):
        sheet.put(sheet.phrase(4), 32, 30.5 + 1.1 * row, 0.8, "m")


def picture_across_columns(sheet):
    for left in (3, 33):
        sheet.column(left, left + 28, 3, 15)
        sheet.column(left, left + 28, 33, 46)
    sheet.picture(10, 16.5, 54, 29)
    sheet.put(sheet.phrase(8), 32, 30.7, 0.85, "m")


def picture_above_the_first_column(sheet):
    sheet.picture(3, 3, 31, 22)
    sheet.column(3, 31, 24, 46, spacing=1)
    sheet.column(33, 61, 3, 46, spacing=1)


def table(sheet, ruled=False):
    sheet.column(3, 61, 2, 10)
    rows = [["Item", "Quantity", "Price", "Remark"]]
    for _ in range(10):
        numbers = f"{sheet.random.randint(1, 120)}", f"{sheet.random.uniform(1, 900):.2f}"
        rows.append([sheet.phrase(sheet.random.randint(1, 3)), *numbers, sheet.phrase(2)])
    for number, row in enumerate(rows):
        for text, x, anchor in zip(row, (4, 32, 42, 45), "lrrl", strict=True):
            sheet.put(text, x, 14 + 1.9 * number, anchor=anchor)
    if ruled:
        for number in range(12):
            sheet.rule(3.5, 12.6 + 1.9 * number, 61, 12.6 + 1.9 * number)
        for x in (3.5, 24, 32.5, 43.5, 61):
            sheet.rule(x, 12.6, x, 33.5)
    sheet.column(3, 61, 36, 46)


def ruled_table(sheet):
    table(sheet, ruled=True)


def numbered_lists(sheet):
    for left in (3, 34):
        for number in range(8):
            sheet.put(f"{number + left}.", left, 4 + 5.4 * number)
            sheet.column(left + 3, left + 27, 3 + 5.4 * number, 7.2 + 5.4 * number, justify=False, spacing=0.01)


def contents(sheet):
    sheet.put("Contents", 32, 5, 1.8, "m")
    for number in range(16):
        sheet.put(sheet.phrase(sheet.random.randint(3, 6)), 8, 9 + 2 * number)
        sheet.put(str(11 + 13 * number), 56, 9 + 2 * number, anchor="r")


def letter(sheet):
    for row in range(3):
        sheet.put(sheet.phrase(2), 42, 4 + 1.3 * row)
    for row in range(4):
        sheet.put(sheet.phrase(2), 5, 10 + 1.3 * row)
    sheet.column(5, 59, 18, 38, justify=False, spacing=1.3)
    sheet.put("Yours faithfully,", 42, 42)


def dark_panels(sheet):
    sheet.draw.rectangle(sheet.box(0, 1, 64, 6), 30)
    sheet.put(sheet.phrase(3), 3, 4.3, 2, fill=255)
    sheet.column(3, 31, 8, 46)
    sheet.column(33, 61, 8, 24)
    sheet.draw.rectangle(sheet.box(33, 26, 61, 46), 70)
    sheet.column(34, 60, 27, 45, fill=245)


def dropped_capital(sheet):
    sheet.put("T", 3, 4 + 2 * sheet.leading, 1 + 2.8 * sheet.leading)
    indent = 3.3 + sheet.font(1 + 2.8 * sheet.leading).getlength("T") / sheet.size
    for row in range(3):
        sheet.put(f"{'here' if not row else 'and'} {sheet.phrase(9).lower()}", indent, 4 + row * sheet.leading)
    sheet.lines[:2] = ["".join(sheet.lines[:2])]
    sheet.column(3, 61, 3 + 3 * sheet.leading, 25, spacing=0.5)


def poster(sheet):
    sheet.put("GRAND", 32, 12, 11, "m")
    sheet.put("Opening today", 32, 20, 5, "m")
    sheet.put(sheet.phrase(4), 32, 27, 2, "m")
    sheet.column(10, 54, 40, 46, scale=0.7)


LAYOUTS = (
    *(two_columns, three_ragged_columns, close_ruled_columns, two_articles, abstract_and_columns),
    *(caption_in_the_gutter, picture_across_columns, picture_above_the_first_column),
    *(table, ruled_table, numbered_lists, contents, letter, dark_panels, dropped_capital, poster),
)


def drawn(layout, **options):
    sheet = Sheet(**options)
    layout(sheet)
    return sheet


def scanned(image, degrees=0.0, shade=0.0, noise=0.0, blur=0.0):
    """Turned anticlockwise, darker by the share `shade` towards one corner, and noisy."""
    turned = image.rotate(degrees, Image.Resampling.BICUBIC, expand=True, fillcolor=255)
    pixels = np.asarray(turned.filter(ImageFilter.GaussianBlur(blur)), np.float32) * 0.8 + 25
    pixels *= 1 - shade * np.outer(np.linspace(0.4, 1, len(pixels)), np.linspace(0, 1, pixels.shape[1]))
    pixels += noise * np.random.default_rng(0).standard_normal(pixels.shape, np.float32)
    return Image.fromarray(pixels.clip(0, 255).astype(np.uint8))

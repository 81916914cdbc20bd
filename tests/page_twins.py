"""Seeded pages with known text: small images of one trait each, and a clean page in each of many scripts.

    python tests/page_twins.py FOLDER [--seed N]      # writes the small images, with a cases.tsv

Words, fonts, sizes and colours come from the seed. Whole layouts are in `page_toy`.
"""

import argparse
import random
import unicodedata
from pathlib import Path

import numpy as np
from page_toy import WORDS
from PIL import Image, ImageDraw, ImageFont

from netwright.files.binary import Reader
from netwright.formats.tesseract.dawg import read_dawg
from netwright.formats.tesseract.model import read_model
from netwright.formats.tesseract.tessdata import find_model
from netwright.ocr.dictionary import WORD_PART

REGULAR = ("DejaVuSans.ttf", "DejaVuSerif.ttf", "LiberationSerif-Regular.ttf", "LiberationSans-Regular.ttf")
REGULAR += ("NotoSans-Regular.ttf", "NotoSerif-Regular.ttf", "DejaVuSansMono.ttf")
BOLD = ("DejaVuSans-Bold.ttf", "LiberationSans-Bold.ttf", "LiberationSerif-Bold.ttf", "NotoSans-Bold.ttf")


class Card:
    """Lengths are in ems. What is set first is read first. `fonts` of None stand for Pillow's own."""

    def __init__(self, seed, fonts=REGULAR, bold=BOLD):
        self.random, self.words, self.mode, self.not_scored = random.Random(seed), [], 3, ""
        self.font_name, self.bold_name = self.random.choice(fonts), self.random.choice(bold)
        self.size = self.random.randint(20, 40)

    def begin(self, width, height, ground="white", size=None, bold=False):
        self.size, self.font_name = size or self.size, self.bold_name if bold else self.font_name
        shape = round(width * self.size), round(height * self.size)
        self.image = Image.new("RGB", shape, ground) if ground else Image.new("RGBA", shape, (0, 0, 0, 0))
        self.draw = ImageDraw.Draw(self.image)

    @property
    def text(self):
        return " ".join(self.words)

    def font(self, scale=1):
        size = round(self.size * scale)
        return ImageFont.truetype(self.font_name, size) if self.font_name else ImageFont.load_default(size)

    def phrase(self, count):
        return " ".join(
            self.random.choice([word for word in WORDS if len(word) > 2]) for _ in range(count)
        ).capitalize()

    def number(self, digits):
        return str(self.random.randrange(10 ** (digits - 1), 10**digits))

    def width(self, text, scale=1):
        return self.font(scale).getlength(text) / self.size

    def put(self, text, x, y, fill="black", scale=1, anchor="l", **options):
        self.draw.text((x * self.size, y * self.size), text, fill, self.font(scale), f"{anchor}s", **options)
        self.words.append(text)

    def box(self, *box, fill=None, outline=None, radius=0, thickness=0.06):
        corners, width = [round(side * self.size) for side in box], max(1, round(thickness * self.size))
        self.draw.rounded_rectangle(corners, radius * self.size, fill, outline, width)

    def rule(self, *ends):
        self.draw.line([round(end * self.size) for end in ends], "black", max(1, self.size // 16))

    def lines(self, colours, ground="white", size=None, **options):
        self.begin(34, 2 + 1.5 * len(colours), ground, size, bold=bool(options))
        for row, colour in enumerate(colours):
            self.put(f"{self.phrase(6)}.", 1, 2 + 1.5 * row, colour, **options)

    def tone(self, low, high):
        return (self.random.randint(low, high),) * 3


def light_digits(card):
    text = card.number(card.random.randint(1, 4))
    margin = card.random.uniform(0.15, 0.7)
    card.begin(card.width(text) + 2 * margin, 0.75 + 2 * margin, card.tone(0, 50))
    card.put(text, margin, 0.74 + margin, "white")


def light_digits_as_a_line(card):
    light_digits(card)
    card.mode = 7


def coloured_lines(card):
    card.lines(
        ["black", *card.random.sample(["red", "orange", "limegreen", "deepskyblue", "gold", "hotpink"], 2), "black"]
    )


def terminal(card):
    card.lines(["white", *card.random.sample(["red", "royalblue", "green", "magenta"], 2), "white"], "black")


def equal_luminance(card):
    pair = card.random.choice(
        [((220, 0, 0), (0, 112, 0)), ((0, 140, 255), (200, 80, 30)), ((255, 80, 255), (0, 230, 90))]
    )
    ink, ground = card.random.sample(pair, 2)
    card.lines([ink] * 2, ground)


def grey_among_black(card):
    card.lines(["black", "black", card.tone(130, 215), "black"])


def grey_on_black(card):
    card.lines(["white", card.tone(60, 130), "white"], "black")


def white_on_transparent(card):
    card.lines(["white"] * 2, None)


def outlined(card):
    card.lines(["white"] * 2, card.tone(90, 170), stroke_width=card.size // 14, stroke_fill="black")


def pale_print(card):
    card.lines([card.tone(215, 238)] * 3)
    card.box(0, 0, 34, 0.5, fill=(20, 20, 20))


def tiny_print(card):
    card.lines(["black"] * 4, size=card.random.randint(11, 14))


def selection(card):
    card.lines(["black"])
    x = 1
    for colour in ("black", "white", "black"):
        text = card.phrase(2)
        if colour == "white":
            card.box(x - 0.1, 2.35, x + card.width(text) + 0.1, 3.48, fill=(20, 90, 210))
        card.put(text, x, 3.2, colour)
        x += card.width(f"{text} ")


def buttons(card):
    card.begin(24, 6, card.tone(235, 255))
    card.put(f"{card.phrase(4)}?", 1, 1.8)
    for left, text in ((1, card.random.choice(["OK", "No", "Save"])), (9, card.phrase(1))):
        card.box(left, 3, left + 7, 5, fill=card.random.choice(["navy", "firebrick", "seagreen"]), radius=0.4)
        card.put(text, left + 3.5, 4.35, "white", anchor="m")


def large_text(card, ink="black", ground="white"):
    card.font_name, text = card.bold_name, f"{card.phrase(1)} {card.number(2)}"
    card.begin(card.width(text) + 0.6, 1.6, ground, card.random.randint(150, 400))
    card.put(text, 0.3, 1.15, ink)


def large_light_text(card):
    large_text(card, "white", card.tone(0, 50))


def large_heading(card):
    scale, text, regular = card.random.uniform(5, 8), card.phrase(2), card.font_name
    card.font_name = card.bold_name
    card.begin(max(34, card.width(text, scale) + 2), 17)
    card.put(text, 1, 8, scale=scale)
    card.font_name = regular
    for row in range(4):
        card.put(card.phrase(7), 1, 11.5 + 1.4 * row)


def ruled_table(card, pitch=1.9, size=None, has_dark_head=False):
    card.begin(27, 2 + 5 * pitch, size=size)
    if has_dark_head:
        card.box(1, 1, 26, 1 + pitch, fill=card.tone(0, 70))
    rows = [[card.phrase(1) for _ in range(4)]]
    rows += [[card.phrase(1), card.number(1), card.number(1), f"{card.number(1)}.{card.number(2)}"] for _ in range(4)]
    for number, row in enumerate(rows):
        colour = "white" if has_dark_head and not number else "black"
        for text, x, anchor in zip(row, (1.3, 13.7, 19.7, 25.7), "lrrr", strict=True):
            card.put(text, x, 1.35 + pitch * (number + 0.5), colour, anchor=anchor)
    for number in range(6):
        card.rule(1, 1 + pitch * number, 26, 1 + pitch * number)
    for x in (1, 8, 14, 20, 26):
        card.rule(x, 1, x, 1 + 5 * pitch)


def small_ruled_table(card):
    ruled_table(card, 1.35, card.random.randint(13, 16))


def dark_table_head(card):
    ruled_table(card, has_dark_head=True)


def dot_leaders(card):
    card.begin(30, 9)
    card.not_scored = "dots"
    for row in range(5):
        title, number = card.phrase(card.random.randint(1, 3)), card.number(1 + row // 2)
        dots = int((27 - card.width(title + number)) / card.width("."))
        card.put(f"{title} {'.' * dots}", 1, 2 + 1.5 * row)
        card.put(number, 29, 2 + 1.5 * row, anchor="r")


def number_plate(card):
    text = (
        f"{''.join(card.random.sample('ABDEFHKMNPRT', 2))} {card.number(3)} {''.join(card.random.sample('AEKMT', 2))}"
    )
    card.font_name = card.bold_name
    width = card.width(text)
    card.begin(width + 1.4, 1.7, card.tone(60, 110), 2 * card.size)
    card.box(0.3, 0.2, width + 1.1, 1.5, fill=card.tone(225, 250), outline="black", radius=0.15, thickness=0.05)
    card.put(text, 0.7, 1.2)


def number_plate_as_a_line(card):
    number_plate(card)
    card.mode = 7


def boxed_characters(card):
    text, card.mode, card.not_scored = card.phrase(2).upper().replace(" ", ""), 6, "spaces"
    pitch = card.random.choice([1.4, 1.7])
    card.begin(pitch * len(text) + 2, 4)
    for place, letter in enumerate(text):
        card.box(1 + pitch * place, 1.2, 1 + pitch * place + (1.4 if pitch > 1.5 else pitch), 2.8, outline="black")
        card.put(letter, 1.7 + pitch * place, 2.35, anchor="m")


def form_blanks(card):
    card.begin(28, 9)
    drop = card.random.uniform(0, 0.15)
    for row in range(3):
        card.put(f"{card.phrase(1)}:", 1, 2 + 2.5 * row)
        card.put(card.phrase(2), 9, 2 + 2.5 * row)
        card.rule(8, 2 + 2.5 * row + drop, 27, 2 + 2.5 * row + drop)


def dot_matrix(card):
    pitch = card.random.randint(4, 7)
    card.font_name = card.font_name and "DejaVuSansMono.ttf"
    card.begin(24, 6, size=13)
    card.draw.fontmode = "1"
    for row in range(3):
        card.put(card.phrase(4), 1, 1.6 + 1.6 * row)
    ys, xs = np.nonzero(np.asarray(card.image.convert("L")) < 128)
    card.begin(24, 6, size=13 * pitch)
    for x, y in zip(xs * pitch, ys * pitch, strict=True):
        card.draw.ellipse([x, y, x + pitch - 3, y + pitch - 3], "black")


def spaced_dashes(card):
    card.begin(32, 6)
    for row, parts in enumerate(
        [["—", card.number(2), "—"], [card.phrase(3), "—", card.phrase(2)], [card.phrase(5), "—"]]
    ):
        x = 1 if row else 12
        for part in parts:
            card.put(part, x, 1.8 + 1.6 * row)
            x += card.width(part) + 1


def receipt(card):
    card.begin(26, 15)
    card.put(card.phrase(2).upper(), 13, 1.5, anchor="m")
    for item in range(3):
        card.put(card.phrase(2), 1, 4 + 2.8 * item)
        for x in (19, 25):
            card.put(f"{card.number(2)}.{card.number(2)}", x, 5.4 + 2.8 * item, anchor="r")
    card.put("Total:", 1, 13.5)
    card.put(f"{card.number(3)}.{card.number(2)}", 25, 13.5, anchor="r")


def up_the_margin(card):
    card.lines(["black"] * 10)
    text, label = card.phrase(3), Image.new("RGB", (16 * card.size, 2 * card.size), "white")
    ImageDraw.Draw(label).text((card.size, 1.3 * card.size), text, "black", card.font(), "ls")
    card.image.paste(label.rotate(card.random.choice([90, 270]), expand=True), (32 * card.size, 0))
    card.words.append(text)


TRAITS = (
    *(light_digits, light_digits_as_a_line, coloured_lines, terminal, equal_luminance, grey_among_black, grey_on_black),
    *(white_on_transparent, outlined, pale_print, tiny_print, selection, buttons, large_text, large_light_text),
    *(large_heading, ruled_table, small_ruled_table, dark_table_head, dot_leaders, number_plate),
    *(number_plate_as_a_line, boxed_characters, form_blanks, dot_matrix, spaced_dashes, receipt, up_the_margin),
)


def twin(trait, seed, **fonts):
    trait(card := Card(f"{trait.__name__} {seed}", **fonts))
    return card


# For each model, the family of Noto that has its script.
SCRIPTS = {"eng": "", "rus": "", "ell": "", "ara": "Arabic", "heb": "Hebrew", "hin": "Devanagari", "ben": "Bengali"}
SCRIPTS |= {"tam": "Tamil", "tel": "Telugu", "tha": "Thai", "kat": "Georgian", "hye": "Armenian", "amh": "Ethiopic"}
SCRIPTS |= {"chi_sim": "CJK", "jpn": "CJK", "kor": "CJK"}


def dictionary_words(language, count, seed):
    """Of the model's own, since it is the one text that every installed language brings along."""
    alphabet, dawg = _dictionary(find_model(language))
    spellings = dawg.sample(dict.fromkeys(range(2, 9), count), np.random.default_rng(seed))
    words = ["".join(alphabet.unicharset.unichars[i].text for i in word) for word in spellings]
    words = [word for word in words if all(_is_letter(each, language) for each in word)]
    return random.Random(seed).choices(sorted(words), k=count)


def _is_letter(character, language):
    return unicodedata.category(character)[0] in "LM" and character.isascii() == (language == "eng")


def _dictionary(path):
    model = read_model(path)
    return model.require_alphabet(), read_dawg(Reader(model.parts[WORD_PART], path))


def script_page(language, seed, is_vertical=False):
    """A clean page of 14 lines, and its text."""
    choice, script = random.Random(f"{language} {seed}"), SCRIPTS[language]
    style, size = choice.choice(["Sans", "Serif"]), choice.randint(30, 48)
    name = f"Noto{'Naskh' if (style, script) == ('Serif', 'Arabic') else style}{script}-Regular.tt"
    face = {"jpn": 0, "kor": 1, "chi_sim": 2}.get(language)
    font = ImageFont.truetype(name + ("f" if face is None else "c"), size, face or 0)
    space, words = "" if language in ("tha", "jpn", "chi_sim") else " ", iter(dictionary_words(language, 400, seed))
    lines = []
    for _ in range(14):
        line = next(words)
        while font.getlength(line) < 20 * size:
            line += space + next(words)
        lines.append(line)
    image = Image.new("L", (32 * size, 32 * size), 255)
    for row, line in enumerate(lines):
        if is_vertical:
            ImageDraw.Draw(image).text(((28 - 1.8 * row) * size, size), line, 0, font, "mt", direction="ttb")
        else:
            x, anchor = (30, "rs") if script in ("Arabic", "Hebrew") else (2, "ls")
            ImageDraw.Draw(image).text((x * size, (3 + 1.8 * row) * size), line, 0, font, anchor)
    return image, "\n".join(lines)


def write_twins(folder, seeds):
    folder.mkdir(parents=True, exist_ok=True)
    rows = ["image\tmodel\tpsm\tnot_scored"]
    for trait in TRAITS:
        for seed in seeds:
            card, name = twin(trait, seed), f"{trait.__name__}-{seed}"
            card.image.save(folder / f"{name}.png")
            (folder / f"{name}.gt.txt").write_text(card.text, "utf-8")
            rows.append(f"{name}.png\teng\t{card.mode}\t{card.not_scored}")
    (folder / "cases.tsv").write_text("\n".join(rows), "utf-8")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--seed", type=int, nargs="+", default=[0])
    given = parser.parse_args()
    write_twins(given.folder, given.seed)

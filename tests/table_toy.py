"""Tables that are drawn from a seed, with their true cells, and with the page as a faultless reader would give it."""

import random
from dataclasses import dataclass, field

from page_toy import WORDS, scanned
from PIL import Image, ImageDraw, ImageFont

from netwright.pages.document import Block, Line, Page, Paragraph, Word

STYLES = ("grid", "open grid", "columns", "rows", "book", "plain", "stripes", "plain")
_HEADS = ("Count", "Price", "Total", "Weight", "Share", "Change", "Year", "Size", "Rate", "Stock", "Cost", "Length")
_TEXT_HEADS = ("Name", "Item", "Place", "Remark", "Kind", "Owner", "Status", "Source")


class Canvas:
    """Lengths are in pixels. It keeps each line that is drawn, as a reader would report it."""

    def __init__(self, width, height, size, font=None):
        self.size, self._font = size, font
        self.image = Image.new("L", (round(width), round(height)), 255)
        self.draw, self.paragraphs, self.rules = ImageDraw.Draw(self.image), [], []

    def font(self, scale=1.0):
        size = round(self.size * scale)
        return ImageFont.truetype(self._font, size) if self._font else ImageFont.load_default(size)

    def words(self, text, x, y, scale=1.0):
        font, words = self.font(scale), []
        for word in text.split():
            self.draw.text((x, y), word, 0, font, "ls")
            mask, (across, down) = font.getmask2(word, anchor="ls")
            left, top, right, bottom = mask.getbbox()
            outline = _corners(x + across + left, y + down + top, x + across + right, y + down + bottom)
            words.append(Word(word, outline, 0.95, "eng"))
            x += font.getlength(f"{word} ")
        return words

    def line(self, words, y, scale=1.0):
        ascent, left, right = -self.font(scale).getbbox("h", anchor="ls")[1], words[0].box.left, words[-1].box.right
        outline = _corners(left, y - ascent, right, y + 0.3 * ascent)
        return Line(tuple(words), outline, ((left, y), (right, y)), 0.7 * ascent, ascent, 0.3 * ascent)

    def paragraph(self, texts, x, y, scale=1.0):
        """Gives the baseline of a following line. Spaces before a text indent it."""
        lines = []
        for text in texts:
            indent = 0.5 * self.size * (len(text) - len(text.lstrip()))
            lines.append(self.line(self.words(text, x + indent, y, scale), y, scale))
            y += 1.3 * scale * self.size
        self.paragraphs.append(Paragraph(tuple(lines), "eng"))
        return y

    def rule(self, *ends):
        self.draw.line(ends, 0, max(1, self.size // 14))
        self.rules.append((ends[:2], ends[2:]))

    @property
    def page(self):
        blocks = tuple(Block((paragraph,)) for paragraph in self.paragraphs)
        return Page(blocks, *self.image.size, 200, rules=tuple(self.rules))


def _corners(left, top, right, bottom):
    return (left, top), (right, top), (right, bottom), (left, bottom)


@dataclass
class TrueCell:
    row: int
    column: int
    lines: list = field(default_factory=list)
    row_span: int = 1
    column_span: int = 1


@dataclass
class DrawnTable:
    style: str
    cells: list
    image: Image.Image
    page: Page

    def has_grid_of(self, tables):
        """There is one table, and every cell has the right place and spans."""
        return len(tables) == 1 and _grid(tables[0].cells) == _grid(self.cells)

    def cells_read_right(self, tables):
        found = {(cell.row, cell.column): cell.text for table in tables[:1] for cell in table.cells}
        return sum(found.get((cell.row, cell.column)) == " ".join(cell.lines) for cell in self.cells)


def _grid(cells):
    return sorted((cell.row, cell.column, cell.row_span, cell.column_span) for cell in cells)


def _phrase(chance, least, most):
    return " ".join(chance.choices(WORDS, k=chance.randint(least, most))).capitalize()


def _wrapped(text, font, width):
    lines = []
    for word in text.split():
        if lines and font.getlength(f"{lines[-1]} {word}") <= width:
            lines[-1] += f" {word}"
        else:
            lines.append(word)
    return lines


def _cells(chance, style, font, size):
    """Also which columns hold text."""
    width, height = chance.randint(2, 6), chance.randint(4, 12)
    numbers = {
        "digit": lambda: str(chance.randint(0, 12)),
        "count": lambda: f"{chance.randint(1, 10 ** chance.randint(2, 5)):,}",
        "price": lambda: f"{chance.uniform(0, 10 ** chance.randint(1, 3)):.2f}",
        "change": lambda: f"{chance.uniform(-30, 30):.1f}%",
        "date": lambda: f"{chance.randint(1990, 2030)}-{chance.randint(1, 12):02}-{chance.randint(1, 28):02}",
    }
    kinds = ["text", *chance.choices([*numbers, "text"], k=width - 1)]
    is_text = [kind == "text" for kind in kinds]
    wraps = chance.choice([column for column in range(width) if is_text[column]]) if chance.random() < 0.35 else None
    head = [TrueCell(0, c, [chance.choice(_TEXT_HEADS if is_text[c] else _HEADS)]) for c in range(width)]
    cells, first_row = head, 1
    if width >= 4 and chance.random() < 0.3:
        start = chance.randint(1, width - 2)
        span, first_row = chance.randint(2, min(3, width - start)), 2
        cells = [TrueCell(0, start, [f"{chance.choice(_HEADS)} per {chance.choice(['year', 'day'])}"], 1, span)]
        for cell in head:
            cell.row, cell.row_span = (1, 1) if start <= cell.column < start + span else (0, 2)
        cells += head
    has_gaps, tall = width > 2 and chance.random() < 0.3, None
    if "grid" in style and chance.random() < 0.3:
        tall = chance.randrange(first_row, first_row + height - 2)
    for row in range(first_row, first_row + height - 1):
        missing = chance.randrange(1, width) if has_gaps and chance.random() < 0.25 else None
        for column, kind in enumerate(kinds):
            if column == wraps:
                lines = _wrapped(_phrase(chance, 2, 8), font, 11 * size)
            else:
                lines = [_phrase(chance, 1, 3) if kind == "text" else numbers[kind]()]
            if column or row - 1 != tall:
                cells.append(TrueCell(row, column, lines * (column != missing), 1 + (not column and row == tall)))
    return cells, is_text


def drawn_table(seed, fonts=(None,), wear=True):
    """Two to six columns in one of `STYLES`, perhaps with spans, empty or tall cells, and text round it."""
    chance = random.Random(seed)
    style, size, name = STYLES[seed % len(STYLES)], chance.randint(20, 34), chance.choice(fonts)
    font = Canvas(1, 1, size, name).font()
    cells, is_text = _cells(chance, style, font, size)
    has_verticals = style in ("grid", "open grid", "columns")
    pad, leading = size * chance.uniform(0.4 if has_verticals else 0.7, 1.5), 1.2 * size
    room = size * chance.uniform(0.3 if "grid" in style or style == "rows" else 0.1, 0.9)
    widths, heights = [0] * len(is_text), [0] * (max(cell.row for cell in cells) + 1)
    for cell in cells:
        for column in range(cell.column, cell.column + cell.column_span):
            widest = max(map(font.getlength, cell.lines), default=0)
            widths[column] = max(widths[column], (widest + 2 * pad) / cell.column_span)
        heights[cell.row] = max(heights[cell.row], max(len(cell.lines), 1) * leading + room)
    has_text, has_caption = chance.random() < 0.5, chance.random() < 0.3
    margin, measure = 2.5 * size, max(sum(widths), 28 * size)
    canvas = Canvas(measure + 2 * margin, sum(heights) + (22 if has_text else 8) * size, size, name)

    def prose(y):
        return canvas.paragraph(_wrapped(f"{_phrase(chance, 50, 50)}.", font, measure)[:3], margin, y)

    y = prose(3 * size) if has_text else 2 * size
    if has_caption:
        y = canvas.paragraph([f"Table {chance.randint(1, 9)}. {_phrase(chance, 3, 4)}"], margin, y + size) - size
    xs = [margin + sum(widths[:column]) for column in range(len(widths) + 1)]
    ys = [y + 0.8 * size + sum(heights[:row]) for row in range(len(heights) + 1)]
    body = 2 if any(cell.column_span > 1 for cell in cells) else 1
    for row in range(body, len(heights), 2) if style == "stripes" else ():
        canvas.draw.rectangle((xs[0], ys[row], xs[-1], ys[row + 1]), 228)
    sides = [0 if text else chance.choice([1, 1, 0.5, 0]) for text in is_text]
    is_centred, head_side = chance.random() < 0.3, chance.choice([None, None, 0.5])
    by_baseline = {}
    for cell in cells:
        left, right = xs[cell.column], xs[cell.column + cell.column_span]
        top, bottom = ys[cell.row], ys[cell.row + cell.row_span]
        side = 0.5 if cell.column_span > 1 else head_side if head_side and cell.row < body else sides[cell.column]
        slack = bottom - top - len(cell.lines) * leading - room
        drop = slack if cell.row < body and "grid" not in style else slack / 2 * is_centred
        for number, text in enumerate(cell.lines):
            base = round(top + drop + room / 2 + 0.9 * size + number * leading)
            x = left + pad + side * (right - left - 2 * pad - font.getlength(text))
            by_baseline.setdefault(base, []).extend(canvas.words(text, x, base))
        last = cell.row + cell.row_span
        has_floor = "grid" in style or style == "rows" or last == body or cell.column_span > 1
        if has_floor and style not in ("plain", "stripes") and last < len(heights):
            canvas.rule(left, bottom, right, bottom)
        if has_verticals and cell.column:
            canvas.rule(left, top, left, bottom)
    for y in (ys[0], ys[-1]) if style not in ("plain", "stripes", "open grid") else ():
        canvas.rule(xs[0], y, xs[-1], y)
    for x in (xs[0], xs[-1]) if style in ("grid", "columns") else ():
        canvas.rule(x, ys[0], x, ys[-1])
    lines = [canvas.line(sorted(words, key=lambda word: word.box), y) for y, words in sorted(by_baseline.items())]
    canvas.paragraphs.append(Paragraph(tuple(lines), "eng"))
    if has_text:
        prose(ys[-1] + 2.2 * size)
    image = canvas.image
    if wear and chance.random() < 0.5:
        image = scanned(
            image, chance.uniform(-2, 2), chance.uniform(0, 0.2), chance.uniform(0, 6), chance.uniform(0, 0.7)
        )
    return DrawnTable(style, cells, image, canvas.page)

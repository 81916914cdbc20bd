"""Pages as if they had been read, for the writers."""

import math

from netwright.pages.document import Block, Line, Page, Paragraph, Word

SIDE = 1000


def made_page(*paragraphs, right_to_left=False, degrees=0, pitch=30, **fields):
    """Each paragraph is a block. Characters are 12 pixels wide, and all is turned anticlockwise about the centre."""
    cos, sin = math.cos(math.radians(degrees)), math.sin(math.radians(degrees))

    def point(x, y):
        x, y = x - SIDE / 2, y - SIDE / 2
        return round(SIDE / 2 + x * cos + y * sin, 6), round(SIDE / 2 - x * sin + y * cos, 6)

    def outline(start, end, base):
        left, right = (SIDE - end, SIDE - start) if right_to_left else (start, end)
        return point(left, base - 18), point(right, base - 18), point(right, base + 6), point(left, base + 6)

    def line(text, base):
        words, x = [], 100
        for word in text.split(" "):
            is_reversed = right_to_left and not word.isascii()
            words.append(Word(word, outline(x, x + 12 * len(word), base), 0.875, "eng", is_reversed))
            x += 12 * len(word) + 12
        ends = sorted(SIDE - end if right_to_left else end for end in (100, x - 12))
        baseline = tuple(point(end, base) for end in ends)
        return Line(tuple(words), outline(100, x - 12, base), baseline, 12, 18, 6, right_to_left)

    blocks, base = [], 100
    for paragraph in paragraphs:
        lines = [line(text, base := base + pitch) for text in paragraph.split("\n")]
        blocks.append(Block((Paragraph(tuple(lines), "eng", right_to_left),)))
        base += 30
    return Page(tuple(blocks), SIDE, SIDE, 200, **fields)

"""A page that has been read, laid level: text runs along x, from the left, whatever its script and angle."""

import math
import re
from bisect import bisect_left
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import groupby, pairwise
from statistics import median
from typing import NamedTuple, cast

from netwright.pages.document import Line, Outline, Page, Point, Word, is_number

# Lengths are in sizes. A size is a line's ascent, about 0.7 em.
WIDEST_LEADING = 2.25  # from one baseline to the next, in one paragraph or cell
_SAME_ROW = 0.5
_SAME_RULE, _BREAK_IN_RULE = 0.3, 1.0
_SLANT = 0.1  # the tangent beyond which a line is no rule of the layout
# A gap that parts two phrases, in mean widths of a character. A typewriter's single space can be 1.6.
_GAP, _TYPEWRITER_GAP = 1.45, 1.8
_EVEN_WIDTHS = 0.03  # the spread of that width among the words of a typewriter
_LOOSE_GAP, _LOOSEST_SPACE = 1.8, 2.0  # times a justified line's usual space, which has at most so many sizes
_LEADER = re.compile(r"[.·…]+|\W*_[\W_]*")  # also what a model makes up for a wide space


@dataclass(frozen=True, eq=False)
class Token:
    """A word. `line` is the index of its line on the page, and `order` its own among all words."""

    word: Word
    line: int
    order: int
    left: float
    top: float
    right: float
    bottom: float
    base: float
    size: float

    @property
    def is_leader(self) -> bool:
        """One or more of the dots that lead the eye to the next column."""
        return bool(_LEADER.fullmatch(self.word.text))


class Phrase:
    """Words of one line with only spaces between them. A table's cell has one for each of its lines."""

    def __init__(self, tokens: Sequence[Token]) -> None:
        self.tokens = sorted(tokens, key=lambda token: token.left)
        inked = [token for token in self.tokens if not token.is_leader] or self.tokens
        self.left, self.right = inked[0].left, max(token.right for token in inked)
        self.width, self.middle = self.right - self.left, (self.left + self.right) / 2
        self.base, self.size = inked[len(inked) // 2].base, inked[0].size
        self.text = " ".join(token.word.text for token in sorted(inked, key=lambda token: token.order))

    @property
    def is_number(self) -> bool:
        return is_number(self.text)

    @property
    def is_wordy(self) -> bool:
        """As long as a line of running text."""
        return len(self.text) >= 20 and sum(map(str.isalpha, self.text)) > len(self.text) / 2


class Rule(NamedTuple):
    """A level rule lies `at` a y, from one x to another, and an upright one the other way round."""

    at: float
    start: float
    end: float

    def share_of(self, start: float, end: float) -> float:
        return max(min(self.end, end) - max(self.start, start), 0) / max(end - start, 1e-6)


class LevelPage:
    """`lines` and `phrases` are those of each line of the page. `size` is that of most of its text."""

    def __init__(self, page: Page) -> None:
        self.page, self._lines = page, page.lines
        angle = math.radians(page.turn + page.skew)
        self._cos, self._sin, self._mirror = math.cos(angle), math.sin(angle), 1
        runs = [self._run(*line.baseline) for line in self._lines]
        if sum(abs(down) for _, down in runs) > sum(abs(across) for across, _ in runs):  # vertical writing
            self._cos, self._sin = self._sin, -self._cos
        if 2 * sum(line.right_to_left for line in self._lines) > len(self._lines):
            self._mirror = -1
        self.lines = list(self._tokens())
        sizes = [token.size for tokens in self.lines for token in tokens]
        self.size = median(sizes) if sizes else 1.0
        corners = [self._level((x, y)) for x in (0, page.width) for y in (0, page.height)]
        self.top, self.bottom = min(y for _, y in corners), max(y for _, y in corners)
        self.horizontals, self.verticals = self._rules()
        self._gap, self._is_typed = self._spacing()
        self.phrases = [self._phrases(tokens) for tokens in self.lines]

    def at_height(self, share: float) -> float:
        """The y that lies this far down the page."""
        return self.top + share * (self.bottom - self.top)

    def least_gap(self, size: float) -> float:
        """Between two phrases of this size."""
        return self._gap * size

    def outline(self, left: float, top: float, right: float, bottom: float) -> Outline:
        """In the image's pixels."""
        left, right = (left, right) if self._mirror > 0 else (right, left)
        return cast(Outline, tuple(map(self._in_image, ((left, top), (right, top), (right, bottom), (left, bottom)))))

    def lines_of(self, tokens: Iterable[Token]) -> tuple[Line, ...]:
        """The page's lines, cut down to these words."""
        ordered = sorted(tokens, key=lambda token: token.order)
        return tuple(self.line_of(list(run)) for _, run in groupby(ordered, lambda token: token.line))

    def line_of(self, tokens: Sequence[Token]) -> Line:
        """For words that stand in one row, in reading order."""
        line, words = self._lines[tokens[0].line], tuple(token.word for token in tokens)
        if words == line.words:
            return line
        left, right = min(token.left for token in tokens), max(token.right for token in tokens)
        outline = self.outline(left, min(token.top for token in tokens), right, max(token.bottom for token in tokens))
        baseline = self.outline(left, tokens[0].base, right, tokens[0].base)[:2]
        return replace(line, words=words, outline=outline, baseline=baseline)

    def _level(self, point: Point) -> Point:
        x, y = point
        return self._mirror * (self._cos * x - self._sin * y), self._sin * x + self._cos * y

    def _run(self, start: Point, end: Point) -> Point:
        return self._level((end[0] - start[0], end[1] - start[1]))

    def _in_image(self, point: Point) -> Point:
        across, down = self._mirror * point[0], point[1]
        x, y = self._cos * across + self._sin * down, self._cos * down - self._sin * across
        return round(min(max(x, 0), self.page.width), 2), round(min(max(y, 0), self.page.height), 2)

    def _tokens(self) -> Iterator[list[Token]]:
        order = 0
        for index, line in enumerate(self._lines):
            (start, start_y), (end, end_y) = map(self._level, line.baseline)
            slope, tokens = (end_y - start_y) / (end - start) if abs(end - start) > 1 else 0, []
            for order, word in enumerate(line.words, order + 1):  # noqa: B020 (it counts on through the page)
                xs, ys = zip(*map(self._level, word.outline), strict=True)
                base = start_y + slope * ((min(xs) + max(xs)) / 2 - start)
                tokens.append(Token(word, index, order, min(xs), min(ys), max(xs), max(ys), base, max(line.ascent, 1)))
            yield tokens

    def _rules(self) -> tuple[list[Rule], list[Rule]]:
        horizontals, verticals = [], []
        for ends in self.page.rules:
            (x0, y0), (x1, y1) = map(self._level, ends)
            if abs(y1 - y0) <= _SLANT * abs(x1 - x0):
                horizontals.append(Rule((y0 + y1) / 2, min(x0, x1), max(x0, x1)))
            elif abs(x1 - x0) <= _SLANT * abs(y1 - y0):
                verticals.append(Rule((x0 + x1) / 2, min(y0, y1), max(y0, y1)))
        return _mended(horizontals, self.size), _mended(verticals, self.size)

    def _spacing(self) -> tuple[float, bool]:
        """The least gap in sizes, and whether the page is typed. All letters are then equally wide."""
        long = [token for tokens in self.lines for token in tokens if len(token.word.text) >= 3 and not token.is_leader]
        widths = [(token.right - token.left) / (len(token.word.text) - 0.15) / token.size for token in long]
        usual = median(widths) if widths else 0.7
        is_typed = bool(widths) and median(abs(width - usual) for width in widths) < _EVEN_WIDTHS * usual
        return usual * (_TYPEWRITER_GAP if is_typed else _GAP), is_typed

    def _phrases(self, tokens: Sequence[Token]) -> list[Phrase]:
        """From the left. Leaders count as a gap, and go with the words before them."""
        ordered = sorted(tokens, key=lambda token: token.left)
        inked = [token for token in ordered if not token.is_leader]
        gaps = [after.left - _end_of_ink(before) for before, after in pairwise(inked)]
        least, size, y = self.least_gap(ordered[0].size), ordered[0].size, ordered[0].base - ordered[0].size / 2
        if not self._is_typed and _is_justified(inked, gaps):
            least = max(least, 2 * _LOOSEST_SPACE * size)
        walls = [rule.at for rule in self.verticals if rule.start < y < rule.end] if gaps else []
        starts = {
            after
            for (before, after), gap in zip(pairwise(inked), gaps, strict=True)
            if gap > least or bisect_left(walls, _middle(before)) != bisect_left(walls, _middle(after))
        }
        cuts = [index for index, token in enumerate(ordered) if token in starts]
        return [Phrase(ordered[start:end]) for start, end in pairwise([0, *cuts, len(ordered)])]


def _is_justified(tokens: Sequence[Token], gaps: Sequence[float]) -> bool:
    """Whether these are words with spaces that may be wide, but are all alike, except after a stop."""
    if len(gaps) < 4 or 3 * sum(is_number(token.word.text) for token in tokens) >= len(tokens):
        return False
    plain = [gap for token, gap in zip(tokens, gaps, strict=False) if token.word.text[-1].isalnum()]
    return median(gaps) < _LOOSEST_SPACE * tokens[0].size and max(plain, default=0) < _LOOSE_GAP * median(gaps)


def _middle(token: Token) -> float:
    return (token.left + token.right) / 2


def _end_of_ink(token: Token) -> float:
    """A word may have been read together with the leader after it."""
    text = token.word.text
    kept = len(text.rstrip(".·…"))
    return token.right if len(text) - kept < 4 else min(token.right, token.left + 0.7 * kept * token.size)


def _mended(rules: Sequence[Rule], size: float) -> list[Rule]:
    """Pieces that continue each other become one rule. The result is sorted."""
    mended: list[Rule] = []
    ordered = sorted(rules)
    cuts = [i for i, (one, other) in enumerate(pairwise(ordered), 1) if other.at - one.at > _SAME_RULE * size]
    for first, last in pairwise([0, *cuts, len(ordered)]):
        in_line: list[Rule] = []
        for rule in sorted(ordered[first:last], key=lambda rule: rule.start):
            if in_line and rule.start - in_line[-1].end < _BREAK_IN_RULE * size:
                longer = max(in_line[-1], rule, key=lambda piece: piece.end - piece.start)
                in_line[-1] = Rule(longer.at, in_line[-1].start, max(in_line[-1].end, rule.end))
            else:
                in_line.append(rule)
        mended += in_line
    return sorted(mended)


def text_rows(phrases: Iterable[Phrase]) -> list[list[Phrase]]:
    """Those that share a baseline, from the top, and each from the left."""
    rows: list[list[Phrase]] = []
    for phrase in sorted(phrases, key=lambda phrase: phrase.base):
        usual = rows[-1][len(rows[-1]) // 2] if rows else None
        if usual and phrase.base - usual.base < _SAME_ROW * max(phrase.size, usual.size):
            rows[-1].append(phrase)
        else:
            rows.append([phrase])
    return [sorted(row, key=lambda phrase: phrase.left) for row in rows]


def base_of(row: Sequence[Phrase]) -> float:
    return median(phrase.base for phrase in row)

"""Lines that get one role, and the measures by which roles are judged."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from netwright.pages.document import Role
from netwright.pages.structure.level import Phrase, Token

# Against the size of the body text.
SMALLER, LARGER, TITLE = 0.91, 1.17, 1.55
SAME_SIZE = 1.1
MARGIN = 0.14  # of the page's height, in which running heads and feet lie
LONGEST_HEADING = 110  # characters


@dataclass(eq=False)
class Passage:
    """Lines that get one role."""

    lines: list[Phrase]
    role: Role = "paragraph"
    level: int = 0
    marker: str = ""

    @cached_property
    def text(self) -> str:
        return " ".join(line.text for line in self.lines)

    @cached_property
    def size(self) -> float:
        return size_of(self.lines)

    @cached_property
    def left(self) -> float:
        return min(line.left for line in self.lines)

    @cached_property
    def right(self) -> float:
        return max(line.right for line in self.lines)

    def shares_column(self, other: "Passage") -> bool:
        return self.left < other.right and other.left < self.right


def size_of(lines: Sequence[Phrase], share: float = 0.5) -> float:
    """The size that this share of the characters do not pass."""
    remaining = share * sum(len(line.text) for line in lines)
    for line in sorted(lines, key=lambda line: line.size):
        if (remaining := remaining - len(line.text)) <= 0:
            break
    return line.size


def is_raised(token: Token) -> bool:
    return token.base - (token.top + token.bottom) / 2 > 0.62 * token.size

"""The options that decide what the lines look like, and their limits."""

from dataclasses import dataclass

from netwright.diagnostics.findings import NetwrightError, error

MAX_CHARACTERS = 400

_RANGES = {
    "height": (16, 256),
    "wear": (0, 1),
    "copies": (1, 10_000),
    "max_characters": (1, MAX_CHARACTERS),
    "seed": (0, 2**63 - 1),
}


@dataclass(frozen=True)
class Settings:
    height: int
    wear: float
    copies: int
    max_characters: int
    seed: int

    def __post_init__(self) -> None:
        findings = [
            error(None, None, f"--{name.replace('_', '-')} is {value}", f"Give a value from {low:,} to {high:,}.")
            for name, (low, high) in _RANGES.items()
            if not low <= (value := getattr(self, name)) <= high
        ]
        if findings:
            raise NetwrightError(*findings)

    @property
    def em(self) -> int:
        """Glyphs are drawn at about twice their final size, so that ink can spread by less than a pixel."""
        return round(1.5 * self.height)

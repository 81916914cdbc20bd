"""The lines that were not drawn, gathered into one finding for each cause."""

import unicodedata
from pathlib import Path

from netwright.diagnostics.findings import Finding, Place, counted

MAX_PLACES = 10_000
_CHARACTERS_SHOWN = 12


class Omissions:
    def __init__(self, path: Path, cause: str, advice: str) -> None:
        self._path = str(path)
        self._cause = cause
        self._advice = advice
        self._count = 0
        self._places: list[Place] = []

    def add(self, number: int, detail: str) -> None:
        self._count += 1
        if len(self._places) < MAX_PLACES:
            self._places.append(Place(self._path, f"line {number}", detail))

    def findings(self) -> list[Finding]:
        if not self._count:
            return []
        message = f"left out {counted(self._count, 'line')} {self._cause}"
        if self._count > MAX_PLACES:
            message += f"; the first {MAX_PLACES:,} are listed"
        return [Finding("warning", self._path, self._places[0].position, message, self._advice, tuple(self._places))]


def spelled_out(characters: set[str]) -> str:
    names = [_spelled_out(character) for character in sorted(characters)[:_CHARACTERS_SHOWN]]
    hidden = len(characters) - len(names)
    return ", ".join(names) + (f" and {hidden:,} more" if hidden else "")


def _spelled_out(character: str) -> str:
    code = f"U+{ord(character):04X}"
    return code if unicodedata.category(character)[0] in "CMZ" else f"{character} {code}"

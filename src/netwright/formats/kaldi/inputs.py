"""The files behind Kaldi's names, tables and commands, so that no output replaces one of them."""

import shlex
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import groupby
from pathlib import Path

from netwright.diagnostics.findings import NetwrightError, Pathish
from netwright.files.outputs import Outputs
from netwright.formats.kaldi.channels import file_of, is_command, is_file
from netwright.formats.kaldi.tables import is_specifier, lines


def claim(outputs: Outputs, names: Iterable[Pathish], inputs: Iterable[Pathish | None]) -> None:
    """As `Outputs.claim`, for extended file names and specifiers. Empty names are passed over."""
    files = (path for name in inputs if name for path in files_behind(name))
    outputs.claim([Path(name) for name in names if name and is_file(name)], files)


def files_behind(name: Pathish, opens_scripts: bool = True) -> Iterator[Path]:
    """A script stands for all that it names too, and a command for each of its words that may be a file."""
    is_script = Path(name).suffix == ".scp"
    if is_specifier(name):
        yield Path(name)  # in case there is a file of this very name
        options, _, name = str(name).partition(":")
        is_script = "scp" in options.split(",")
    if name in ("-", ""):
        yield Path("/dev/stdin")  # which may be redirected from a file
    elif is_command(name):
        for word in _words(str(name)):
            yield from files_behind(word, opens_scripts)
    else:
        yield (path := file_of(name)[0])
        # A pipe cannot be read twice. And what is wrong with a script is for its real reader to say.
        if is_script and opens_scripts and is_file(path):
            with suppress(NetwrightError):
                for entry in named_in(name):
                    yield from files_behind(entry, opens_scripts=False)


def named_in(script: Pathish) -> Iterator[Pathish]:
    """Its files and commands. Neighbouring lines mostly name the same file, which then comes once."""
    names = (line.source[0] for line in lines(script) if line.rest)
    return (name for name, _ in groupby(name if is_command(name) else file_of(name)[0] for name in names))


def _words(command: str) -> list[str]:
    lexer = shlex.shlex(command.rstrip()[:-1], posix=True, punctuation_chars=True)
    lexer.whitespace_split = True
    try:
        return [word.partition("=")[2] if word.startswith("--") else word for word in lexer]
    except ValueError:  # an open quote, on which the command will fail too
        return []

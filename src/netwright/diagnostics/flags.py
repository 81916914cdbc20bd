"""How messages spell an option. A drop-in has its original's names for some of them."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar

_SPELLINGS: ContextVar[Mapping[str, str]] = ContextVar("spellings")


def flag(name: str) -> str:
    """`--run-dir` for `run_dir`. A setting that is no option has a name in words, which stays as it is."""
    usual = f"--{name.replace('_', '-')}" if name.isidentifier() else name
    return _SPELLINGS.get({}).get(name, usual)


@contextmanager
def flags_spelled(spellings: Mapping[str, str]) -> Iterator[None]:
    token = _SPELLINGS.set(spellings)
    try:
        yield
    finally:
        _SPELLINGS.reset(token)

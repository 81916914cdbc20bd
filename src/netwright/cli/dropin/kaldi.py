"""What all of Kaldi's tools share: options, usage, the form of a log line, and exit statuses."""

import shlex
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import wraps
from itertools import takewhile
from pathlib import Path
from typing import Any

from netwright.cli.dropin.flags import exit_status
from netwright.cli.streams import to_stderr
from netwright.diagnostics.findings import Finding, Pathish, failure
from netwright.diagnostics.rendering import printable
from netwright.files.outputs import ALWAYS_REPLACE
from netwright.formats.kaldi.inputs import claim
from netwright.formats.kaldi.options import Option, parse_options, read_config

USAGE_STATUS, FAILURE_STATUS = 1, 255
_STANDARD = {"config": "", "help": False, "print-args": True, "verbose": 0}
_LEVELS = {"error": "ERROR", "warning": "WARNING", "note": "LOG"}
Main = Callable[[str, Sequence[str]], int]


class WrongUsage(Exception):
    pass


@dataclass(frozen=True)
class Call:
    tool: str
    options: Mapping[str, Any]
    names: Sequence[str]
    configs: Sequence[Path] = ()

    def __getitem__(self, option: str) -> Any:
        return self.options[option]

    def arguments(self, count: int) -> Sequence[str]:
        if len(self.names) != count:
            raise WrongUsage(f"takes {count} arguments after its options, but has {len(self.names)}")
        return self.names

    def claim(self, outputs: Sequence[Pathish], *inputs: Pathish) -> None:
        """Like Kaldi's, a tool replaces its outputs. But none may be one of its inputs."""
        claim(ALWAYS_REPLACE, outputs, [*inputs, *self.configs])

    def log(self, text: str, level: str = "LOG") -> None:
        """Scripts count on exactly two fields before the text."""
        to_stderr(printable(f"{level} ({self.tool}[netwright]:main()) {text}"))

    def say(self, finding: Finding) -> None:
        self.log(f"{finding}. {finding.advice}".replace("\n", " "), _LEVELS[finding.severity])

    def device(self) -> str:
        """Kaldi without CUDA also takes `yes` and runs on the CPU."""
        if self["use-gpu"] not in ("yes", "no", "optional", "wait"):
            raise failure(None, None, f"--use-gpu is {self['use-gpu']}", "Give yes, no, optional or wait.")
        if self["use-gpu"] == "no":
            return "cpu"
        from netwright.engines.torch.devices import select_free_gpu

        return str(select_free_gpu(self["use-gpu"] == "wait", self.say))


def tool(usage: str, defaults: Mapping[str, Any]) -> Callable[[Callable[[Call], None]], Main]:
    def decorate(body: Callable[[Call], None]) -> Main:
        @wraps(body)
        def main(name: str, arguments: Sequence[str]) -> int:
            call, known = Call(name, {}, ()), {**defaults, **_STANDARD}

            def run() -> int:
                parsed = _parsed(name, arguments, known)
                if parsed["help"]:
                    to_stderr(_help(name, usage, body.__doc__, known))
                    return 0
                if parsed["print-args"]:
                    to_stderr(printable(shlex.join([name, *arguments])))
                body(parsed)
                return 0

            try:
                return exit_status(run, call.say, FAILURE_STATUS)
            except WrongUsage as problem:
                to_stderr(f"{_help(name, usage, body.__doc__, known)}\n\n{name} {problem}.")
                return USAGE_STATUS

        return main

    return decorate


def _parsed(name: str, arguments: Sequence[str], defaults: Mapping[str, Any]) -> Call:
    """Options end at the first other argument, or at `--`. Those in config files count less."""
    typed = [Option(text) for text in takewhile(lambda text: text.startswith("--") and text != "--", arguments)]
    rest = list(arguments[len(typed) :])
    names = rest[1:] if rest[:1] == ["--"] else rest
    configs = [Path(option.value) for option in typed if option.name == "config"]
    configured = [option for config in configs for option in read_config(config)]
    return Call(name, parse_options([*configured, *typed], defaults), names, configs)


def _help(name: str, usage: str, summary: str | None, defaults: Mapping[str, Any]) -> str:
    options = [f"  --{key}={str(value).lower()}" for key, value in sorted(defaults.items())]
    lines = [f"{summary} This is netwright's {name}.", f"Usage: {name} [options] {usage}", "Options, with defaults:"]
    return "\n".join([*lines, *options])

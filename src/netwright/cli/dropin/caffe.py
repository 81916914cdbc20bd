"""The `caffe` command, with its flags and its log."""

import os
import re
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from netwright.cli.caffe import listed, log, weight_paths
from netwright.cli.streams import StdoutLost, to_stderr, to_stdout
from netwright.diagnostics.findings import Finding, NetwrightError, error, failure, warning
from netwright.formats.caffe.layers.python import UsersCode
from netwright.formats.caffe.schema import PHASES
from netwright.formats.caffe.text import did_you_mean

_USAGE = """usage: caffe <command> <args>. This is netwright's caffe.

  train         -solver F [-weights A,B | -snapshot S] [-sigint_effect E] [-sighup_effect E]
  test          -model F -weights W [-iterations 50]
  time          -model F [-phase TRAIN|TEST] [-iterations 50]
  device_query

All take -gpu 0,1|all, -stage a,b, -level N, -threads N, -allow_python_layers and -plugin a,b.
An effect is stop, snapshot or none."""
_EFFECTS = ("stop", "snapshot", "none")
_SWITCHES = ("help", "h", "version", "allow_python_layers", "restart", "logtostderr", "alsologtostderr")
_NUMBERS = ("iterations", "level", "threads", "minloglevel", "v")
_TEXTS = ("solver", "model", "weights", "snapshot", "phase", "gpu", "stage", "plugin", "log_dir")
_CHOICES = {"sigint_effect": _EFFECTS, "sighup_effect": _EFFECTS, "phase": PHASES}
_FLAGS = (*_SWITCHES, *_NUMBERS, *_TEXTS, *_CHOICES)
_OWN_FLAGS = {
    "train": ("solver", "snapshot", "sigint_effect", "sighup_effect", "restart"),
    "test": ("model", "iterations"),
    "time": ("model", "iterations", "phase"),
}
Flags = Mapping[str, Any]


def main(name: str, arguments: Sequence[str]) -> int:
    try:
        words, flags = parse(arguments)
        if flags.get("version"):
            to_stdout("caffe version 1.0.0 (netwright)")
            return 0
        if flags.get("help") or flags.get("h") or len(words) != 1 or words[0] not in _COMMANDS:
            to_stderr(_USAGE)
            return 0 if flags.get("help") or flags.get("h") else 1
        if "minloglevel" in flags:
            os.environ["GLOG_minloglevel"] = str(flags["minloglevel"])  # noqa: SIM112
        unused = {"log_dir", "v"}.union(*_OWN_FLAGS.values()).difference(_OWN_FLAGS.get(words[0], ()))
        for flag in filter(unused.__contains__, flags):
            log(
                warning(None, None, f"-{flag} has no effect on {words[0]}", "The log goes to stderr." * ("log" in flag))
            )
        return _COMMANDS[words[0]](flags)
    except NetwrightError as problem:
        _say(*problem.findings)
    except MemoryError:
        _say(error(None, None, "there is not enough memory", "Use a smaller batch_size."))
    except StdoutLost as lost:
        return lost.status
    return 1


def parse(arguments: Sequence[str]) -> tuple[list[str], dict[str, Any]]:
    """As gflags does: one dash or two, `=` or a space, and an empty text for none."""
    words, flags, rest = [], dict[str, Any](), iter(arguments)
    for argument in rest:
        if not argument.startswith("-"):
            words.append(argument)
            continue
        name, has_value, value = argument.lstrip("-").partition("=")
        if (name := name.replace("-", "_")) not in _FLAGS:
            raise failure(None, None, f"unknown command line flag '{name}'", did_you_mean(name, _FLAGS, "See -help."))
        if name in _SWITCHES:
            flags[name] = value.lower() not in ("0", "false", "no")
        elif text := value if has_value else _next_value(name, rest):
            flags[name] = _value(name, text)
    return words, flags


def _next_value(name: str, rest: Any) -> str:
    if (value := next(rest, None)) is None:
        raise failure(None, None, f"-{name} is missing its value", "See -help.")
    return value


def _value(name: str, text: str) -> str | int:
    if name in _NUMBERS:
        if not re.fullmatch(r"[+-]?[0-9]{1,9}", text):
            raise failure(None, None, f"-{name} is {text}", "Give a whole number.")
        return int(text)
    if name in _CHOICES and text not in _CHOICES[name]:
        raise failure(None, None, f"-{name} is {text}", f"Give one of {', '.join(_CHOICES[name])}.")
    if name == "gpu" and not re.fullmatch(r"all|[0-9]{1,3}(,[0-9]{1,3})*", text):
        raise failure(None, None, f"-gpu is {text}", "Give numbers with commas between them, or all.")
    return text


def _say(*findings: Finding) -> None:
    for finding in findings:
        log(finding)


def _required(flags: Flags, name: str) -> str:
    if name not in flags:
        raise failure(None, None, f"-{name} is missing", "See -help.")
    return flags[name]


def _code(flags: Flags) -> UsersCode:
    return UsersCode(flags.get("allow_python_layers", False), tuple(listed([flags.get("plugin", "")])))


def _gpus(flags: Flags) -> tuple[str, int]:
    """The device, and how many there are of it. Scripts nearly always name a GPU, so a missing one is no error."""
    if "gpu" not in flags:
        return "auto", 1
    if flags["gpu"] != "all":
        visible = dict(enumerate(listed([os.environ.get("CUDA_VISIBLE_DEVICES", ",".join(map(str, range(1000))))])))
        os.environ["CUDA_VISIBLE_DEVICES"] = ",".join(visible.get(int(each), "-1") for each in flags["gpu"].split(","))
    import torch

    if not torch.cuda.is_available():
        log(warning(None, None, f"-gpu {flags['gpu']} names no GPU that is there", "The CPU is used."))
        return "cpu", 1
    return "cuda", torch.cuda.device_count()


def _train(flags: Flags) -> int:
    from netwright.training.options import RunOptions
    from netwright.vision.plan import Start
    from netwright.vision.training.job import default_run_dir, solve

    start = Start(
        Path(_required(flags, "solver")),
        tuple(weight_paths([flags.get("weights", "")])),
        Path(flags["snapshot"]) if "snapshot" in flags else None,
        tuple(listed([flags.get("stage", "")])),
        flags.get("level"),
        _code(flags),
    )
    device, count = _gpus(flags)
    options = RunOptions(
        default_run_dir(start),
        time.monotonic(),
        restart=flags.get("restart", False),
        processes=count,
        threads=flags.get("threads"),
        device=device,
    )
    effects = flags.get("sigint_effect", "stop"), flags.get("sighup_effect", "snapshot")
    said: list[Finding] = []

    def listen(event: object) -> None:
        if isinstance(event, Finding):
            said.append(event)
            log(event)

    try:
        result = solve(start, options, listen, log, True, *effects)
    except NetwrightError as problem:
        raise NetwrightError(*(finding for finding in problem.findings if finding not in said)) from None
    return 128 + result.signal if result.signal else 0


def _test(flags: Flags) -> int:
    from netwright.vision.evaluation import evaluate

    result = evaluate(
        _required(flags, "model"),
        weight_paths([_required(flags, "weights")]),
        iterations=flags.get("iterations", 50),
        stages=listed([flags.get("stage", "")]),
        level=flags.get("level"),
        allow_python_layers=_code(flags).allows_layers,
        plugins=_code(flags).plugins,
        device=_gpus(flags)[0],
        threads=flags.get("threads"),
        log=log,
    )
    _say(*result.findings)
    return 0


def _time(flags: Flags) -> int:
    from netwright.vision.timing import time_net

    result = time_net(
        Path(_required(flags, "model")),
        weight_paths([flags.get("weights", "")]),
        flags.get("iterations", 50),
        PHASES.index(flags["phase"]) if "phase" in flags else None,
        listed([flags.get("stage", "")]),
        flags.get("level"),
        _code(flags),
        _gpus(flags)[0],
        flags.get("threads"),
        log,
    )
    _say(*result.findings)
    return 0


def _device_query(flags: Flags) -> int:
    device, count = _gpus({"gpu": "all", **flags})
    import torch

    for index in range(count * (device == "cuda")):
        own = torch.cuda.get_device_properties(index)
        facts = {"Device id": index, "Major revision number": own.major, "Minor revision number": own.minor}
        for label, value in {**facts, "Name": own.name, "Total global memory": own.total_memory}.items():
            log(f"{label + ':':<31}{value}")
    return int(device != "cuda")


_COMMANDS: dict[str, Callable[[Flags], int]] = {
    "train": _train,
    "test": _test,
    "time": _time,
    "device_query": _device_query,
}

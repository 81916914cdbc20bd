"""The `caffe` command, with its flags and its log."""

import os
import re
from collections.abc import Callable, Sequence
from pathlib import Path

from netwright.cli.caffe import listed, log, weight_paths
from netwright.cli.dropin.flags import Flags, Kind, exit_status, parse, required
from netwright.cli.streams import to_stderr, to_stdout
from netwright.diagnostics.findings import Finding, NetwrightError, failure, warning
from netwright.formats.caffe.schema import PHASES
from netwright.formats.caffe.users_code import UsersCode

_USAGE = """usage: caffe <command> <args>. This is netwright's caffe.

  train         -solver F [-weights A,B | -snapshot S] [-sigint_effect E] [-sighup_effect E]
  test          -model F -weights W [-iterations 50]
  time          -model F [-phase TRAIN|TEST] [-iterations 50]
  device_query

All take -gpu 0,1|all, -stage a,b, -level N, -threads N, -allow_python_layers and -plugin a,b.
An effect is stop, snapshot or none."""
_EFFECTS = ("stop", "snapshot", "none")
_FLAGS: dict[str, Kind] = {
    **dict.fromkeys(("help", "h", "version", "allow_python_layers", "restart", "logtostderr", "alsologtostderr"), bool),
    **dict.fromkeys(("iterations", "level", "threads", "minloglevel", "v"), int),
    **dict.fromkeys(("solver", "model", "weights", "snapshot", "gpu", "stage", "plugin", "log_dir"), str),
    "sigint_effect": _EFFECTS,
    "sighup_effect": _EFFECTS,
    "phase": tuple(PHASES),
}
_FLAGS_OF_COMMAND = {
    "train": ("solver", "snapshot", "sigint_effect", "sighup_effect", "restart"),
    "test": ("model", "iterations"),
    "time": ("model", "iterations", "phase"),
}


def main(name: str, arguments: Sequence[str]) -> int:
    return exit_status(lambda: _run(*parse(arguments, _FLAGS)), log)


def _run(words: Sequence[str], flags: Flags) -> int:
    if flags.get("version"):
        to_stdout("caffe version 1.0.0 (netwright)")
        return 0
    if flags.get("help") or flags.get("h") or len(words) != 1 or words[0] not in _COMMANDS:
        to_stderr(_USAGE)
        return 0 if flags.get("help") or flags.get("h") else 1
    if not re.fullmatch(r"all|[0-9]{1,3}(,[0-9]{1,3})*", flags.get("gpu", "all")):
        raise failure(None, None, f"-gpu is {flags['gpu']}", "Give numbers with commas between them, or all.")
    if "minloglevel" in flags:
        os.environ["GLOG_minloglevel"] = str(flags["minloglevel"])  # noqa: SIM112
    unused = {"log_dir", "v"}.union(*_FLAGS_OF_COMMAND.values()).difference(_FLAGS_OF_COMMAND.get(words[0], ()))
    for flag in filter(unused.__contains__, flags):
        log(warning(None, None, f"-{flag} has no effect on {words[0]}", "The log goes to stderr." * ("log" in flag)))
    return _COMMANDS[words[0]](flags)


def _code(flags: Flags) -> UsersCode:
    return UsersCode(flags.get("allow_python_layers", False), tuple(listed([flags.get("plugin", "")])))


def choose_gpus(flags: Flags) -> tuple[str, int]:
    """The device, and how many there are of it. Scripts nearly always name a GPU, so a missing one is no error."""
    if "gpu" not in flags:
        return "auto", 1
    if flags["gpu"] != "all":
        visible = dict(enumerate(listed([os.environ.get("CUDA_VISIBLE_DEVICES", ",".join(map(str, range(1000))))])))
        os.environ["CUDA_VISIBLE_DEVICES"] = ",".join(visible.get(int(gpu), "-1") for gpu in flags["gpu"].split(","))
    import torch

    if not torch.cuda.is_available():
        log(warning(None, None, f"-gpu {flags['gpu']} names no GPU that is there", "The CPU is used."))
        return "cpu", 1
    return "cuda", torch.cuda.device_count()


def _train(flags: Flags) -> int:
    from netwright.training.options import RunOptions
    from netwright.vision.solver_setup import Start
    from netwright.vision.training.job import default_run_dir, solve

    start = Start(
        Path(required(flags, "solver")),
        tuple(weight_paths([flags.get("weights", "")])),
        Path(flags["snapshot"]) if "snapshot" in flags else None,
        tuple(listed([flags.get("stage", "")])),
        flags.get("level"),
        _code(flags),
    )
    device, count = choose_gpus(flags)
    options = RunOptions(
        default_run_dir(start),
        restart=flags.get("restart", False),
        overwrite=True,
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
        required(flags, "model"),
        weight_paths([required(flags, "weights")]),
        iterations=flags.get("iterations", 50),
        stages=listed([flags.get("stage", "")]),
        level=flags.get("level"),
        allow_python_layers=_code(flags).allows_layers,
        plugins=_code(flags).plugins,
        device=choose_gpus(flags)[0],
        threads=flags.get("threads"),
        overwrite=True,
        log=log,
    )
    log(*result.findings)
    return 0


def _time(flags: Flags) -> int:
    from netwright.vision.timing import time_net

    result = time_net(
        Path(required(flags, "model")),
        weight_paths([flags.get("weights", "")]),
        flags.get("iterations", 50),
        PHASES.index(flags["phase"]) if "phase" in flags else None,
        listed([flags.get("stage", "")]),
        flags.get("level"),
        _code(flags),
        choose_gpus(flags)[0],
        flags.get("threads"),
        log,
        overwrite=True,
    )
    log(*result.findings)
    return 0


def _device_query(flags: Flags) -> int:
    device, count = choose_gpus({"gpu": "all", **flags})
    import torch

    for index in range(count * (device == "cuda")):
        gpu = torch.cuda.get_device_properties(index)
        facts = {"Device id": index, "Major revision number": gpu.major, "Minor revision number": gpu.minor}
        for label, value in {**facts, "Name": gpu.name, "Total global memory": gpu.total_memory}.items():
            log(f"{label + ':':<31}{value}")
    return int(device != "cuda")


_COMMANDS: dict[str, Callable[[Flags], int]] = {
    "train": _train,
    "test": _test,
    "time": _time,
    "device_query": _device_query,
}

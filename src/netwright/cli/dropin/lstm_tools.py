"""`lstmtraining` and `lstmeval`, with their flags and their log."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from netwright.cli.dropin import TESSERACT_VERSION
from netwright.cli.dropin.flags import Flags, Kind, exit_status, parse, required
from netwright.cli.streams import to_stderr, to_stdout
from netwright.diagnostics.findings import Finding, failure, warning
from netwright.diagnostics.flags import flags_spelled
from netwright.diagnostics.rendering import as_text, printable
from netwright.engines.devices import require_options
from netwright.files.parallel import blas_threads
from netwright.training.options import RunOptions

if TYPE_CHECKING:
    from netwright.ocr.lstmtraining.lstmeval import Scored

_CHECKPOINT_SECONDS = 10
# Images stay on disk, so any --max_image_MB is kept.
_COMMON: dict[str, Kind] = {**dict.fromkeys(("help", "h", "version", "v"), bool), "max_image_MB": int, "threads": int}
_WITHOUT_EFFECT: dict[str, tuple[Kind, str]] = {
    **dict.fromkeys(("momentum", "adam_beta"), (float, "netwright has an optimiser of its own.")),
    "net_mode": (int, "netwright has an optimiser of its own."),
    "weight_range": (float, "Each layer's first weights are scaled to its inputs."),
    "perfect_sample_delay": (int, "Every line is trained on."),
    "sequential_training": (bool, "The lines are shuffled anew for each pass."),
    "debug_float": (bool, "A step that is not finite is always skipped and explained."),
}
_TRAINING: dict[str, Kind] = {
    **dict.fromkeys(("traineddata", "model_output", "train_listfile", "eval_listfile", "net_spec"), str),
    **dict.fromkeys(("continue_from", "old_traineddata", "device"), str),
    **dict.fromkeys(("append_index", "max_iterations", "debug_interval", "seed"), int),
    **dict.fromkeys(("learning_rate", "target_error_rate"), float),
    **dict.fromkeys(("reset_learning_rate", "stop_training", "convert_to_int", "debug_network"), bool),
    **dict.fromkeys(("randomly_rotate", "restart"), bool),
    **{name: kind for name, (kind, _) in _WITHOUT_EFFECT.items()},
}
# The flags that do something else than train, in the order in which they win, with what else each takes.
_WITHOUT_TRAINING = {"debug_network": (), "stop_training": ("model_output", "convert_to_int")}
_EVALUATION: dict[str, Kind] = {"model": str, "traineddata": str, "eval_listfile": str, "verbosity": int}
# Findings that are shared with `ocr train` name its options.
_SPELLINGS = {
    "spec": "--net_spec",
    "from": "--continue_from",
    "eval": "--eval_listfile",
    "append_index": "--append_index",
    "run_dir": "--model_output",
    "output": "--model_output",
}


def lstmtraining(name: str, arguments: Sequence[str]) -> int:
    return _main(name, arguments, _TRAINING, _training)


def lstmeval(name: str, arguments: Sequence[str]) -> int:
    return _main(name, arguments, _EVALUATION, _evaluation)


def _main(
    name: str,
    arguments: Sequence[str],
    known: Mapping[str, Kind],
    body: Callable[[Flags, Callable[[object], None]], int],
) -> int:
    said: set[Finding] = set()

    def say(event: object) -> None:
        if isinstance(event, Finding) and event not in said:
            said.add(event)
            to_stderr(as_text(event, every_place=True))

    def run() -> int:
        words, flags = parse(arguments, kinds := {**known, **_COMMON})
        if flags.get("version") or flags.get("v"):
            to_stdout(f"{TESSERACT_VERSION} (netwright)")
        elif flags.get("help") or flags.get("h") or not arguments:
            to_stdout(f"Usage: {name} [--FLAG VALUE]... This is netwright's {name}; it takes stock's flags.")
            to_stdout("\n".join(f"  --{flag}  (type:{getattr(kind, '__name__', '')})" for flag, kind in kinds.items()))
        elif words:
            advice = "Put a spec in quotes, and give a switch its value as --switch=false."
            raise failure(None, None, f"{words[0]!r} belongs to no flag", advice)
        else:
            return body(flags, say)
        return 0

    with flags_spelled(_SPELLINGS):
        return exit_status(run, say)


def _path(flags: Flags, name: str) -> Path | None:
    return Path(flags[name]) if name in flags else None


def _threads(flags: Flags) -> int | None:
    return flags.get("threads", blas_threads())


def _log(line: str) -> None:
    to_stderr(printable(line))


def _training(flags: Flags, say: Callable[[object], None]) -> int:
    starter, output = Path(required(flags, "traineddata")), flags.get("model_output", "lstmtrain")
    for finding in _unheeded(flags):
        say(finding)
    if flags.get("debug_network") or flags.get("stop_training"):
        from netwright.ocr.lstmtraining.stop_training import finish, weight_statistics

        checkpoint = Path(required(flags, "continue_from"))
        if flags.get("debug_network"):
            _log("\n".join(weight_statistics(checkpoint)))
        else:
            for finding in finish(checkpoint, starter, Path(output), flags.get("convert_to_int", False)):
                say(finding)
        return 0
    if flags.get("randomly_rotate"):
        advice = "It is for the orientation model. Train that with stock's lstmtraining."
        raise failure(None, None, "--randomly_rotate is not supported", advice)

    from netwright.ocr.lstmtraining.job import Arguments, train

    options = RunOptions(
        Path(f"{output}.run"),
        restart=flags.get("restart", False),
        checkpoint_seconds=_CHECKPOINT_SECONDS,
        threads=_threads(flags),
        device=flags.get("device", "auto"),
        seed=flags.get("seed", 0),
    )
    arguments = Arguments(
        traineddata=starter,
        model_output=output,
        train_listfile=Path(required(flags, "train_listfile")),
        eval_listfile=_path(flags, "eval_listfile"),
        net_spec=flags.get("net_spec"),
        continue_from=_path(flags, "continue_from"),
        old_traineddata=_path(flags, "old_traineddata"),
        append_index=flags["append_index"] if flags.get("append_index", -1) >= 0 else None,
        learning_rate=flags.get("learning_rate"),
        reset_learning_rate=flags.get("reset_learning_rate", False),
        max_iterations=flags.get("max_iterations", 0),
        target_error_rate=flags.get("target_error_rate", 0.01),
        shows_each_line=bool(flags.get("debug_interval")),
        options=options,
    )
    signal = train(arguments, say, _log)
    return 128 + signal if signal else 0


def _unheeded(flags: Flags) -> list[Finding]:
    if mode := next((name for name in _WITHOUT_TRAINING if flags.get(name)), None):
        used = (mode, "traineddata", "continue_from", *_WITHOUT_TRAINING[mode])
        names = ", ".join(f"--{name}" for name in _TRAINING if flags.get(name) and name not in used)
        return [warning(None, None, f"--{mode} makes no use of {names}", "Nothing is trained.")] if names else []
    reasons = {name: reason for name, (_, reason) in _WITHOUT_EFFECT.items() if flags.get(name)}
    if flags.get("convert_to_int"):
        reasons["convert_to_int"] = "It goes with --stop_training."
    if "old_traineddata" in flags and "continue_from" not in flags:
        reasons["old_traineddata"] = "It goes with --continue_from."
    elif "old_traineddata" in flags and flags.get("append_index", -1) >= 0:
        reasons["old_traineddata"] = "With --append_index, the output layer is a new one."
    findings = [warning(None, None, f"--{name} has no effect", reason) for name, reason in reasons.items()]
    if flags.get("debug_interval", 0) > 0:
        findings.append(warning(None, None, "--debug_interval opens no viewer", "Each line is printed, as with -1."))
    return findings


def _evaluation(flags: Flags, say: Callable[[object], None]) -> int:
    model, data = Path(required(flags, "model")), Path(required(flags, "eval_listfile"))
    require_options("cpu", _threads(flags))
    from netwright.ocr.lstmtraining.lstmeval import model_to_score, score

    show = partial(_show, flags.get("verbosity", 1))
    result, findings = score(model_to_score(model, _path(flags, "traineddata")), data, _threads(flags), show)
    for finding in findings:
        say(finding)
    _log(result)
    return 0


def _show(verbosity: int, scored: "Scored") -> None:
    level = verbosity + (not scored.is_perfect)
    if verbosity > 0 and level > 1:
        _log(f"Truth:{scored.truth}\nOCR  :{scored.output}")
    if level > 2:
        _log(f"Line BCER={scored.character_error:f}, BWER={scored.word_error:f}\n")

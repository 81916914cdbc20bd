"""TensorRT's `sample_nmt`: its flags, its list of components and its three writers."""

import math
import time
from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from itertools import islice
from pathlib import Path
from typing import Any

from netwright.cli.dropin.flags import Flags, Kind, exit_status, parse
from netwright.cli.streams import to_stderr, to_stdout
from netwright.diagnostics.findings import Finding, failure, note
from netwright.diagnostics.rendering import as_text, printable
from netwright.files.outputs import ALWAYS_REPLACE
from netwright.formats.nmt import names
from netwright.formats.nmt.text import joined, read_lines
from netwright.translation.bleu import corpus_bleu, require_scorer
from netwright.translation.load import load_model
from netwright.translation.search import MAX_LENGTH, Search
from netwright.translation.show import component_info
from netwright.translation.translating import checked_lines, line_writer
from netwright.translation.translator import InputOptions, Translation, Translator

_WRITERS = {"bleu": "BLEU Score Writer, max order = 4", "text": "Text Writer", "benchmark": "Benchmark Writer"}
_DEFAULTS: dict[str, Any] = {
    "data_dir": "data/samples/nmt/deen",
    "data_writer": "bleu",
    "output_file": "translation_output.txt",
    "batch": 128,
    "beam": 5,
    "max_input_sequence_length": 150,
    "max_output_sequence_length": -1,
    "max_inference_samples": -1,
    "int8": False,
}
_OURS: dict[str, Kind] = {"generation": names.GENERATIONS, "trust_vocabulary": bool, "device": str, "threads": int}
_FOR_TENSORRT: dict[str, Kind] = {
    **dict.fromkeys(("max_workspace_size", "useDLACore", "padMultiple"), int),
    **dict.fromkeys(("verbose", "fp16", "profile", "aggregate_profile"), bool),
}
_KINDS: dict[str, Kind] = {name: type(value) for name, value in _DEFAULTS.items()}
_KINDS |= {"data_writer": tuple(_WRITERS), "help": bool, "h": bool, **_OURS, **_FOR_TENSORRT}
_LARGEST = {"batch": 100_000, "max_input_sequence_length": MAX_LENGTH, "max_output_sequence_length": MAX_LENGTH}
_PASS_MARK, _FOLDERS_UP = 25.0, 9


def main(name: str, arguments: Sequence[str]) -> int:
    return exit_status(lambda: _run(name, arguments), _say)


def _run(name: str, arguments: Sequence[str]) -> int:
    words, typed = parse(arguments, _KINDS)
    if words:
        raise failure(None, None, f"{words[0]} is no flag", "Write flags as --name=value; see --help.")
    if typed.get("help") or typed.get("h"):
        to_stdout(_usage(name))
        return 0
    for flag, largest in _LARGEST.items():
        if not (1 <= (value := typed.get(flag, 1)) <= largest or (value < 0 and _DEFAULTS[flag] < 0)):
            raise failure(None, None, f"--{flag} is {value}", f"Give 1 to {largest:,}.")
    for flag, value in typed.items():
        to_stdout(printable(f"{flag}: {value}"))
    if unused := [f"--{flag}" for flag in _FOR_TENSORRT if flag in typed]:
        _say(note(None, None, f"without TensorRT, these have no effect: {', '.join(unused)}", "Leave them out."))
    flags, folder = _DEFAULTS | typed, _located(Path(typed.get("data_dir", _DEFAULTS["data_dir"])))
    longest, most = (
        None if flags[flag] < 0 else flags[flag] for flag in ("max_output_sequence_length", "max_inference_samples")
    )
    search = Search(flags["beam"], max_length=longest)
    reading = InputOptions(True, flags["max_input_sequence_length"], batch_size=flags["batch"])
    loaded = load_model(folder, flags.get("generation"), flags.get("trust_vocabulary", False))
    for finding in loaded.findings:
        _say(finding)
    source = loaded.folder.path / names.TEXTS[0]
    lines = list(islice(checked_lines(source), most))
    references = _references(loaded.folder.path, len(lines)) if flags["data_writer"] == "bleu" else []
    if flags["data_writer"] == "text":
        ALWAYS_REPLACE.claim([Path(flags["output_file"])], names.files_of(folder))

    components = component_info(loaded.folder.network.sizes, search.beam, _WRITERS[flags["data_writer"]])
    to_stdout("\n".join(["Component Info:", *(f"- {a}: {b}" for a, b in components.items()), "End of Component Info"]))
    translator = Translator(loaded, search, flags.get("device", "auto"), flags.get("threads"), flags["int8"])
    _write(translator.translations(lines, reading, source, _say), flags, references)
    return 0


def _write(translations: Iterable[Translation], flags: Flags, references: list[str]) -> None:
    texts = (joined(result.candidates[0].tokens, keeps_unfinished=False) for result in translations)
    if flags["data_writer"] == "text":
        with ExitStack() as stack:
            write = line_writer(Path(flags["output_file"]), ALWAYS_REPLACE, stack)
            for text in texts:
                write(text)
    elif flags["data_writer"] == "bleu":
        to_stdout(f"BLEU score = {(bleu := corpus_bleu(list(texts), references).bleu):g}")
        if bleu < _PASS_MARK:
            message = f"TensorRT 6's sample would fail below a BLEU of {_PASS_MARK:g}, the mark for NVIDIA's weights"
            _say(note(None, None, message, "If these are NVIDIA's, run `netwright check` on the folder."))
    else:
        began = time.monotonic()
        tokens = [result.source_tokens + result.steps for result in translations]
        seconds = max(time.monotonic() - began, 1e-9)
        to_stdout(f"{len(tokens)} sequences generated in {seconds:g} seconds, {len(tokens) / seconds:g} samples/sec")
        to_stdout(f"{sum(tokens)} tokens processed (source and destination), {sum(tokens) / seconds:g} tokens/sec")
        batches = max(math.ceil(len(tokens) / flags["batch"]), 1)
        to_stdout(f"Average latency (without data read) = {1000 * seconds / batches:g} ms")


def _located(folder: Path) -> Path:
    """The sample looks upwards too, but for each file alone, which can mix two models."""
    places = (Path(*[".."] * up, folder) for up in range(_FOLDERS_UP + 1))
    found = next(filter(Path.is_dir, places), folder)
    if found != folder:
        _say(note(found, None, f"is taken for {folder}, which does not exist", "Name it with --data_dir."))
    return found


def _references(folder: Path, count: int) -> list[str]:
    require_scorer()
    lines = list(islice(read_lines(path := folder / names.TEXTS[1]), count))
    if not count or len(lines) < count:
        message = f"has {len(lines):,} lines for {count:,} sentences"
        raise failure(path, None, message, "Give one reference for each sentence, or use --data_writer=text.")
    return lines


def _usage(name: str) -> str:
    lines = [f"Usage: {name} [--flag=value]...", "The flags, with their defaults:"]
    lines += [f"  --{flag}" if value is False else f"  --{flag}={value}" for flag, value in _DEFAULTS.items()]
    lines.append(f"The writers are {', '.join(_WRITERS)}.")
    for title, flags in (("As for `netwright nmt translate`", _OURS), ("Without effect", _FOR_TENSORRT)):
        lines.append(f"{title}: {' '.join(f'--{flag}' for flag in flags)}")
    return "\n".join(lines)


def _say(finding: Finding) -> None:
    to_stderr(as_text(finding))

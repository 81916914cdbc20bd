"""`netwright devices` and `netwright ocr binarize`."""

import re
from dataclasses import asdict
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from netwright.cli import options
from netwright.cli.output import Output, command
from netwright.diagnostics.findings import counted
from netwright.opencl.devices import CHOICE_PATTERN, CPU, override_for

if TYPE_CHECKING:
    from netwright.opencl.profile import Rating


def _choice(value: str) -> str:
    if not re.fullmatch(CHOICE_PATTERN, value):
        raise typer.BadParameter("give auto, off or a number from 1, as `netwright devices` lists them")
    return value


OpenCL = Annotated[
    str,
    typer.Option(
        "--opencl", metavar="auto|off|N", callback=_choice, help="Where to threshold. N counts OpenCL devices from 1."
    ),
]


class Method(StrEnum):
    OTSU = "otsu"
    SAUVOLA = "sauvola"


def devices(
    opencl: OpenCL = "auto",
    refresh: Annotated[bool, typer.Option("--refresh", help="Measure again what has a score already.")] = False,
    json: options.Json = False,
) -> None:
    """List the CPU, CUDA and OpenCL devices, and say which will be used and why."""
    with command(json) as output:
        from netwright.csrc import missing_kernels
        from netwright.opencl.profile import cache_path, profile_devices

        profile = profile_devices(refresh)
        selected, reason = profile.choice(override_for(opencl, profile.findings))
        output.report(profile.findings)
        gpus, missing = _cuda_devices(), missing_kernels()
        output.report([missing] if missing else [])
        entries = [_entry(profile.cpu), *gpus, *map(_entry, profile.opencl)]
        networks, why = _for_networks(gpus)
        output.values = {
            "devices": entries,
            "selected": selected.name if selected else CPU,
            "reason": reason,
            "networks": networks,
            "kernels": missing is None,
            "cache": cache_path(),
        }
        _print_table(output, entries)
        output.line(f"\nThresholding: {output.values['selected']}, because {reason}.")
        output.line(f"Networks: {networks}, because {why}.")
        output.line(f"Compiled kernels: {'not in use, as the warning explains' if missing else 'in use'}.")


def binarize(
    image: Annotated[Path, typer.Argument(metavar="IMAGE", help="An image of any kind, or a PDF.", readable=False)],
    target: Annotated[Path, typer.Argument(metavar="OUT", help="A .png, .tif, .pbm or .bmp file.", readable=False)],
    method: Annotated[Method, typer.Option(help="Sauvola's copes with uneven light.")] = Method.OTSU,
    dpi: Annotated[
        int | None, typer.Option(min=1, max=10_000, help="Sizes Sauvola's window; by default the file's own, or 300.")
    ] = None,
    overwrite: options.Overwrite = False,
    opencl: OpenCL = "auto",
    threads: options.Threads = None,
    json: options.Json = False,
) -> None:
    """Make an image black and white, with the pixels that Tesseract would get."""
    with command(json) as output:
        import cv2

        from netwright.files.outputs import Outputs
        from netwright.opencl.thresholder import Thresholder
        from netwright.pages.binarize import binarize_file

        if threads:
            cv2.setNumThreads(threads)
        outputs = Outputs("ocr binarize", overwrite)
        with Thresholder(opencl) as thresholder:
            try:
                pages = binarize_file(image, target, outputs, thresholder, method.value, dpi)
            finally:
                output.report([*thresholder.findings, *outputs.take_findings()])
        output.values = {"device": thresholder.device, "output": target, "pages": pages}
        output.line(f"Wrote {target}, thresholded on {thresholder.device}")


def _entry(rating: "Rating") -> dict[str, Any]:
    from netwright.files.parallel import available_cores

    if rating.device:
        identity = {"name": rating.device.name, **asdict(rating.device)}
    else:
        identity = {"name": CPU, "model": counted(available_cores(), "core"), "kind": "CPU", "driver": None}
    score = rating.score if rating.seconds else None
    return {
        **identity,
        "score": score,
        "seconds": rating.seconds,
        "cached": rating.is_cached,
        "problem": rating.problem,
    }


def _cuda_devices() -> list[dict[str, Any]]:
    import torch

    from netwright.engines.torch.devices import gpu_count, gpu_problem

    unrated = {"kind": "GPU", "driver": None, "score": None, "seconds": None, "cached": False}
    return [
        {"name": f"cuda:{index}", "model": torch.cuda.get_device_name(index), **unrated, "problem": gpu_problem(index)}
        for index in range(gpu_count())
    ]


def _for_networks(gpus: list[dict[str, Any]]) -> tuple[str, str]:
    """The device that `auto` takes, and why."""
    if usable := [gpu["name"] for gpu in gpus if not gpu["problem"]]:
        return usable[0], "PyTorch finds a CUDA device"
    problems = "; ".join(f"{gpu['name']} cannot be used ({gpu['problem']})" for gpu in gpus)
    return CPU, problems or "PyTorch finds no CUDA device"


def _print_table(output: Output, entries: list[dict[str, Any]]) -> None:
    rows = [("device", "kind", "Otsu", "Sauvola", "model")]
    for entry in entries:
        unrated = ["failed" if entry["problem"] else "-"] * 2
        otsu, sauvola = [f"{1000 * seconds:,.1f}" for seconds in (entry["seconds"] or {}).values()] or unrated
        model = f"{entry['model']} ({entry['driver']})" if entry["driver"] else entry["model"]
        rows.append((entry["name"], entry["kind"], otsu, sauvola, model))
    output.table(rows, right=(2, 3))
    remembered = (
        " Scores are remembered; --refresh measures again." if any(entry["cached"] for entry in entries) else ""
    )
    output.line(f"Times are milliseconds for a million pixels.{remembered}")

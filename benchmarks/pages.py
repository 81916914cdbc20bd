"""Reads the shared pages with netwright and with one Tesseract process for each core, in turn.

    python benchmarks/pages.py ../shared/data/pages [--detector FILE.onnx] [--rounds 3]

netwright is started once for each language. Tesseract gets the largest files first, which suits it best.
netwright's bytecode is written beforehand, as by pip. `--kernels-only` leaves out the run without the C kernels.
"""

import argparse
import compileall
import shlex
import statistics
import sys
import tempfile
from pathlib import Path

from measuring import ONE_THREAD, measure

import netwright
from netwright.files.parallel import available_cores

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from page_scores import images_by_language, pooled, scores


def netwright_script(images, folder, *options):
    command = [sys.executable, "-m", "netwright", "ocr", "read", "--output", folder, *options]
    return " && ".join(shlex.join(map(str, [*command, "--model", name, *own])) for name, own in images.items())


def tesseract_script(images, folder):
    jobs = [(image, folder / image.stem, "-l", name) for name, own in images.items() for image in own]
    jobs.sort(key=lambda job: -job[0].with_suffix(".gt.txt").stat().st_size)
    arguments = shlex.join(str(part) for job in jobs for part in job)
    return f"printf '%s\\0' {arguments} | xargs -0 -n 4 -P {available_cores()} tesseract"


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("pages", type=Path)
    parser.add_argument("--detector", type=Path)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--kernels-only", action="store_true")
    given = parser.parse_args()
    compileall.compile_dir(Path(netwright.__file__).parent, quiet=1)
    images = images_by_language(given.pages)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        scripts = {"tesseract": tesseract_script(images, folder), "netwright": netwright_script(images, folder)}
        if not given.kernels_only:
            scripts["no kernels"] = f"export NETWRIGHT_NO_KERNELS=1; {scripts['netwright']}"
        if given.detector:
            scripts["detector"] = netwright_script(images, folder, "--detector", given.detector)
        runs, errors = {name: [] for name in scripts}, {}
        for _ in range(given.rounds):
            for name, script in scripts.items():
                runs[name].append(measure("sh", "-c", script, env=ONE_THREAD if name == "tesseract" else None))
                errors[name] = scores([image for own in images.values() for image in own], folder)
    print(f"{'':20}", *(f"{name:>11}" for name in scripts))
    for page in errors["tesseract"]:
        print(f"{page:20}", *(f"{own[page][0] / own[page][1]:11.2%}" for own in errors.values()))
    print(f"{'pooled CER':20}", *(f"{pooled(own):11.2%}" for own in errors.values()))
    seconds = {name: statistics.median(run.seconds for run in own) for name, own in runs.items()}
    print(f"{'median seconds':20}", *(f"{each:11.1f}" for each in seconds.values()))
    print(f"{'times as fast':20}", *(f"{seconds['tesseract'] / each:11.2f}" for each in seconds.values()))
    print(f"{'peak MB':20}", *(f"{max(run.peak for run in own):11.0f}" for own in runs.values()))


if __name__ == "__main__":
    main()

"""`ocr review` and `ocr align` on real data.

python benchmarks/review.py book BOOK MODEL      50 lines typed in Chromium, Train, and the error on BOOK/test
python benchmarks/review.py order BOOK MODEL     the same with the queue's lines and with random ones, for each seed
python benchmarks/review.py align PAGES MODEL    PAGE or ALTO files as one paragraph each
python benchmarks/review.py spoilt LINES MODEL   where wrong transcriptions come, with a model trained on them
python benchmarks/review.py size                 100,000 lines
"""

import argparse
import os
import random
import re
import shutil
import statistics
import sys
import tempfile
import time
from pathlib import Path

import psutil

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from reviewing import chromium, server_process
from toy import write_lines

from netwright import ocr
from netwright.ocr.data.page_and_alto import read_layout
from netwright.ocr.data.pages import page_source
from netwright.ocr.text import fold
from netwright.pages.document import Box

TYPED_LINES, SPOILT_SHARE, MANY_LINES = 50, 0.05, 100_000


def copy_scans(pages: Path, folder: Path) -> dict[str, list[tuple[Box, str]]]:
    """Gives each image's true lines."""
    folder.mkdir()
    truth = {}
    for xml in sorted(pages.glob("*.xml")):
        image = page_source(xml).image
        shutil.copy(image, folder)
        lines = (line for region in read_layout(xml).regions for line in region if line.text and line.outline)
        truth[image.name] = [(Box.around(line.outline.points), fold(line.text)) for line in lines]
    return truth


def true_text(line: dict, truth: dict[str, list[tuple[Box, str]]]) -> str | None:
    """That of the line in the same place, or None for a bad cut."""
    cut = Box(*line["place"]["box"])

    def overlap(box: Box) -> float:
        width, height = min(cut.right, box.right) - max(cut.left, box.left), min(cut[3], box[3]) - max(cut[1], box[1])
        whole = Box.union([cut, box])
        return max(width, 0) * max(height, 0) / (whole.width * whole.height)

    box, text = max(truth[line["place"]["file"]], key=lambda pair: overlap(pair[0]))
    return text if overlap(box) > 0.3 else None


def all_lines(client, status: str = "unchecked") -> list[dict]:
    lines = []
    while more := client.lines(status=status, after=lines[-1]["id"] if lines else 0):
        lines += more
    return lines


def report_run(label: str, run: dict, folder: Path, options: argparse.Namespace) -> None:
    cer = ocr.evaluate(folder / run["model"], options.data / "test", threads=options.threads).cer
    shown = f"{run['start_cer']:.2%} to {run['cer']:.2%} on {run['test_lines']} test lines"
    print(f"{label}: {cer:.2%} on the test pages; the page showed {shown}", flush=True)


def serving(folder: Path, options: argparse.Namespace, seed: int = 0, model: object = None):
    return server_process(folder, "--model", model or options.model, "--threads", options.threads, "--seed", seed)


def book(folder: Path, options: argparse.Namespace) -> None:
    truth, began = copy_scans(options.data / "train", folder), time.monotonic()
    with serving(folder, options) as (process, client), chromium() as browser:
        page = browser.new_page(viewport={"width": 1280, "height": 800})
        page.set_default_timeout(900_000)
        page.goto(client.url)
        client.idle()
        texts, typed = {line["name"]: true_text(line, truth) for line in all_lines(client)}, 0
        while typed < TYPED_LINES:
            name = page.locator(".current .name").inner_text()
            if texts[name]:
                page.locator(".current input").fill(texts[name])
                typed += 1
            page.keyboard.press("Enter" if texts[name] else "Alt+r")
            page.locator(".current .name", has_text=name).wait_for(state="detached")
        page.get_by_role("button", name="Train").click()
        page.get_by_text("Errors now").wait_for()
        seconds, processor = time.monotonic() - began, sum(psutil.Process(process.pid).cpu_times()[:4])
        print(f"{seconds:.0f} s in all; the server and its training took {processor:.0f} s of processor time")
        report_run("typed in Chromium", client.status()["run"], folder, options)
        if options.screenshot:
            client.idle()
            for _ in range(2):  # to lines that the new model has read
                page.wait_for_timeout(2500)
                page.locator(".current input").fill(texts[page.locator(".current .name").inner_text()])
                page.keyboard.press("Enter")
            page.wait_for_timeout(2500)
            page.screenshot(path=options.screenshot)


def order(root: Path, options: argparse.Namespace) -> None:
    root.mkdir()
    for seed in options.seeds:
        for how in options.orders:
            truth = copy_scans(options.data / "train", folder := root / f"{how}{seed}")
            with serving(folder, options, seed) as (_, client):
                client.idle()
                shuffled = all_lines(client)
                random.Random(seed).shuffle(shuffled)
                while client.status()["counts"]["checked"] < TYPED_LINES:
                    line = shuffled.pop() if how == "random" else client.lines(1)[0]
                    text = true_text(line, truth)
                    client.save(line, "checked" if text else "rejected", text)
                client.ask("POST", "train")
                report_run(f"{how} order, seed {seed}", client.run_ends(), folder, options)


def align(root: Path, options: argparse.Namespace) -> None:
    root.mkdir()
    for joint, how in ((" ", "lines joined by spaces"), ("", "hyphens rejoined")):
        truth = copy_scans(options.data, pages := root / f"pages{len(joint)}")
        for image, lines in truth.items():
            text = "\n".join(text for _, text in lines)
            text = text if joint else re.sub(f"{options.hyphen}\n", "", text)
            (pages / image).with_suffix(".gt.txt").write_text(text.replace("\n", " "), encoding="utf-8")
        output = root / f"lines{len(joint)}"
        result = ocr.align(pages, output, model=options.model, hyphen=options.hyphen, threads=options.threads)
        with server_process(output) as (_, client):
            client.idle()
            exact = sum(line["text"] == true_text(line, truth) for line in all_lines(client, "aligned"))
        total = sum(map(len, truth.values()))
        print(f"{how}: {result.lines} pairs for {total} lines, {exact} exact, after {result.trainings} trainings")


def spoilt(folder: Path, options: argparse.Namespace) -> None:
    shutil.copytree(options.data, folder)
    files, chance = sorted(folder.glob("*.gt.txt")), random.Random(options.seeds[0])
    vocabulary = [word for file in files for word in file.read_text(encoding="utf-8").split()]
    wrong = chance.sample(files, round(SPOILT_SHARE * len(files)))
    for file in wrong:
        words = file.read_text(encoding="utf-8").split()
        index = chance.randrange(len(words))
        words[index] = chance.choice([word for word in vocabulary if word != words[index]])
        file.write_text(" ".join(words), encoding="utf-8")
    model = options.model
    if options.epochs:
        output = folder.with_name("spoilt.traineddata")
        settings = {"epochs": options.epochs, "forget": True, "threads": options.threads}
        model = ocr.train(folder, output, from_model=model, **settings).output
    with serving(folder, options, model=model) as (_, client):
        client.idle()
        first = {client.save(client.lines(1)[0])["name"] for _ in range(len(files) // 10)}
    found = sum(file.name.replace(".gt.txt", ".png") in first for file in wrong)
    print(f"{found} of {len(wrong)} spoilt lines are among the first {len(first)} of {len(files)}")


def size(folder: Path, options: argparse.Namespace) -> None:
    originals = sorted(write_lines(folder.with_name("originals"), 100).glob("*.png"))
    folder.mkdir()
    for number in range(MANY_LINES):
        os.link(originals[number % 100], folder / f"{number:06}.png")
        (folder / f"{number:06}.gt.txt").write_text(f"the text of line {number}, of about the usual length\n")
    began = time.monotonic()
    with server_process(folder) as (process, client):
        client.idle()
        seconds, server = time.monotonic() - began, psutil.Process(process.pid)
        memory, processor = server.memory_info().rss / 1e6, sum(server.cpu_times()[:2])
        print(f"indexed in {seconds:.0f} s ({processor:.0f} s of processor time), with {memory:.0f} MB")
    with chromium() as browser:
        page, began = browser.new_page(), time.monotonic()
        with server_process(folder) as (process, client):
            started, processor = time.monotonic(), sum(psutil.Process(process.pid).cpu_times()[:2])
            page.goto(client.url)
            page.locator(".current input").wait_for()
            print(f"the address came after {started - began:.2f} s ({processor:.2f} s of processor time)")
            print(f"the first line came {time.monotonic() - started:.2f} s after that")
            for _ in range(2):
                doing, times = client.status()["activity"]["what"], []
                for _ in range(30):
                    page.wait_for_timeout(150)
                    page.keyboard.type("x")
                    times.append(page.evaluate(_TIME_TO_ACCEPT))
                print(f"accepting while {doing}: median {statistics.median(times):.0f} ms, most {max(times):.0f} ms")
                client.idle()


_TIME_TO_ACCEPT = """() => new Promise((resolve) => {
    const began = performance.now();
    document.addEventListener("focusin", () => resolve(performance.now() - began), { once: true });
    document.activeElement.dispatchEvent(new KeyboardEvent("keydown", { key: "Enter", bubbles: true }));
})"""


def main() -> None:
    jobs = {job.__name__: job for job in (book, order, align, spoilt, size)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("job", choices=jobs)
    parser.add_argument("data", type=Path, nargs="?")
    parser.add_argument("model", nargs="?")
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--orders", nargs="+", choices=["queue", "random"], default=["queue", "random"])
    parser.add_argument("--epochs", type=float, default=1, help="of fine-tuning on the spoilt lines")
    parser.add_argument("--hyphen", default="¬", help="as the true text has it")
    parser.add_argument("--screenshot", type=Path)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        jobs[options.job](Path(name, "scans"), options)


if __name__ == "__main__":
    main()

"""A toy job in the form that tesstrain leaves for `lstmtraining`, and the drop-ins run in this process."""

import io
from contextlib import redirect_stderr
from dataclasses import dataclass
from pathlib import Path

from toy import ALPHABET, write_lines

from netwright.cli.dropin.__main__ import run
from netwright.formats.tesseract.alphabet import Alphabet
from netwright.formats.tesseract.lstmf import line_record, write_lstmf
from netwright.formats.tesseract.model import Model, write_model
from netwright.imaging.decoding import read_image


def tool(*arguments):
    """The exit status and the log."""
    with redirect_stderr(io.StringIO()) as log:
        return run([str(each) for each in arguments]), log.getvalue()


def write_starter(path, characters=ALPHABET):
    write_model(Model.assemble(None, Alphabet.build(characters), {}), path)
    return path


@dataclass
class Job:
    starter: Path
    train: Path
    eval: Path

    def flags(self, output, iterations):
        lists = ["--train_listfile", self.train, "--eval_listfile", self.eval]
        return ["--traineddata", self.starter, *lists, "--model_output", output, "--max_iterations", iterations]


def write_job(folder):
    files = []
    for image in sorted(write_lines(folder / "lines", 120).glob("*.png")):
        files.append(image.with_suffix(".lstmf"))
        write_lstmf(files[-1], [line_record(read_image(image), image.with_suffix(".gt.txt").read_text().strip())])
    for name, own in (("list.train", files[:100]), ("list.eval", files[100:])):
        (folder / name).write_text("".join(f"{file}\n" for file in own))
    return Job(write_starter(folder / "starter.traineddata"), folder / "list.train", folder / "list.eval")

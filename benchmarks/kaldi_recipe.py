"""Kaldi's commands for the spoken digits. They run in the data's folder."""

import argparse
import os
import re
from pathlib import Path

from measuring import Measured, measure

TRANSFORM = "nnet/final.feature_transform"


def enter(description: str | None, **flags: str) -> argparse.Namespace:
    """`flags` are further switches, each with its help."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("data", type=Path, help="the folder of the spoken digits")
    parser.add_argument("--kaldi", type=Path, default=Path(".oracles/kaldi"), help="a folder with Kaldi's bin")
    for flag, meaning in flags.items():
        parser.add_argument(f"--{flag}", action="store_true", help=meaning)
    arguments = parser.parse_args()
    os.environ["PATH"] += f"{os.pathsep}{arguments.kaldi.absolute() / 'bin'}"
    os.chdir(arguments.data)
    return arguments


def tables(part: str, listing: str) -> list[str]:
    return [
        f"ark:apply-cmvn --utt2spk=ark:{part}/utt2spk scp:{part}/cmvn.scp scp:{part}/{listing} ark:- |",
        f"ark:ali-to-post ark:{part}/pdf.ark ark:- |",
    ]


def kaldi_epoch(*arguments: object, tool: str = "nnet-train-frmshuff") -> Measured:
    return measure(tool, "--use-gpu=no", f"--feature-transform={TRANSFORM}", *arguments)


def kaldi_loss(model: Path) -> float:
    log = kaldi_epoch("--cross-validate=true", "--randomize=false", *tables("cv", "feats.scp"), model).stderr
    return float(re.findall(r"AvgLoss: (\S+)", log)[-1])

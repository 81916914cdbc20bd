"""Running Kaldi's programs and the drop-ins for them, and comparing what they write."""

import io
import os
import re
import subprocess
from contextlib import redirect_stderr
from pathlib import Path

import kaldi_native_io
import numpy as np

from netwright.cli.dropin.__main__ import run
from netwright.formats.kaldi.nnet import read_network

KALDI = Path(os.environ.get("NETWRIGHT_TEST_KALDI", Path(__file__).parents[1] / ".oracles" / "kaldi")).absolute()
KALDI_PATH = f"{KALDI / 'bin'}{os.pathsep}{os.environ['PATH']}"


def kaldi(tool, *arguments):
    """Its log."""
    command = [KALDI / "bin" / tool, *map(str, arguments)]
    result = subprocess.run(command, capture_output=True, text=True, env={**os.environ, "PATH": KALDI_PATH})
    assert result.returncode == 0, result.stderr
    return result.stderr


def drop_in(tool, *arguments, status=0):
    """Its log."""
    with redirect_stderr(io.StringIO()) as log:
        assert run([tool, *map(str, arguments)]) == status, log.getvalue()
    return log.getvalue()


def scheduler_loss(log):
    """As Kaldi's schedulers take it from a log."""
    return float([line for line in log.splitlines() if "AvgLoss:" in line][-1].split()[3])


def accuracy(log):
    return float(re.search(r"FRAME_ACCURACY >> (.+)% <<", log)[1]) / 100


def matrices(specifier):
    """By a reader that is not ours."""
    with kaldi_native_io.SequentialFloatMatrixReader(str(specifier)) as reader:
        return {key: np.array(value) for key, value in reader}


def assert_same_tables(found, expected, tolerance):
    assert list(found) == list(expected)
    for key in expected:
        np.testing.assert_allclose(found[key], expected[key], rtol=0, atol=tolerance, err_msg=key)


def tensors(model):
    components = enumerate(read_network(model).walk(), 1)
    return {f"{at} {own.kind} {name}": values for at, own in components for name, values in own.tensors.items()}

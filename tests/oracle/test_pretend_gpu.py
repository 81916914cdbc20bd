"""The tests that need a GPU, on the pretend one."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import torch

pytestmark = pytest.mark.skipif(bool(torch.version.cuda), reason="a CUDA build of PyTorch cannot pretend")
TESTS = Path(__file__).parents[1]
FILES = (
    "test_gpu_waits.py",
    "training/test_cuda.py",
    "engines/test_parity.py",
    "translation/test_search.py",
    "speech/test_speech_training.py",
)


def test_the_cuda_tests_pass(tmp_path):
    folder, library = shutil.copytree(TESTS / "pretend_gpu", tmp_path / "gpu"), Path(torch.__file__).parent
    flags = f"-I{library}/include", f"-L{library}/lib", "-lc10", "-ltorch_cpu", f"-Wl,-rpath,{library}/lib"
    subprocess.run(["g++", "-std=c++20", "-shared", "-fPIC", "guard.cpp", *flags, "-oguard.so"], cwd=folder, check=True)
    path = os.pathsep.join(filter(None, [str(folder), os.environ.get("PYTHONPATH")]))
    command = [sys.executable, "-m", "pytest", "-q", "--tb=short", "-k", "cuda or gpu", *FILES]
    environment = {**os.environ, "PYTHONPATH": path, "OMP_NUM_THREADS": "1"}
    result = subprocess.run(command, cwd=TESTS, env=environment, capture_output=True, text=True)
    assert result.returncode == 0 and "skipped" not in result.stdout, result.stdout + result.stderr

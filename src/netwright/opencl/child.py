"""The parent's end of the child that holds the driver. Whatever befalls the child becomes a `DeviceFailure`."""

import os
import signal
import subprocess
import sys
import tempfile
import threading
from contextlib import suppress
from importlib.util import find_spec
from typing import Any

from netwright.files.outputs import cache_folder
from netwright.opencl.devices import Device
from netwright.opencl.messages import Array, DeviceFailure, receive, send

PATIENCE_SECONDS = 30.0  # for one answer; compiling the kernels takes a few

_SECONDS_TO_EXIT = 3.0
_QUOTED_CHARACTERS = 200


def has_pyopencl() -> bool:
    return find_spec("pyopencl") is not None


def _environment() -> dict[str, str]:
    # Drivers keep the kernels that they compile. PyOpenCL's own cache has a lock that a killed child would leave.
    folder = cache_folder() / "opencl"
    caches = {"POCL_CACHE_DIR": str(folder / "pocl"), "CUDA_CACHE_PATH": str(folder / "cuda")}
    return {
        **caches,
        **os.environ,
        "XDG_CACHE_HOME": str(folder),
        "PYOPENCL_NO_CACHE": "1",
        "OPENBLAS_NUM_THREADS": "1",
    }


class Child:
    def __init__(self) -> None:
        self._patience = PATIENCE_SECONDS
        self._has_hung = self._is_answering = False
        try:
            self._log = tempfile.TemporaryFile()  # noqa: SIM115
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-m", "netwright.opencl.worker", str(self._patience)],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=self._log,
                env=_environment(),
            )
        except OSError as problem:
            raise DeviceFailure(f"no process could be started for the driver: {problem}") from None

    def devices(self) -> list[Device]:
        return [Device(**values) for values in self._exchange("list", None, {})[0]["devices"]]

    def ask(self, request: str, array: Array | None = None, **arguments: Any) -> Any:
        """Gives the array that the child answers with, if any."""
        return self._exchange(request, array, arguments)[1]

    def close(self) -> None:
        """What a working driver printed, such as a debugger's report, is passed on to stderr."""
        if self._log.closed:
            return
        printed = self._end(0 if self._is_answering else _SECONDS_TO_EXIT)
        if not self._is_answering:
            with suppress(OSError):
                sys.stderr.write(printed)

    def _exchange(self, request: str, array: Array | None, arguments: dict[str, Any]) -> tuple[Any, Array | None]:
        assert self._process.stdin and self._process.stdout
        watchdog = threading.Timer(self._patience, self._give_up)
        self._is_answering = True
        try:
            watchdog.start()
            send(self._process.stdin, {"request": request, **arguments}, array)
            values, result = receive(self._process.stdout)
        except (EOFError, OSError, ValueError):
            raise DeviceFailure(self._cause_of_death()) from None
        finally:
            watchdog.cancel()
        self._is_answering = False
        if "failure" in values:
            raise DeviceFailure(values["failure"])
        return values, result

    def _give_up(self) -> None:
        self._has_hung = True
        self._process.kill()

    def _cause_of_death(self) -> str:
        last_words = self._end(_SECONDS_TO_EXIT).strip().rpartition("\n")[2][:_QUOTED_CHARACTERS]
        if self._has_hung:
            return f"the driver gave no answer for {self._patience:g} seconds"
        status = self._process.returncode or 0
        how = (signal.strsignal(-status) or "killed").lower() if status < 0 else f"exit status {status}"
        return f"the driver crashed ({how})" + (f": {last_words}" if last_words else "")

    def _end(self, grace: float) -> str:
        """Gives what the child printed."""
        assert self._process.stdin and self._process.stdout
        if not grace:  # first, or closing would wait to hand over the rest of a request
            self._process.kill()
        for pipe in (self._process.stdin, self._process.stdout):
            with suppress(OSError):
                pipe.close()
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(grace)
        self._process.kill()
        with suppress(subprocess.TimeoutExpired):  # a process that is stuck in the kernel cannot even be killed
            self._process.wait(_SECONDS_TO_EXIT)
        with self._log:
            self._log.seek(0)
            return self._log.read().decode(errors="replace")

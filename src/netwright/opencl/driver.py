"""The child's end: it answers requests until their pipe closes."""

import faulthandler
from dataclasses import asdict
from typing import IO, Any

import pyopencl as cl

from netwright.opencl.devices import Device
from netwright.opencl.launching import described
from netwright.opencl.messages import Array, DeviceFailure, receive, send
from netwright.opencl.stages import Stages

_KINDS = {cl.device_type.GPU: "GPU", cl.device_type.CPU: "CPU", cl.device_type.ACCELERATOR: "accelerator"}
_NONE_FOUND = (cl.status_code.PLATFORM_NOT_FOUND_KHR, cl.status_code.DEVICE_NOT_FOUND)


class _Driver:
    def answer(self, request: str, array: Array | None, **arguments: Any) -> tuple[dict[str, Any], Array | None]:
        if request == "list":
            self._devices = _all_devices()
            return {"devices": [asdict(_describe(*pair)) for pair in enumerate(self._devices, 1)]}, None
        if request == "open":
            self._stages = Stages(self._devices[arguments["number"] - 1])
            return {}, None
        return {}, getattr(self._stages, request)(*([] if array is None else [array]), **arguments)


def serve(requests: IO[bytes], answers: IO[bytes], patience: float) -> None:
    driver = _Driver()
    while True:
        try:
            values, array = receive(requests)
        except EOFError:
            return
        # Ends a hang even if the parent was killed and cannot.
        faulthandler.dump_traceback_later(2 * patience, exit=True)
        try:
            send(answers, *driver.answer(array=array, **values))
        except cl.Error as problem:
            send(answers, {"failure": described(problem)})
        except DeviceFailure as problem:
            send(answers, {"failure": str(problem)})
        faulthandler.cancel_dump_traceback_later()


def _all_devices() -> list[cl.Device]:
    try:
        return [device for platform in cl.get_platforms() for device in platform.get_devices()]
    except cl.Error as problem:
        if problem.code in _NONE_FOUND:
            return []
        raise


def _describe(number: int, device: cl.Device) -> Device:
    return Device(
        number=number,
        model=device.name.strip(),
        kind=", ".join(name for flag, name in _KINDS.items() if device.type & flag) or "other",
        driver=f"{device.platform.name.strip()} {device.driver_version.strip()}",
        group_limit=device.max_work_group_size,
        largest_buffer=device.max_mem_alloc_size,
    )

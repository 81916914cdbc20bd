"""Launching a kernel within what its device allows, and smaller if the device turns out to allow less."""

from collections.abc import Callable

import pyopencl as cl

from netwright.opencl.messages import DeviceFailure

_WANTED_GROUP_SIZE = 256
_SMALLER_MAY_WORK = (
    cl.status_code.INVALID_WORK_GROUP_SIZE,
    cl.status_code.INVALID_WORK_ITEM_SIZE,
    cl.status_code.OUT_OF_RESOURCES,
)


class SafeKernel:
    """A launch may be repeated, so the kernel must not add to what its output held before."""

    def __init__(self, queue: cl.CommandQueue, kernel: cl.Kernel) -> None:
        self._queue = queue
        self._kernel = kernel
        device = queue.device
        # The kernel's own limit can be far below the device's. Not asking for it is Tesseract's error -54.
        kernel_limit = kernel.get_work_group_info(cl.kernel_work_group_info.WORK_GROUP_SIZE, device)
        limits = (_WANTED_GROUP_SIZE, kernel_limit, device.max_work_group_size, device.max_work_item_sizes[0])
        self._group_size = max(1, min(limits))
        needed = kernel.get_work_group_info(cl.kernel_work_group_info.LOCAL_MEM_SIZE, device)
        if needed > device.local_mem_size:
            name, size = kernel.function_name, device.local_mem_size
            raise DeviceFailure(f"{name} needs {needed:,} bytes of local memory, and there are {size:,}")

    def over_items(self, count: int, *arguments: object) -> None:
        """The last group is filled up with items beyond `count`, which the kernel must leave idle."""
        self._launch(lambda group_size: -(-count // group_size), arguments)

    def over_groups(self, count: int, *arguments: object) -> None:
        self._launch(lambda _: count, arguments)

    def _launch(self, group_count: Callable[[int], int], arguments: tuple[object, ...]) -> None:
        for index, argument in enumerate(arguments):
            self._kernel.set_arg(index, argument)  # type: ignore[arg-type]
        while groups := group_count(size := self._group_size):
            try:
                # Left to choose the size, PoCL can abort.
                cl.enqueue_nd_range_kernel(self._queue, self._kernel, (groups * size,), (size,)).wait()
                return
            except cl.Error as problem:
                if size == 1 or problem.code not in _SMALLER_MAY_WORK:
                    message = f"{self._kernel.function_name} in groups of {size} gave {described(problem)}"
                    raise DeviceFailure(message) from None
                self._group_size = size // 2


def described(problem: cl.Error) -> str:
    name = cl.status_code.to_string(problem.code, "unknown %d")  # type: ignore[operator]
    return f"error {problem.code} ({name}) in {problem.routine}"

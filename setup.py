"""Builds the optional CPU kernels. Without a compiler the install succeeds, and PyTorch's own operators run."""

from pathlib import Path

from setuptools import Extension, setup

NATIVE = Path("src/netwright/engines/torch/native")

setup(
    ext_modules=[
        Extension(
            "netwright.engines.torch._native",
            sources=sorted(path.as_posix() for path in NATIVE.glob("*.c")),
            depends=sorted(path.as_posix() for path in NATIVE.glob("*.h")),
            extra_compile_args=["-O3", "-ffp-contract=fast", "-fvisibility=hidden", "-Wno-psabi"],
            py_limited_api=True,
            optional=True,
        )
    ],
    options={"bdist_wheel": {"py_limited_api": "cp311"}},
)

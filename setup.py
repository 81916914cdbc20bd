"""Builds the optional CPU kernels. Without a compiler the install succeeds, and PyTorch's own operators run."""

from pathlib import Path

from setuptools import Extension, setup

ENGINE = Path("src/netwright/engines/torch")

setup(
    ext_modules=[
        Extension(
            f"netwright.engines.torch._{name}",
            sources=sorted(path.as_posix() for path in ENGINE.glob(f"{name}/*.c")),
            depends=sorted(path.as_posix() for path in ENGINE.glob("native*/*.h")),
            extra_compile_args=["-O3", "-ffp-contract=fast", "-fvisibility=hidden", "-Wno-psabi"],
            py_limited_api=True,
            optional=True,
        )
        for name in ("native", "native_convolution")
    ],
    options={"bdist_wheel": {"py_limited_api": "cp311"}},
)

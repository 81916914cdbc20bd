"""Builds the optional CPU kernels. Without a compiler the install succeeds, and the libraries' own operators run."""

import sys
from pathlib import Path

from setuptools import Extension, setup

SOURCES = Path("src/netwright/csrc")

kernels = Extension(
    "netwright.csrc._kernels",
    sources=sorted(path.as_posix() for path in SOURCES.glob("*.c")),
    depends=sorted(path.as_posix() for path in SOURCES.glob("*.h")),
    extra_compile_args=["-O3", "-ffp-contract=fast", "-fvisibility=hidden", "-Wno-psabi"],
    py_limited_api=True,
    optional=True,
)
options = {"bdist_wheel": {"py_limited_api": "cp311"}}

if sys.platform == "win32":
    # Microsoft's compiler lacks GCC's vector types.
    options["build_ext"] = {"compiler": "mingw32"}
    # On Windows, GCC aligns the stack to 16 bytes only, and yet spills wider vectors as if they were aligned.
    kernels.extra_compile_args.append("-Wa,-muse-unaligned-vector-move")
    # So that the wheel needs no DLL of MinGW's, and none of one Python version.
    kernels.extra_link_args.append("-static")
    kernels.libraries += ["python3", "pthread"]

setup(ext_modules=[kernels], options=options)

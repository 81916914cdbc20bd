"""Builds the optional CPU kernels. Without a compiler the install succeeds, and the libraries' own operators run."""

from pathlib import Path

from setuptools import Extension, setup

SOURCES = Path("src")
FOLDERS = ("engines/torch/native", "engines/torch/native_convolution", "ocr/native")


def extension(folder: Path) -> Extension:
    return Extension(
        ".".join([*folder.parent.relative_to(SOURCES).parts, f"_{folder.name}"]),
        sources=sorted(path.as_posix() for path in folder.glob("*.c")),
        depends=sorted(path.as_posix() for path in folder.parent.glob("native*/*.h")),
        extra_compile_args=["-O3", "-ffp-contract=fast", "-fvisibility=hidden", "-Wno-psabi"],
        py_limited_api=True,
        optional=True,
    )


setup(
    ext_modules=[extension(SOURCES / "netwright" / folder) for folder in FOLDERS],
    options={"bdist_wheel": {"py_limited_api": "cp311"}},
)

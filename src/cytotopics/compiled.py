"""Inner loops, compiled by numba."""

import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

from numba import njit

_OPTIONS: dict[str, Any] = {"nogil": True, "no_cfunc_wrapper": True}


def kernel(**options: Any) -> Callable[[Callable[..., Any]], Any]:
    """Compile a function so that it releases the GIL. The code is kept on disk if it can be."""

    def compile_(function: Callable[..., Any]) -> Any:
        # Numba lists a file before it writes it. Under this name, no process can meet an old one.
        source = zlib.crc32(Path(function.__code__.co_filename).read_bytes())
        function.__qualname__ += f"_{source:x}"
        try:
            return njit(cache=True, **_OPTIONS | options)(function)
        except RuntimeError:  # neither the installation nor the home folder can be written
            return njit(**_OPTIONS | options)(function)

    return compile_

"""Inner loops, compiled by numba."""

from collections.abc import Callable
from typing import Any

from numba import njit

_OPTIONS: dict[str, Any] = {"nogil": True, "no_cfunc_wrapper": True}


def kernel(**options: Any) -> Callable[[Callable[..., Any]], Any]:
    """Compile a function so that it releases the GIL. The code is kept on disk if it can be."""

    def compile_(function: Callable[..., Any]) -> Any:
        try:
            return njit(cache=True, **_OPTIONS | options)(function)
        except RuntimeError:  # neither the installation nor the home folder can be written
            return njit(**_OPTIONS | options)(function)

    return compile_

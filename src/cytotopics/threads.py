"""Work spread over threads. Our kernels release the GIL, so threads use every core."""

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")
# Called with a task's name, the steps done and the steps in all.
Progress = Callable[[str, int, int], None]
# Like `map`, though it may hand the items to other processes.
Spread = Callable[[Callable[[Any], Any], Iterable[Any]], Iterable[Any]]
# It may start a call elsewhere. Calling what it gives back yields the result.
Begin = Callable[[Callable[[], Any]], Callable[[], Any]]


def map_threads(
    function: Callable[[Item], Result], items: Iterable[Item], workers: int
) -> list[Result]:
    """Apply `function` to each item on `workers` threads, keeping the items' order."""
    if workers == 1:
        return [function(item) for item in items]
    with ThreadPoolExecutor(workers) as pool:
        return list(pool.map(function, items))

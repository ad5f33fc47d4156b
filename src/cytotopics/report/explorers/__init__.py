"""The parts of the page that the browser draws. Each has its script in `assets/scripts`."""

from collections.abc import Callable, Iterator

from cytotopics.report.explorers import features
from cytotopics.report.explorers.spec import Explorer
from cytotopics.report.run_data import RunData

_PLANS: list[Callable[[RunData], Iterator[Explorer]]] = [features.plan]


def plan_explorers(run: RunData) -> list[Explorer]:
    return [each for plan in _PLANS for each in plan(run)]

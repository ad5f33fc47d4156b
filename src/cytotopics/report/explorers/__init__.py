"""The parts of the page that the browser draws. Each has its script in `assets/scripts`."""

from collections.abc import Callable, Iterator

from cytotopics.report.explorers import cells, changes, features, naming, patients
from cytotopics.report.explorers.spec import Explorer
from cytotopics.report.run_data import RunData

_PLANS: list[Callable[[RunData], Iterator[Explorer]]] = [
    features.plan,
    changes.plan,
    cells.plan,
    naming.plan,
    patients.plan,
]


def plan_explorers(run: RunData) -> list[Explorer]:
    """But for those of the tubes, which may need pages of their own."""
    return [each.sealed() for plan in _PLANS for each in plan(run)]

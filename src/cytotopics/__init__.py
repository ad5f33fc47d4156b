"""From a cohort of raw cytometry files to patient-level immune topics."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from cytotopics.errors import InputError

if TYPE_CHECKING:
    from cytotopics.cells.clustering.clusterer import Clusterer
    from cytotopics.cells.event_files import read_events
    from cytotopics.cells.types.estimator import CellTyper
    from cytotopics.pipeline.run import project, run
    from cytotopics.results import Results, load
    from cytotopics.study.settings import Study
    from cytotopics.topics import TopicModel

__version__ = "0.1.0"
__all__ = [
    "CellTyper",
    "Clusterer",
    "InputError",
    "Results",
    "Study",
    "TopicModel",
    "load",
    "project",
    "read_events",
    "run",
]

# Imported on first use, so that `cytotopics --help` does not wait for the numerical libraries.
_HOMES = {
    "CellTyper": "cells.types.estimator",
    "Clusterer": "cells.clustering.clusterer",
    "Results": "results",
    "Study": "study.settings",
    "TopicModel": "topics",
    "load": "results",
    "project": "pipeline.run",
    "read_events": "cells.event_files",
    "run": "pipeline.run",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'cytotopics' has no attribute '{name}'")
    return getattr(import_module(f"cytotopics.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]

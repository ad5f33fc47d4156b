"""The way from a file to its labels. A new step is a `Step` in a file of its own, listed here."""

from cytotopics.cells.batches.step import AlignBatches
from cytotopics.cells.cleanup.step import CleanUp
from cytotopics.cells.clustering.step import Cluster
from cytotopics.cells.compensation.step import Compensate
from cytotopics.cells.finite import DropNonFinite
from cytotopics.cells.gating.step import ApplyGates
from cytotopics.cells.levels.step import MeasureLevels
from cytotopics.cells.min_cells import DropSmallSamples
from cytotopics.cells.panel.step import MatchChannels
from cytotopics.cells.qc.step import CheckQuality
from cytotopics.cells.staining.brightness import AlignPeaks
from cytotopics.cells.staining.step import CheckStains
from cytotopics.cells.step import Step
from cytotopics.cells.transforms.step import TransformChannels
from cytotopics.cells.types.step import TypeCells
from cytotopics.errors import InputError, listing
from cytotopics.store.stored import Stored

STEPS: list[type[Step]] = [
    MatchChannels,
    DropNonFinite,
    CheckQuality,
    Compensate,
    TransformChannels,
    CleanUp,
    ApplyGates,
    DropSmallSamples,
    CheckStains,
    AlignBatches,
    TypeCells,
    AlignPeaks,
    Cluster,
    MeasureLevels,
]


def frozen_steps(model: Stored) -> tuple[Step, ...]:
    """The steps that a model was fitted with, and no others."""
    if unknown := set(model.model_parts) - {
        "names",
        "topics",
        "panels",
        *(kind.name for kind in STEPS),
    }:
        raise InputError(
            f"The model has the step {listing(sorted(unknown))}, which this cytotopics lacks. "
            "Upgrade cytotopics."
        )
    return tuple(step for kind in STEPS if (step := model.model(kind.name, kind)))

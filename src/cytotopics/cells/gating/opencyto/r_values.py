"""Where the values that a template met in R are not the study's."""

import numpy as np

from cytotopics.cells.arrays import Cells
from cytotopics.cells.intake import Intake
from cytotopics.cells.panel.channels import locate_channels
from cytotopics.cells.sample import Sample
from cytotopics.cells.transforms.scales import Clipped, Linear


def unchosen_scales(intake: Intake) -> list[str]:
    """The channels that are transformed in a way that the study did not choose."""
    given = intake.settings
    if given.transform != "auto" or given.parameters or given.cofactor:
        return []
    transforms = next((each.transforms for each in intake.samples.values()), {})
    return [name for name, each in transforms.items() if not isinstance(each, Linear | Clipped)]


def as_stored(sample: Sample, cells: Cells) -> Cells:
    """R does not divide a channel by its $PnG, so one that stays linear is multiplied back."""
    own = [sample.renamed.get(channel, channel) for channel in sample.channels]
    places = locate_channels(own, sample.file.channels)
    for column, (place, scale) in enumerate(zip(places, sample.scales(), strict=True)):
        if (gain := sample.file.gains[place]) != 1 and isinstance(scale, Linear | Clipped):
            # A whole number must come back whole, or it may fall outside a gate that ends on it.
            whole = np.rint(values := cells[:, column] * gain)
            cells[:, column] = np.where(np.isclose(values, whole, 3e-7, 0), whole, values)
    return cells

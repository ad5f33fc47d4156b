"""The trial's specimens, each stained with three smaller panels."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from cytotopics.fcs.writer import spillover_keyword
from cytotopics.simulate.blood import MARKERS, Contents
from cytotopics.simulate.tube import CHANNELS, DYE_CHANNELS, KEYWORDS, RANGE, SPILLOVER

PANELS = {
    "memory": ("CD3", "L_D", "CD4", "CD8", "CD45RA", "CCR7", "CD27", "CD57"),
    "activation": ("CD3", "L_D", "CD4", "CD8", "Ki67", "HLA-DR", "PD1", "TIM3", "FoxP3", "CD25"),
    "lineage": ("CD3", "L_D", "CD14 19", "HLA-DR", "CD57"),
}
MISSING = 0.1  # of the tubes; no specimen lacks all

# Percent of each topic's living cells.
_CONTENTS = pd.DataFrame(
    {"naive": (66, 12, 14, 8), "exhaustion": (45, 36, 5, 14), "activation": (62, 20, 8, 10)},
    ["t_cells", "monocytes", "b_cells", "nk_cells"],
)


def contents(theta: pd.Series) -> Contents:
    """Monocytes come with the exhausted T cells, and B cells with the naive."""
    return Contents(**(0.78 * _CONTENTS @ theta / 100).to_dict())


def without_others(panel: str, staining: Mapping[str, float]) -> dict[str, float]:
    return {marker: staining.get(marker, 1.0) * (marker in PANELS[panel]) for marker in MARKERS}


def as_recorded(
    panel: str, values: np.ndarray
) -> tuple[np.ndarray, list[str], list[str], dict[str, str]]:
    """The events, channels, markers and keywords of a tube, on the panel's detectors alone."""
    dyes = [MARKERS.index(marker) for marker in PANELS[panel]]
    labels = {DYE_CHANNELS[at]: MARKERS[at] for at in dyes}
    channels = [each for each in CHANNELS if each in labels or each not in DYE_CHANNELS]
    keywords = {key: value for key, value in KEYWORDS.items() if not key.startswith("$P")}
    keywords |= {f"$P{number}R": str(RANGE) for number in range(1, len(channels) + 1)}
    keywords["$SPILLOVER"] = spillover_keyword(list(labels), SPILLOVER[np.ix_(dyes, dyes)])
    events = values[:, list(map(CHANNELS.index, channels))]
    return events, channels, [labels.get(each, "") for each in channels], keywords

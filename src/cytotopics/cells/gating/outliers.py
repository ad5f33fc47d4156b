"""Samples whose cut or yield at a gate stands apart from the cohort's."""

import numpy as np
import pandas as pd

FEWEST_SAMPLES = 5
ROBUST_DEVIATIONS = 5.0
# However alike the other samples are, a smaller departure than these is no cause for alarm.
LEAST_ODDS_RATIO = 3.0
LEAST_PERCENT = 10.0
LEAST_FOLD = 10.0
LEAST_CUT_SHIFT = 0.15
ODD_CUT = "Its cut is at {}, against {} in a typical sample."


def flag_outliers(table: pd.DataFrame) -> pd.DataFrame:
    """Find the samples that are worth a look, gate by gate.

    `table` has the columns of `gates.csv`. Its flagged rows come back, with a `reason`.
    """
    reasons = np.full(len(table), "", dtype=object)
    for rows in table.groupby("gate", sort=False).indices.values():
        gate = table.iloc[rows]
        found = zip(_odd_yields(gate), _odd_cuts(gate["cut"].to_numpy(float)), strict=True)
        reasons[rows] = [" ".join(filter(None, pair)) for pair in found]
    return table[["sample", "gate"]].assign(reason=reasons)[reasons != ""]


def _odd_yields(gate: pd.DataFrame) -> list[str]:
    percent, count = gate["percent_of_parent"].to_numpy(float), gate["count"].to_numpy(float)
    known = np.isfinite(percent)
    if known.sum() < FEWEST_SAMPLES:
        return [""] * len(gate)
    # An empty gate does not tell its parent's size; the cohort's usual size stands in.
    parent = 100 * count / np.where(percent > 0, percent, np.nan)
    parent[np.isnan(parent)] = np.nanmedian(parent) if np.isfinite(parent).any() else 1
    kept, lost = count + 0.5, np.maximum(parent - count, 0) + 0.5
    odds = np.where(known, np.log(kept / lost), np.nan)
    distance, deviation = _departures(odds)
    usual = float(np.nanmedian(percent))
    share = np.clip(usual / 100, 0.5 / (kept + lost), 1 - 0.5 / (kept + lost))
    chance = 1 / np.sqrt((kept + lost) * share * (1 - share))
    apart = distance > np.maximum(
        ROBUST_DEVIATIONS * np.hypot(deviation, chance), np.log(LEAST_ODDS_RATIO)
    )
    matters = (np.abs(percent - usual) >= LEAST_PERCENT) | (
        np.maximum(percent, usual) >= LEAST_FOLD * np.minimum(percent, usual)
    )
    return [
        f"It keeps {value:.3g}% of its parent, against {usual:.3g}% in a typical sample." * odd
        for value, odd in zip(percent, (apart & matters).tolist(), strict=True)
    ]


def _odd_cuts(cuts: np.ndarray) -> list[str]:
    if np.isfinite(cuts).sum() < FEWEST_SAMPLES:
        return [""] * len(cuts)
    distance, deviation = _departures(cuts)
    usual = float(np.nanmedian(cuts))
    apart = distance > max(ROBUST_DEVIATIONS * deviation, LEAST_CUT_SHIFT * abs(usual))
    return [
        ODD_CUT.format(f"{cut:.5g}", f"{usual:.5g}") * odd
        for cut, odd in zip(cuts, apart.tolist(), strict=True)
    ]


def _departures(values: np.ndarray) -> tuple[np.ndarray, float]:
    """Each value's distance from the median, and a standard deviation from their median."""
    distance = np.abs(values - np.nanmedian(values))
    known = np.isfinite(values).sum()
    return distance, 1.4826 * float(np.nanmedian(distance)) * known / (known - 2)

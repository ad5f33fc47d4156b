"""Which findings on populations are one fact, which of them lead, and which may be staining."""

import numpy as np
import pandas as pd

from cytotopics.effects import LEVEL
from cytotopics.features import POPULATION_KINDS
from cytotopics.notices import notice

NEARLY = 3 / 4
MOST_LEADING = 3  # of one kind, on one outcome
FEWEST_LINEAGES = 3
_ASKED = ["outcome", "question"]


def rank_findings(tests: pd.DataFrame) -> None:
    """Give each finding on a population its `size`, and the feature that it is `told_under`.

    The size is the interval's end that is nearer to no effect, over the spread of single cells.
    One fact is a shift among a parent's children, or one marker or the cells per µL moving one way.
    It is told under the broadest population in which it is nearly as large as anywhere,
    and under a cell type sooner than a cluster.
    """
    is_finding = (tests["q_primary"] < LEVEL) & (tests["mirror_of"] == "")
    found = tests[is_finding & tests["kind"].isin(POPULATION_KINDS)]
    ends, timed = found[["low", "high"]].copy(), found["test"] == "cox_per_sd"
    ends[timed] = np.log(ends[timed])
    size = ends.abs().min(axis=1) / found["spread"].where(~timed & (found["spread"] > 0), 1)
    is_share = found["kind"].isin(["cell_type", "gate"])
    found = found.assign(
        size=size,
        among=found["parent"].where(is_share, found["marker"]),
        way=found["direction"].mask(is_share, ""),
    )
    tests["size"], tests["told_under"] = size, ""
    for _, rows in found.groupby(["kind", *_ASKED, "comparison", "among", "way"]):
        named = rows[rows["is_type"] == rows["is_type"].max()]
        large = named[named["size"] >= NEARLY * named["size"].max()]
        tests.loc[rows.index, "told_under"] = large.at[large["breadth"].idxmax(), "feature"]


def told(tests: pd.DataFrame) -> pd.DataFrame:
    """The rows that findings on populations are told under, the largest first."""
    rows = tests[tests["told_under"] == tests["feature"]]
    return rows.sort_values("size", ascending=False, kind="stable")


def leading(tests: pd.DataFrame) -> pd.DataFrame:
    """Those that stand open in the report, and get a figure."""
    return told(tests).groupby(["kind", "outcome"], sort=False).head(MOST_LEADING)


def flag_staining(tests: pd.DataFrame) -> None:
    """Remark on the marker levels that a difference in staining would also give."""
    tested = tests[tests["primary"] & tests["p"].notna()]
    stained = tested[(tested["kind"] == "staining") & (tested["q_primary"] < LEVEL)]
    levels = tested[tested["kind"] == "marker_level"]
    for notes in levels.merge(stained[_ASKED])["note"]:
        notes.append(notice("staining_differs"))
    # Staining moves all lineages about alike.
    levels = levels.assign(is_odds=levels["parent"] != "")
    levels["reach"] = (
        levels["estimate"].mask(levels["test"] == "cox_per_sd", levels["statistic"]).abs()
    )
    same = [*_ASKED, "marker", "is_odds"]
    levels["lineages"] = levels.groupby(same)["lineage"].transform("nunique")
    for _, rows in levels[levels["p"] < LEVEL].groupby([*same, "direction"]):
        needed = max(FEWEST_LINEAGES, int(np.ceil(NEARLY * rows["lineages"].iloc[0])))
        if rows["lineage"].nunique() >= needed:
            usual = rows.groupby("lineage")["reach"].max().nlargest(needed).min()
            for notes in rows["note"][rows["reach"] <= 2 * usual]:
                notes.append(notice("moves_everywhere"))

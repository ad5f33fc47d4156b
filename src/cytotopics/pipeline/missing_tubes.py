"""Whether the tubes that specimens lack go with a visit, a condition or an outcome."""

from collections.abc import Iterable, Mapping

import pandas as pd

from cytotopics.cells.batches.confounding import batch_factors, measure_confounding
from cytotopics.effects import LEVEL
from cytotopics.notices import Notice, notice
from cytotopics.study.design import Design


def about_missing_tubes(design: Design, tubes: Mapping[str, Iterable[str]]) -> list[Notice]:
    """`tubes` has each panel's specimens. Each panel is tried, and so is the number of tubes."""
    samples, factors = design.samples, batch_factors(design)
    has = pd.DataFrame(
        {name: samples.index.isin(list(x)) for name, x in tubes.items()}, samples.index
    )
    ways = [
        x.astype(str) for x in (*(has[name] for name in has), has.sum(axis=1)) if x.nunique() > 1
    ]
    if not ways or factors.empty:
        return []
    found = pd.concat(measure_confounding(each, factors, samples["patient"]) for each in ways)
    tied = found["factor"][found["p"] < LEVEL / len(ways)].unique()
    return [notice("tubes_go_with", factor=factor) for factor in tied]

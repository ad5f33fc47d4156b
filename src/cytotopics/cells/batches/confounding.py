"""How far batch is tangled with visits and outcomes."""

import numpy as np
import pandas as pd
from scipy import linalg, special

from cytotopics.cells.arrays import Doubles
from cytotopics.errors import InputError, listing
from cytotopics.notices import Notice, notice
from cytotopics.study.design import Design, Group, Survival

# Above this, under a tenth of some difference between batches is left to estimate it from.
INSEPARABLE = 0.95
STRONG = 0.5


def batch_factors(design: Design) -> pd.DataFrame:
    """The visit, the condition and each outcome by sample: what batch must be told apart from."""
    factors = [design.samples["time"].rename("visit")] if len(design.visits) > 1 else []
    factors += [design.samples["condition"]] if len(design.conditions) > 1 else []
    for outcome in design.outcomes:
        if isinstance(outcome, Survival):
            values = design.samples["patient"].map(outcome.event)
        else:
            values = design.by_sample(outcome)
        kind = object if isinstance(outcome, Group) else float
        factors.append(values.astype(kind).rename(outcome.name))
    return pd.concat([design.samples[[]], *factors], axis=1)


def measure_confounding(
    batches: pd.Series, factors: pd.DataFrame, patients: pd.Series
) -> pd.DataFrame:
    """Measure how well batch predicts each visit or outcome column.

    Parameters
    ----------
    batches, patients
        Text, indexed by sample.
    factors
        Indexed by sample. Float columns are measures and the others categories. NaN is missing.

    Returns
    -------
    One row per factor: `factor`; `association`, the largest canonical correlation with batch,
    from 0 (balanced) to 1; `p`, from χ² with each patient counted once per batch and value;
    and `inseparable`.
    """
    rows = []
    for name, values in factors.items():
        known = pd.DataFrame({"batch": batches, "patient": patients, "value": values})
        known = known.dropna().drop_duplicates()
        by_batch, by_factor = (_basis(design_columns(known[[key]])) for key in ("batch", "value"))
        correlations = _canonical_correlations(by_batch, by_factor)
        association = float(correlations.max(initial=0))
        freedom = by_batch.shape[1] * by_factor.shape[1]
        p = special.chdtrc(freedom, len(known) * (correlations**2).sum()) if freedom else 1.0
        rows.append((name, association, p, association > INSEPARABLE))
    return pd.DataFrame(rows, columns=["factor", "association", "p", "inseparable"])


def confounding_notices(table: pd.DataFrame) -> list[Notice]:
    """One for each factor of `measure_confounding` that goes with batch."""
    return [
        notice("inseparable_batches" if tied else "uneven_batches", factor=name, association=size)
        for name, size, p, tied in table.itertuples(index=False)
        if size >= STRONG or p < 0.05
    ]


def refuse_inseparable(batches: pd.Series, factors: pd.DataFrame, patients: pd.Series) -> None:
    """Raise `InputError` if one factor, or all of them together, cannot be told from batch."""
    table = measure_confounding(batches, factors, patients)
    culprits = listing(table["factor"][table["inseparable"].astype(bool)])
    if not culprits:
        by_batch, by_factors = (_basis(design_columns(f)) for f in (batches.to_frame(), factors))
        if _canonical_correlations(by_batch, by_factors).max(initial=0) <= INSEPARABLE:
            return
        culprits = f"{listing(factors)} taken together"
    raise InputError(
        f"Batch cannot be told apart from {culprits}, so aligning the batches could remove real "
        'differences. Under [preprocess] set batch_correction = "none", or acquire batches that '
        "each mix the visits and outcomes."
    )


def design_columns(factors: pd.DataFrame) -> Doubles:
    """Centred regression columns of unit spread. A missing value takes the column's mean."""
    columns = []
    for _, values in factors.items():
        if pd.api.types.is_float_dtype(values):
            coded = values.to_frame()
        else:
            coded = pd.get_dummies(values, drop_first=True, dtype=float).mask(values.isna(), axis=0)
        varied = coded.loc[:, coded.nunique() > 1]
        columns.append(((varied - varied.mean()) / varied.std()).fillna(0).to_numpy(float))
    return np.hstack([np.empty((len(factors), 0)), *columns])


def _basis(columns: Doubles) -> Doubles:
    return linalg.orth(columns, rcond=1e-8) if columns.size else columns


def _canonical_correlations(first: Doubles, second: Doubles) -> Doubles:
    """Between two orthonormal bases."""
    return np.minimum(linalg.svdvals(first.T @ second), 1)

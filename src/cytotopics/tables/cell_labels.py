"""Counts by sample and cluster from the cell labels of an AnnData file."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any
from warnings import catch_warnings

import numpy as np
import pandas as pd

from cytotopics.errors import InputError, suggestion
from cytotopics.notices import Notice, remark
from cytotopics.tables.limits import check_shape
from cytotopics.tables.values import cell_text, fold

MAX_LABELLED_CELLS = 50_000_000


def count_cells(
    path: Path, sample_column: str, cluster_column: str, warnings: list[Notice]
) -> pd.DataFrame:
    """Cells by sample (rows) and cluster. Nothing is read but `obs`."""
    obs = _read_obs(path, (sample_column, cluster_column))
    samples, clusters = _labels(path, obs, sample_column), _labels(path, obs, cluster_column)
    shape = len(samples.categories), len(clusters.categories)
    check_shape(path, *shape)
    labelled = (samples.codes >= 0) & (clusters.codes >= 0)
    if not labelled.all():
        text = f"{(~labelled).sum():,} cells have no sample or no cluster, and were not counted."
        warnings.append(remark(text, file=path.name))
    pairs = np.ravel_multi_index((samples.codes[labelled], clusters.codes[labelled]), shape)
    counts = np.bincount(pairs, minlength=shape[0] * shape[1]).reshape(shape)
    return pd.DataFrame(counts, list(samples.categories), list(clusters.categories))


def _read_obs(path: Path, names: Sequence[str]) -> pd.DataFrame:
    """The cells' table, in which only the columns with these names are sure to be filled in."""
    try:
        import h5py
        from anndata import OldFormatWarning
        from anndata.experimental import read_dispatched
    except ImportError as error:
        raise InputError(
            f"{path}: reading .h5ad needs the anndata extra. Install 'cytotopics[anndata]'."
        ) from error

    def check_size(_: str, part: object) -> None:
        if isinstance(part, h5py.Dataset) and part.size > MAX_LABELLED_CELLS:
            raise InputError(
                f"{path} has over {MAX_LABELLED_CELLS:,} cells. Give a table of counts instead."
            )

    def read_named(read: Callable[[Any], Any], _place: str, part: Any, **_: Any) -> Any:
        column = part.name.split("/")[2:3]  # of /obs/COLUMN/codes
        return read(part) if {*map(fold, column)} <= {*map(fold, names)} else None

    try:
        with (
            h5py.File(path, "r") as file,
            catch_warnings(action="ignore", category=OldFormatWarning),
        ):
            obs = file["obs"]
            if not isinstance(obs, h5py.Group) or obs.attrs.get("encoding-type") != "dataframe":
                raise ValueError("its obs is not a data frame of anndata 0.7 or later")
            obs.visititems(check_size)
            return read_dispatched(obs, read_named)
    except InputError:
        raise
    except Exception as error:  # h5py and anndata raise a dozen kinds, some of them private
        raise InputError(
            f"{path} cannot be read as AnnData ({error}). Write it again with write_h5ad."
        ) from error


def _labels(path: Path, obs: pd.DataFrame, name: str) -> pd.Categorical:
    found = [name] if name in obs else [column for column in obs if fold(column) == fold(name)]
    if len(found) != 1:
        raise InputError(
            f"{path} has no column '{name}' in obs. {suggestion(name, obs)} Name the "
            "columns with sample_column and cluster_column under [counts]."
        )
    labels = pd.Categorical(obs[found[0]]).remove_unused_categories()
    return labels.rename_categories([cell_text(label) for label in labels.categories])

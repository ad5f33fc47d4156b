import sys

import numpy as np
import pandas as pd
import pytest

from cytotopics.errors import InputError
from cytotopics.wording.warnings import warning

APART = '[counts]\ntable = "counts.csv"\n'
SAMPLES = "sample\nA\nB\nC"
CELLS = [[1234, 567, 0], [15000, 12, 3], [980, 2400, 41]]


@pytest.mark.parametrize(
    "counts",
    [
        "sample,x,y,z\nC,980,2400,41\nA,1234,567,0\nB,15000,12,3",
        '"","x","y","z"\n"A",1234,567,0\n"B",1.5e+04,12,3\n"C",980.0,2400,41',
        ",sample,x,y,z\n1,A,1234,567,0\n2,B,15000,12,3\n3,C,980,2400,41",
        'id,x,y,z\nA,"1,234",567,0\nB,"15,000",12,3\nC,980,"2,400",41',
        "id;x;y;z\nA;1.234;567;0\nB;15.000;12;3\nC;980;2.400;41",
    ],
)
def test_counts_are_joined_on_the_id(cohort, counts):
    found = cohort(SAMPLES, APART, counts=counts)
    assert found.counts.to_numpy().tolist() == CELLS
    assert list(found.counts) == ["x", "y", "z"]
    assert (found.counts.dtypes == "int64").all()
    assert not found.warnings


@pytest.mark.parametrize("total", ["Total cells", "CD3+"])
def test_default_columns_leave_out_totals_and_the_studys_own(cohort, total):
    table = (
        f"id,patient,time,dead,x,y,z,{total}\nA,1,1,0,1234,567,0,1801\nB,1,2,0,15000,12,3,15015\n"
        "C,2,1,1,980,2400,41,3421\nMean,,,,1,1,1,1\nSD,,,,1,1,1,1"
    )
    found = cohort(table, '[counts]\n[[outcomes]]\nname = "d"\ncolumn = "dead"')
    assert found.counts.to_numpy().tolist() == CELLS
    for name in ("patient", "time", "dead", total, "mean"):
        assert f"'{name}'" in " ".join(map(warning, found.warnings))


def test_columns_by_name_and_glob(cohort):
    found = cohort("id,age,C1,c2,T [%]\nA,50,1,2,3", '[counts]\ncolumns = ["T [%]", "c?"]')
    assert found.counts.loc["A"].to_dict() == {"C1": 1, "c2": 2, "T [%]": 3}
    with pytest.raises(InputError, match=r"'cluster\*' matches nothing"):
        cohort("id,c1\nA,1", '[counts]\ncolumns = ["cluster*"]')


@pytest.mark.parametrize(
    ("counts", "message"),
    [
        ("id,x,y\nA,1,2\nB,-3,4\nC,5,6", "row 3, column 'x': '-3' is a negative count"),
        ("id,x,y\nA,1,2\nB,3,NA\nC,5,6", "row 3, column 'y': 'NA' is a missing count"),
        ("id,x,y\nA,1,2\nB,3,4\nC,5", "row 4, column 'y': '' is a missing count"),
        ("id,x,y\nA,12.5,87.5\nB,3,4\nC,5,6", "Are these percentages"),
        ("id;x;y\nA;12,345;87,655\nB;50,000;50,000\nC;100;0", "could have a decimal mark"),
        ("id,x,y\nA,1e30,2\nB,3,4\nC,5,6", "is over the limit"),
        ("id,x,y\nA,1,2\nB,3,4\nD,5,6", "no counts for .*'C'. It has counts for 'D'"),
        ("id,x,y\nA,1,2\nB,3,4\nC,5,6\nC,5,6", "the sample ID 'C' is repeated"),
        ("cluster,A,B,C\nx,1,2,3\ny,4,5,6", "Transpose it"),
        ("id,Age,x,y\nA,50,1,2\nB,60,3,4\nC,70,5,6", "'Age' cannot be cell counts"),
        ("id,note,x,y\nA,ok,1,2\nB,ok,3,4\nC,,5,6", "'note' cannot be cell counts"),
        ("id,x,x\nA,1,2\nB,3,4\nC,5,6", "more than one column 'x'"),
        ("id\nA\nB\nC", "has no columns of counts"),
    ],
)
def test_bad_counts(cohort, counts, message):
    with pytest.raises(InputError, match=message):
        cohort(SAMPLES, APART, counts=counts)


def test_counts_of_other_samples_are_neither_checked_nor_used(cohort):
    counts = "id,x,y\nA,1,2\nB,0,0\nC,-1,NA\nD,7,8"
    found = cohort(SAMPLES, 'exclude = ["C"]\n' + APART, counts=counts)
    assert found.counts.to_numpy().tolist() == [[1, 2], [0, 0]]
    assert warning(found.warnings[0]).endswith("so they were not used: 'D'.")


def test_counts_from_cell_labels(cohort, tmp_path, monkeypatch):
    anndata = pytest.importorskip("anndata")
    obs = pd.DataFrame(
        {
            "Sample": pd.Categorical(list("BAACCC")),
            "leiden": pd.Categorical([2, 10, 10, 2, None, 10]),
        },
        index=pd.Index(list("uvwxyz"), dtype=object),
    )
    with anndata.settings.override(allow_write_nullable_strings=True):
        anndata.AnnData(obs=obs).write_h5ad(tmp_path / "cells.h5ad")
    settings = '[counts]\ntable = "cells.h5ad"\n'
    found = cohort(SAMPLES, settings + 'cluster_column = "leiden"')
    assert found.counts.to_dict("list") == {"2": [0, 1, 1], "10": [2, 0, 1]}
    assert "1 cells have no sample or no cluster" in warning(found.warnings[0])
    with pytest.raises(InputError, match="has no column 'cluster' in obs"):
        cohort(SAMPLES, settings)
    (tmp_path / "cells.h5ad").write_text("not HDF5")
    with pytest.raises(InputError, match="cannot be read as AnnData"):
        cohort(SAMPLES, settings)
    monkeypatch.setitem(sys.modules, "anndata.experimental", None)
    with pytest.raises(InputError, match="needs the anndata extra"):
        cohort(SAMPLES, settings)


@pytest.mark.filterwarnings("error")
def test_labels_as_anndata_0_7_wrote_them_are_names_not_codes(cohort, tmp_path):
    h5py = pytest.importorskip("h5py")
    names, samples = [str(n) for n in range(1, 13)], np.repeat(np.arange(12), np.arange(1, 13))
    with h5py.File(tmp_path / "cells.h5ad", "w") as file:
        obs = file.create_group("obs")
        obs.attrs.update({"encoding-type": "dataframe", "encoding-version": "0.1.0"})
        obs.attrs.update({"_index": "_index", "column-order": ["sample", "cluster"]})
        obs["_index"] = [f"cell{n}" for n in range(len(samples))]
        obs["sample"], obs["__categories/sample"] = samples, names
        obs["cluster"], obs["__categories/cluster"] = samples % 2, ["odd", "even"]
        for column in ("sample", "cluster"):
            obs[column].attrs["categories"] = obs["__categories"][column].ref
    table = "\n".join(["sample", *names]), '[counts]\ntable = "cells.h5ad"\n'
    counts = cohort(*table).counts
    assert counts.sum(axis=1).to_dict() == {name: int(name) for name in names}
    assert counts.loc["12"].to_dict() == {"odd": 0, "even": 12}
    with h5py.File(tmp_path / "cells.h5ad", "w") as file:  # before 0.7, the names lay in uns
        file["obs"] = np.rec.fromarrays([samples, samples % 2], names="sample,cluster")
    with pytest.raises(InputError, match=r"0\.7 or later"):
        cohort(*table)


def test_nothing_of_an_h5ad_is_read_but_its_two_columns(cohort, tmp_path):
    anndata, h5py = pytest.importorskip("anndata"), pytest.importorskip("h5py")
    obs = pd.DataFrame({"sample": list("ABC"), "cluster": [1, 2, 2], "x": 0}, list("uvw"))
    with anndata.settings.override(allow_write_nullable_strings=True):
        anndata.AnnData(np.eye(3), obs, layers={"raw": np.eye(3)}).write_h5ad(tmp_path / "c.h5ad")
    with h5py.File(tmp_path / "c.h5ad", "r+") as file:
        for place in ("X", "layers/raw", "obs/x"):  # move their values to a file that is not there
            shape, attrs = file[place].shape, dict(file.pop(place).attrs)
            file.create_dataset(place, shape, "f8", external="gone").attrs.update(attrs)
    counts = cohort(SAMPLES, '[counts]\ntable = "c.h5ad"\n').counts
    assert counts.to_dict("list") == {"1": [1, 0, 0], "2": [0, 1, 1]}


def test_rounded_percentages_of_many_clusters_are_refused(cohort):
    rows = [",".join(["id", *(f"c{n}" for n in range(30))])]
    rows += [f"s{n}," + ",".join([str(n), *["3"] * 29]) for n in (5, 13, 19)]
    with pytest.raises(InputError, match="rounded percentages"):
        cohort("\n".join(rows), "[counts]")

from dataclasses import replace

import pytest

from cytotopics.cells.clustering.levels import Levels
from cytotopics.cells.clustering.pool import rows_by_label
from cytotopics.cells.clustering.suggested_names import antigen_names, numbered, suggest_names

pytestmark = pytest.mark.filterwarnings("error")

HELPER = {"CD3": 5, "CD4": 5}


def names_of(pool, labels):
    clusters = rows_by_label(labels.astype(int), int(labels.max()) + 1)
    return suggest_names(pool, Levels.measure(pool, clusters), clusters)


def test_a_name_is_the_type_and_what_sets_it_apart_within_that_type(stained):
    populations = {
        "CD4 T (CD38 lo)": ("CD4 T", 400, HELPER),
        "CD4 T (CD38 hi)": ("CD4 T", 100, HELPER | {"CD38": 4}),
        "NK (CD57 lo)": ("NK", 300, {"CD56": 4}),
        "NK (CD57 mid)": ("NK", 200, {"CD56": 4, "CD57": 3.5}),
        "NK (CD57 hi)": ("NK", 100, {"CD56": 4, "CD57": 6}),
        "B": ("B", 500, {"CD19": 4, "CD38": 4}),
        "B (CD4 hi)": ("B", 20, {"CD19": 4, "CD38": 4, "CD4": 5}),
        "CD8 T (CD38 mid)": ("CD8 T", 100, {"CD3": 5, "CD38": 4.5}),
        "CD8 T (CD38 hi)": ("CD8 T", 100, {"CD3": 5, "CD38": 6}),
    }
    assert names_of(*stained(*populations.values())) == list(populations)


def test_a_mixed_cluster_takes_the_type_that_holds_it(stained):
    pool, truth = stained(("CD4 T", 100, HELPER), ("Treg", 100, HELPER), ("Treg", 100, HELPER))
    assert names_of(pool, truth == 2) == ["CD4 T", "Treg"]


def test_a_marker_that_is_negative_in_both_is_never_named(stained):
    pool, _ = stained(("CD4 T", 2000, HELPER), noise=4)
    names = names_of(pool, pool.cells[:, 2] > 0)
    assert numbered(names) == ("CD4 T #1", "CD4 T #2")


def test_without_types_names_come_from_markers(stained):
    pool, truth = stained(
        ("T", 300, {"CD3": 6, "CD4": 4}),
        ("B", 300, {"CD19": 5}),
        ("NK", 300, {"CD56": 5}),
        ("NK", 300, {"CD57": 5, "CD38": 4}),
        ("NK", 300, {"CD57": 5, "CD38": 4.5}),
        typed=False,
    )
    pool = replace(pool, markers=[f"{marker} BV421" for marker in pool.markers])
    names = names_of(pool, truth)
    assert [name.split(",")[0] for name in names[:4]] == ["CD3 hi", "CD19 hi", "CD56 hi", "CD57 hi"]
    assert len(set(names)) == 5


@pytest.mark.parametrize(
    ("labels", "names"),
    [
        (["CD3 A750", "BV785 - CD8a", "NK1/1", "45RA PE"], ["CD3", "CD8", "NK1.1", "CD45RA"]),
        (["CD14 19", "Foo PE-Cy7", "APC Cyclin B1"], ["CD14/CD19", "Foo", "Cyclin B1"]),
        (["CD3 FITC", "CD3 PE", "FL1-H", "PE-Cy7-A", "FSC-H", "column 0", "A"], None),
    ],
)
def test_a_name_has_no_dye_unless_nothing_else_tells_the_marker(labels, names):
    assert antigen_names(labels) == (names or labels)

"""The built-in table, and the user's."""

import re

import pandas as pd
import pytest

from cytotopics import InputError
from cytotopics.cells.panel.labels import read_label
from cytotopics.cells.types import immune_cells
from cytotopics.cells.types.phenotype import read_phenotype
from cytotopics.cells.types.tree import find_type
from cytotopics.cells.types.type_table import TypeTable, guess_species, read_own_types


def signs(text):
    return [(x.marker, x.level) for term in read_phenotype(text) for x in term.options]


@pytest.mark.parametrize(
    "text",
    [
        "CD3+ CD45RA- HLA-DR+ PD-1hi CD127lo",
        "CD3+CD45RA-HLA-DR+PD-1++ CD127low/-",
        "cd3⁺, cd45ra⁻, hladr pos, CD279 high, IL-7Ra dim",
        "CD3e+ CD45RA− HLA DR+ PD1bright CD127-/lo",
    ],
)
def test_a_phenotype_is_read_however_it_is_written(text):
    expected = [("CD3", "+"), ("CD45RA", "-"), ("HLA-DR", "+"), ("PD-1", "hi"), ("CD127", "lo")]
    assert signs(text) == expected


@pytest.mark.parametrize("text", ["CD3", "CD3 CD4+", "+", "CD4mid", "SSC+"])
def test_a_marker_without_a_usable_sign_is_refused(text):
    with pytest.raises(InputError, match=r"sign|level"):
        read_phenotype(text)


@pytest.mark.parametrize("species", ["human", "mouse"])
def test_the_built_in_table_is_a_tree_of_known_antigens(species):
    table = TypeTable.of(species)
    named = table.markers() | {m for x in immune_cells.BROAD[species] for m in x.either.split()}
    named |= set(immune_cells.OWN_MARKERS[species].split())
    unknown = {marker for marker in named if read_label(marker).antigens != (marker,)}
    assert unknown <= {"SSC", "5-OP-RU", "aGalCer"}
    assert set(table.parents.values()) <= {"root", *table.parents}
    assert all(re.fullmatch(r"CL:\d{7}", table.ontology[look.name]) for look in table.looks)


def test_every_type_that_the_reference_data_spells_is_built_in(data):
    spelt = pd.read_csv(data / "fcs" / "labelled" / "cytof_pbmc_types.csv", index_col=0)
    assert set(spelt.stack().dropna()) <= set(TypeTable.of("human").parents)


@pytest.mark.parametrize(
    ("markers", "species"),
    [
        ("CD3 CD4 CD8", "human"),
        ("CD3 CD4 CD44 CD62L", "mouse"),
        ("CD3 CD44 CD45RA", "human"),
        ("CD3 CD44 CD14", "human"),
        ("CD11b Ly6C CD19", "mouse"),
    ],
)
def test_the_species_goes_by_the_antibodies(markers, species):
    assert guess_species(markers.split()) == species


@pytest.mark.parametrize(
    ("written", "meant"),
    [("cd8 t", "CD8 T"), ("CD8+ T cells", "CD8 T"), ("Monocytes", "monocyte"), ("γδ T", "gd T")],
)
def test_a_type_is_found_as_people_name_it(written, meant):
    assert find_type(written, TypeTable.of("human").parents) == meant


@pytest.mark.parametrize(
    ("rows", "fault"),
    [
        ("Trm,CD8 TT,CD103+", "no type 'CD8 TT'.*CD8 T"),
        ("Trm,CD8 T,CD103", "row 2.*'CD103' is no marker with a sign"),
        ("Trm,CD8 T,", "'Trm' has no markers"),
        ("a,b,CD3+\nb,a,CD4+", "circle"),
        ("T,CD4 T,CD3+", "circle"),
        ("Trm,T,CD103+\ntrm,B,CD103+", "repeated"),
        ("Unassigned,,CD3-", "cannot be a cell type's name"),
        ("\n".join(f"t{n},T,CD3+" for n in range(151)), "the limit is 150"),
    ],
)
def test_a_mistake_in_the_users_table_is_named(tmp_path, rows, fault):
    (tmp_path / "types.csv").write_text(f"cell_type,parent,markers\n{rows}\n")
    with pytest.raises(InputError, match=fault):
        read_own_types(tmp_path / "types.csv", "human")


def test_the_users_table_is_read_as_people_save_it(tmp_path):
    (tmp_path / "types.csv").write_text(
        "Types\n\nCell Type;Parent;Markers\ntreg;cd4 t cells;CD25+\n"
    )
    (row,) = read_own_types(tmp_path / "types.csv", "human")
    assert (row.name, row.parent) == ("Treg", "CD4 T")

import numpy as np

from cytotopics.cells.types.typer import Bound, Division, divide


def test_a_cell_takes_the_first_division_that_fits_and_then_those_of_its_new_type(rng):
    divisions = (
        Division(among=1, into=3, bounds=(Bound(column=0, low=0), Bound(column=1, high=1))),
        Division(among=1, into=4, bounds=(Bound(column=1, low=-1, high=2),)),
        Division(among=3, into=5, bounds=(Bound(column=2, high=0),)),
        Division(among=2, into=6, bounds=(Bound(column=0, low=1),)),
    )
    cells = rng.integers(-2, 3, (500, 3)).astype(np.float32)
    codes = rng.integers(3, size=500).astype(np.uint8)

    def plainly(cell, code):
        for each in divisions:
            if each.among == code and all(x.low <= cell[x.column] < x.high for x in each.bounds):
                code = each.into
        return code

    expected = list(map(plainly, cells, codes))
    divide(cells, codes, divisions)
    assert list(codes) == expected
    assert set(expected) == set(range(7))

import pytest

from cytotopics.errors import InputError
from cytotopics.wording.warnings import warning

SETTING = 'concentration = "Per uL"'


def table(*values):
    rows = (f"S{i},P{i // 2 if i < 4 else i},{value}" for i, value in enumerate(values))
    return "\n".join(["sample,patient,per uL", *rows])


def test_repeats_may_differ_or_be_blank_and_other_blanks_are_named(cohort):
    found = cohort(table('"1,200.5"', "", 900, 1000, "n.d.", "2.5e3", 1.4), SETTING)
    expected = {"S0": 1200.5, "S1": 1200.5, "S2": 900, "S3": 1000, "S5": 2500, "S6": 1.4}
    assert found.concentration.to_dict() == expected
    missing, odd = map(warning, found.warnings)
    assert "is empty for 'S4'" in missing and "'S6' differ over 100-fold" in odd


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ((900, 0), "row 3, column 'per uL': '0' is not above zero"),
        ((900, "<50"), "row 3, column 'per uL': '<50' is not a number"),
        (("", "NA"), "has no number"),
    ],
)
def test_what_is_no_concentration_is_refused(cohort, values, message):
    with pytest.raises(InputError, match=rf"\[samples\] concentration.*{message}"):
        cohort(table(*values), SETTING)

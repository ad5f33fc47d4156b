import numpy as np
import pytest

from cytotopics.cells.transforms.scales import Arcsinh, Biexponential, Clipped, Linear, Log, Logicle
from cytotopics.report.axis_ticks import in_short, ticks

SCALES = [Biexponential(), Logicle(), Arcsinh(cofactor=5), Arcsinh(), Log(), Linear()]
PLAIN = str.maketrans("⁻⁰¹²³⁴⁵⁶⁷⁸⁹−", "-0123456789-", ",")


def value_of(label):
    if set(label) & set("⁰¹²³⁴⁵⁶⁷⁸⁹"):
        return float(label.replace("10", "1e", 1).translate(PLAIN))
    return float(label.translate(PLAIN).replace("K", "e3").replace("M", "e6"))


@pytest.mark.parametrize(
    ("scale", "ends", "labels"),
    [
        (Biexponential(), (-300, 262144), "0 10³ 10⁴ 10⁵"),
        (Logicle(width=1), (-2000, 262144), "−10³ 0 10³ 10⁴ 10⁵"),
        (Arcsinh(cofactor=5), (0, 3000), "0 10¹ 10² 10³"),
        (Log(), (1, 10_000), "10⁰ 10¹ 10² 10³ 10⁴"),
        (Log(), (200, 900), "200 400 600 800"),
        (Linear(), (0, 262144), "0 50K 100K 150K 200K 250K"),
        (Arcsinh(cofactor=5), (0, 6.5), "0 2 4 6"),
        (Linear(), (0, 16_000), "0 5K 10K 15K"),
        (Linear(), (0, 4.2e6), "0 1M 2M 3M 4M"),
        (Clipped(low=-1, high=6), (-0.5, 4.5), "0 1 2 3 4"),
    ],
)
def test_axes_read_as_in_flowjo(scale, ends, labels):
    assert [x.label for x in ticks(scale, *scale.apply(ends)) if x.label] == labels.split()


@pytest.mark.parametrize("scale", SCALES, ids=lambda scale: scale.kind)
def test_any_axis_has_labels_that_are_true_and_apart(scale):
    rng = np.random.default_rng(0)
    for _ in range(60):
        low, high = np.sort(rng.uniform(*scale.apply([-3000, 300_000]), 2))
        room = rng.integers(4, 9)
        found = ticks(scale, low, high, room)
        places, labels = zip(*(x for x in found if x.label), strict=True)
        assert len(labels) > 1
        assert np.diff(places).min() > 0.99 * (high - low) / room
        assert all(low - 1e-6 <= x.place <= high + 1e-6 for x in found)
        assert scale.apply(list(map(value_of, labels))) == pytest.approx(places, abs=1e-6)


def test_nothing_is_marked_below_the_floor_of_a_log_scale():
    assert ticks(Log(), -1.2, 3)[0] == (0, "10⁰")


def test_values_are_short():
    values = [0.25, -0.0, 1251, -52_340, 999_999, 1.234e6]
    assert list(map(in_short, values)) == ["0.25", "0", "1,250", "−52.3K", "1M", "1.23M"]

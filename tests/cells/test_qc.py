import json

import numpy as np
import pandas as pd
import pytest

from cytotopics.cells.event_files import open_events
from cytotopics.cells.qc import checks
from cytotopics.cells.qc.checks import check_quality
from cytotopics.cells.qc.flow_rate import check_flow_rate
from cytotopics.cells.qc.result import CHECKS, QcResult

N = 20_000
STEADY = np.arange(N) / 4  # 40 events to a bin, for 50 s
RAW = {"SPILL": "2,PE-A,APC-A,1,0.1,0,1"}


def test_counts_agree_with_flowai(data):
    reference = json.loads((data / "fcs/qc/flowai_reference.json").read_text())["files"]
    assert len(reference) == 5
    for name, expected in reference.items():
        result = check_quality(open_events(data / "fcs" / name))
        assert result.removed["flow_rate"] == expected["rate_removed"], name
        assert result.removed["signal"] == expected["signal_removed"], name
        # The lower limit is placed from a subsample, and spares what may be a population.
        slack = 0.005 * expected["events"]
        assert result.removed["range"] == pytest.approx(expected["range_removed"], abs=slack), name
        assert (~result.keep).sum() == pytest.approx(expected["total_removed"], abs=slack), name


@pytest.mark.parametrize(
    ("name", "mass", "skipped"),
    [
        ("cohort_itn/sample01.fcs", False, {"flow_rate"}),
        ("cohort_bcrxl/patient1_ref.fcs", True, {"flow_rate", "range"}),
        ("labelled/cytof_pbmc.fcs", True, {"flow_rate", "range"}),
        ("readers/cyan_split_time.fcs", False, set()),
    ],
)
def test_checks_that_make_no_sense_are_skipped(data, name, mass, skipped):
    result = check_quality(open_events(data / "fcs" / name), mass_cytometry=mass)
    assert result.skipped.keys() == skipped
    assert result.keep.mean() > 0.98


@pytest.fixture
def faulty(stain, rng):
    """A burst of events at 20 s, a shifted signal at the end, and ten saturated events."""
    time = np.sort(np.append(rng.uniform(0, 5000, N - 1000), rng.uniform(2000, 2020, 1000)))
    columns = {"Time": time, "PE-A": stain(N), "APC-A": stain(N)}
    columns["PE-A"][-2000:] += 5000
    columns["APC-A"][100:110] = 262143
    return columns


def test_each_fault_is_removed_and_traced(tube, faulty):
    result = check_quality(tube(faulty))
    burst = (faulty["Time"] > 2000) & (faulty["Time"] <= 2020)
    assert not result.keep[burst].any()
    assert not result.keep[-1800:].any()  # as in flowAI, the kept stretch includes its last bin
    assert result.removed["range"] == 10
    assert result.keep.mean() > 0.78
    trace = result.trace
    assert (trace.axis, len(trace.events), trace.events.sum()) == ("seconds", 200, N)
    assert trace.position[trace.events.argmax()] == pytest.approx(20.1, abs=0.25)
    for check in CHECKS:
        assert trace.removed[check] @ trace.events == pytest.approx(result.removed[check], abs=1)
    signal = trace.signals[0]
    assert signal.name == "PE-A"
    assert signal.medians[-10:].min() - signal.medians[:170].max() > 4000
    stored = QcResult.model_validate_json(result.model_dump_json())
    np.testing.assert_array_equal(stored.keep, result.keep)


def test_the_order_of_events_and_channels_and_the_memory_limit_do_not_matter(
    tube, faulty, rng, monkeypatch
):
    keep = check_quality(tube(faulty)).keep
    order = rng.permutation(N)
    shuffled = tube({name: values[order] for name, values in reversed(faulty.items())})
    monkeypatch.setattr(checks, "VALUES_IN_MEMORY", 2 * N)
    np.testing.assert_array_equal(check_quality(shuffled).keep, keep[order])


def test_a_clock_that_overflows_is_unwound(tube, faulty):
    keep = check_quality(tube(faulty)).keep
    wrapped = tube(faulty | {"Time": faulty["Time"] % 1024}, {"$P1R": "1024"})
    np.testing.assert_array_equal(check_quality(wrapped).keep, keep)


def test_a_saturated_population_is_kept(tube, stain, rng):
    bright = np.where(rng.random(N) < 0.05, 262143, stain(N))
    result = check_quality(tube({"Time": STEADY, "PE-A": bright}))
    assert result.removed["range"] == 0
    assert "top of the range in 'PE-A'. They were kept" in result.warnings[0]


@pytest.mark.parametrize(
    ("every", "keywords", "removed"), [(1000, RAW, 20), (1000, {}, 0), (20, RAW, 0)]
)
def test_far_negative_events_go_only_if_rare_and_uncompensated(
    tube, stain, every, keywords, removed
):
    values = stain(N)
    values[::every] = -3000
    file = tube({"PE-A": values, "APC-A": stain(N)}, keywords)
    # Gaussian noise alone puts about three of these values below the limit.
    assert removed <= check_quality(file).removed["range"] <= 1.5 * removed


def test_counts_that_rest_on_zero_do_not_look_like_a_shift(tube, rng):
    counts = rng.poisson(np.linspace(0.3, 0.7, N))
    result = check_quality(tube({"Time": STEADY, "Nd142Di|CD19": counts}), mass_cytometry=True)
    assert result.removed["signal"] == 0


def test_events_sorted_by_population_are_kept(tube, rng, tmp_path):
    sizes = [12_000, 5000, 3000]
    values = np.repeat([0, 5000, 20_000], sizes) + rng.normal(0, 50, N)
    time = np.concatenate([np.sort(rng.uniform(0, 5000, size)) for size in sizes])
    assert check_quality(tube({"Time": time, "PE-A": values})).removed["signal"] == 0
    pd.DataFrame({"CD3": values, "CD4": values}).to_parquet(tmp_path / "events.parquet")
    result = check_quality(open_events(tmp_path / "events.parquet"))
    assert result.keep.all()
    assert result.trace.axis == "event"
    assert result.skipped["flow_rate"] == "there is no time channel"
    assert "order of acquisition" in result.skipped["signal"]


@pytest.mark.parametrize("n", [0, 1, 2, 7, 500])
@pytest.mark.parametrize("tick", [0, 1, 1e30])
def test_degenerate_files_keep_their_events(tube, n, tick):
    result = check_quality(tube({"Time": np.arange(n) * tick, "PE-A": np.ones(n)}))
    assert len(result.keep) == n
    assert result.keep.mean() > 0.9 if n else "no events" in result.skipped["signal"]


def test_a_constant_rate_costs_few_events():
    rng = np.random.default_rng(0)
    lost = [check_flow_rate(np.sort(rng.uniform(0, 20, 3000))).mean() for _ in range(100)]
    assert np.quantile(lost, 0.95) <= 0.05

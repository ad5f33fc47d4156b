"""One acquisition is known in any copy, and two are never taken for one."""

import shutil

import numpy as np
import pytest

import cytotopics
from cytotopics.cells.compensation.spillover import own_spillover
from cytotopics.cells.copies import about_copies, find_copies
from cytotopics.cells.event_files import open_events
from cytotopics.cells.panel.matching import build_panel
from cytotopics.cells.sample import Sample
from cytotopics.errors import InputError
from cytotopics.wording.warnings import warning


def copies_among(files):
    files = {str(number): file for number, file in enumerate(files)}
    return find_copies({n: Sample(n, file) for n, file in files.items()}, build_panel(files))


@pytest.fixture
def copies(tube):
    def find(*frames):
        labels = frames[0].attrs.get("markers", {})
        return copies_among(tube({f"{c}|{labels.get(c, '')}": f[c] for c in f}) for f in frames)

    return find


@pytest.mark.parametrize("timed", [True, False])
def test_copies_of_a_mass_cytometry_file(data, copies, rng, timed):
    events = cytotopics.read_events(data / "fcs/labelled/cytof_pbmc.fcs")
    events = events if timed else events.drop(columns="Time")
    raw, other = events[:20000], events[20000:]
    masses = [channel for channel in raw if channel.endswith("Di")]
    normalised = raw.copy()
    normalised[masses] = raw[masses].mul(np.linspace(1.1, 1.4, len(raw)), axis=0).astype("f4")
    normalised = normalised[rng.random(len(raw)) > 0.03]  # without beads
    gated, shuffled = raw[raw["Nd142Di"] > 20], raw.sample(3000, random_state=0)
    kinds = [normalised, gated, shuffled, np.arcsinh(raw / 5)]
    for copy in kinds + [normalised[normalised["Nd142Di"] > 20]] * timed:
        assert copies(raw, other, copy) == (("0", "2"),)


def test_a_gated_and_compensated_export(data, copies):
    path = data / "fcs/gating/human_tcell_13_colour.fcs"
    raw = cytotopics.read_events(path)
    assert copies(raw[raw["G710-A"] > raw["G710-A"].quantile(0.98)], raw) == (("0", "1"),)
    path = data / "fcs/gating/mouse_lymphocytes.fcs"
    raw, matrix = cytotopics.read_events(path), own_spillover(open_events(path))
    export, channels = raw.astype(float), list(matrix.channels)
    export[channels] = raw[channels].to_numpy() @ np.linalg.inv(matrix.matrix)
    export["Time"] /= 100
    assert copies(raw, export[export["PE-Cy7-A"] > 1000]) == (("0", "1"),)


@pytest.mark.parametrize(
    "pattern",
    ["crohn/fcs/*", "fcs/cohort_*/*.fcs", "fcs/gating/omip*.fcs", "fcs/labelled/stim*/*.fcs"],
)
def test_real_acquisitions_are_all_different(data, pattern):
    paths = sorted(data.glob(pattern))
    for folder in {path.parent for path in paths}:
        assert not copies_among(open_events(path) for path in paths if path.parent == folder)


def test_tubes_alike_in_all_but_their_noise_are_different(tube, rng):
    levels = np.repeat(rng.choice([0, 3000], (6, 4)), 200, axis=0)
    shared = [{}, {"Time": np.arange(1200)}, {"FSC-A": np.full(1200, 5), "SSC-A": np.arange(1200)}]
    for same in shared:
        tubes = (levels + rng.normal(0, 50, levels.shape) for _ in range(6))
        assert not copies_among(tube(dict(zip("ABCD", t.T, strict=True)) | same) for t in tubes)


def test_draws_from_one_pool_of_cells_are_different(data, copies):
    pool = cytotopics.read_events(data / "fcs/gating/mouse_lymphocytes.fcs")
    draws = [pool.sample(5000, random_state=seed) for seed in range(3)]
    assert not copies(*draws)
    assert not copies(*(draw.sort_index() for draw in draws))


def test_check_names_a_copy_and_the_tests_refuse_it(lab, command):
    shutil.copy(lab.folder / "001_pre.fcs", lab.folder / "003_post.fcs")
    status, said = command("check", lab.study)
    assert status == 0 and "'001_pre' = '003_post'" in said and "No problems" not in said
    with pytest.raises(InputError, match="different patients, visits or conditions: '001_pre' ="):
        lab.run("stats")
    assert any("one acquisition" in text for text in lab.run("preprocess").warnings)


def test_coarse_values_that_coincide_by_chance_are_no_copies(tube, rng):
    """Two colours on 1,024 channels, as from a FACSCalibur."""
    levels = np.array([[150, 150], [650, 600], [650, 150]])
    tubes = [np.rint(rng.normal(rng.choice(levels, 200_000), 50)) for _ in range(2)]
    files = [tube({"FL1-H|CD3": t[:, 0], "FL2-H|CD4": t[:, 1]}) for t in [*tubes, tubes[0]]]
    assert copies_among(files) == (("0", "2"),)


def test_a_file_that_is_listed_many_times_is_one_short_group(tube, rng):
    one, two = (tube({c: rng.normal(0, 50, 500) for c in "ABCD"}) for _ in range(2))
    copied = open_events(shutil.copy(one.path, one.path.with_name("copy.fcs")))
    (group,) = copies_among([two, *[one] * 30, copied])
    assert group == tuple(map(str, range(1, 32)))
    assert "'5' = '6' = 25 more." in warning(about_copies([group])[0])

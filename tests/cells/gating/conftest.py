import csv
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

import cytotopics
from cytotopics.cells.compensation.spillover import own_spillover
from cytotopics.cells.event_files import open_events
from cytotopics.cells.gating.opencyto.placing import fit_guide, place_gates
from cytotopics.cells.gating.opencyto.template_table import read_template
from cytotopics.cells.scaler import Scaler
from cytotopics.cells.transforms.scales import Biexponential

HEADER = ["alias", "pop", "parent", "dims", "gating_method", "gating_args"]
HEADER += [
    "collapseDataForGating",
    "groupBy",
    "preprocessing_method",
    "preprocessing_args",
    "controls",
]


@pytest.fixture
def template(tmp_path):
    """Reads a template from rows whose cells are parted by |, with ¦ for a bar within one."""

    def read(*rows, population=None):
        path = tmp_path / "template.csv"
        cells = [[cell.replace("¦", "|") for cell in row.split("|")] for row in rows]
        with path.open("w", newline="", encoding="utf-8") as file:
            csv.writer(file).writerows(
                [HEADER, *([*row, *[""] * (11 - len(row))] for row in cells)]
            )
        return read_template(path, population)

    return read


@pytest.fixture(scope="session")
def gate():
    """Gates a cohort, {sample: events}, with a guide from 3,000 events of each sample."""

    def run(template, cohort, drawn=3000):
        draws = {sample: events[:drawn] for sample, events in cohort.items()}
        guide = fit_guide(template, draws, pd.DataFrame(), seed=0)
        gated = {}
        for sample, events in cohort.items():
            tree = place_gates(template, guide, events)
            masks = tree.apply(events[list(tree.channels)].to_numpy(np.float32))
            gated[sample] = SimpleNamespace(tree=tree, masks=masks, guide=guide)
        return gated

    return run


@pytest.fixture
def run_gates(template, tmp_path):
    """Preprocesses a sample table under a template's rows, and gives the results."""

    def run(samples, *rows, until="preprocess", study={}, **preprocess):  # noqa: B006
        template(*rows, population=preprocess.get("population"))
        preprocess["gating"] = tmp_path / "template.csv"
        study = cytotopics.Study(samples={"table": samples}, preprocess=preprocess, **study)
        return cytotopics.run(study, tmp_path / "out", until=until, workers=1, quiet=True)

    return run


@pytest.fixture
def real_tube(data):
    """A real file's events as the published analysis scales them, and its channels and markers."""

    def read(name):
        file = open_events(data / "fcs" / "gating" / f"{name}.fcs")
        transforms = dict.fromkeys(own_spillover(file).channels, Biexponential())
        scale = Scaler(file.channels, file.channels, own_spillover(file), transforms)
        events = pd.DataFrame(scale(np.concatenate(list(file.chunks()))), columns=file.channels)
        return events, (file.channels, file.markers)

    return read


@pytest.fixture(scope="session")
def peaks():
    """Shuffled events of one channel from (centre, width, events) normal peaks."""

    def draw(*parts, channel="x", seed=0):
        rng = np.random.default_rng(seed)
        values = np.concatenate([rng.normal(*part) for part in parts])
        return pd.DataFrame({channel: rng.permutation(values)})

    return draw

import json
import os
import re
from itertools import count
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xlsxwriter
from filelock import FileLock
from hypothesis import settings
from threadpoolctl import threadpool_limits

import cytotopics
from cytotopics import cli
from cytotopics.cells.event_files import open_events
from cytotopics.fcs.writer import write_fcs
from cytotopics.simulate.cohort import simulate_cohort

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")

ROOT = Path(__file__).parent.parent


@pytest.fixture(scope="session", autouse=True)
def one_blas_thread():
    """As in a run. Test processes that each start BLAS threads slow each other tenfold."""
    with threadpool_limits(1):
        yield


@pytest.fixture(scope="session", autouse=True)
def no_early_page():
    """Many tests stop after preprocessing to be quick, and drawing its page takes seconds."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("cytotopics.pipeline.execute.with_early_page", lambda results, cache: results)
        yield


@pytest.fixture(scope="session", autouse=True)
def no_helpers():
    """They would only compete with the other tests, and would not see what a test has patched."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("cytotopics.runner.helpers.MOST_HELPERS", 0)
        yield


@pytest.fixture(scope="session")
def data():
    """The folder of public reference data. Tests that need it skip without it, except in CI."""
    folder = Path(os.environ.get("CYTOTOPICS_DATA", ROOT.parent / "shared" / "data")).resolve()
    if not folder.is_dir():
        reason = f"no reference data at {folder}; set CYTOTOPICS_DATA"
        if os.environ.get("CI"):
            pytest.fail(reason)
        pytest.skip(reason)
    return folder


@pytest.fixture(scope="session")
def small_study(tmp_path_factory):
    """A small raw cohort that uses every stage, shared by all test processes. Only read it."""
    base = tmp_path_factory.getbasetemp()
    folder = (base.parent if "PYTEST_XDIST_WORKER" in os.environ else base) / "small"
    with FileLock(f"{folder}.lock"):
        if not folder.exists():
            simulate_cohort(folder, patients=12, events=2500)
    return folder / "study.toml"


@pytest.fixture(scope="session")
def small_results(small_study):
    """The finished results folder of `small_study`. Only read it."""
    folder = small_study.parent.with_name("small-results")
    with FileLock(f"{folder}.lock"):
        if not (folder / "run.json").exists():
            cytotopics.run(small_study, folder, quiet=True)
    return folder


CHANNELS = ["FSC-A", "FITC-A", "PE-A", "APC-A", "BV421-A", "Time"]
MARKERS = ["", "CD3", "CD4", "CD8", "CD38", ""]
BRIGHT = np.array([[1, 1, 0, 0], [1, 0, 1, 0], [1, 0, 1, 1], [0, 0, 0, 1]])
TOPICS = np.array([[0.6, 0.25, 0.05, 0.1], [0.1, 0.1, 0.5, 0.3]])
SPILL = np.eye(4) + 0.1 * np.eye(4, k=1)
SPILLOVER = ",".join(["4", *CHANNELS[1:5], *map(str, SPILL.ravel())])


class Lab:
    """A folder with a few small tubes of four populations, and a study that can be rewritten."""

    def __init__(self, folder, patients=4):
        self.folder, self.out, self.study = folder, folder / "out", folder / "study.toml"
        folder.mkdir(exist_ok=True)
        rows = [
            (f"{p:03}_{time}", f"{p:03}_{time}.fcs", f"{p:03}", time, "ab"[p % 2])
            for p in range(1, patients + 1)
            for time in ("pre", "post")
        ]
        self.samples = pd.DataFrame(rows, columns=["sample", "file", "patient", "time", "arm"])
        for seed, (_, file, _, time, _) in enumerate(rows):
            self.tube(file, seed, share=0.15 + 0.02 * seed + 0.5 * (time == "post"))
        self.write()

    def events(self, seed, share=0.5, events=800):
        rng = np.random.default_rng(seed)
        kinds = rng.choice(4, events, p=np.array([1 - share, share]) @ TOPICS)
        dyes = BRIGHT[kinds] * rng.lognormal(9, 0.3, (events, 4)) + rng.normal(0, 40, (events, 4))
        time = np.sort(rng.uniform(0, 400, events))
        return np.column_stack([rng.normal(9e4, 9e3, events), dyes @ SPILL, time])

    def tube(self, file, seed, markers=MARKERS, spillover=SPILLOVER, **options):
        keywords = {"$SPILLOVER": spillover, "$TIMESTEP": "0.01"}
        write_fcs(self.folder / file, self.events(seed, **options), CHANNELS, markers, keywords)

    def write(self, extra="", cluster='method = "kmeans"\nn_clusters = 4', topics="k = 2"):
        self.samples.to_csv(self.folder / "samples.csv", index=False)
        self.study.write_text(
            f'[samples]\ntable = "samples.csv"\n{extra}\n[cluster]\n{cluster}\n'
            f"[topics]\nbootstrap = 0\n{topics}\n",
            encoding="utf-8",
        )

    def run(self, until="stats", out=None, **options):
        return cytotopics.run(self.study, out or self.out, until=until, quiet=True, **options)

    def snapshot(self):
        """The content of every published file."""
        listed = json.loads((self.out / "run.json").read_text(encoding="utf-8"))["files"]
        return {name: (self.out / name).read_bytes() for name in [*listed, "run.json"]}


@pytest.fixture
def lab(tmp_path):
    return Lab(tmp_path / "lab")


@pytest.fixture
def other_lab(tmp_path):
    return Lab(tmp_path / "other", patients=2)


@pytest.fixture
def command(capsys):
    """Run the command in this process; returns its exit status and all that it printed."""

    def run(*arguments):
        try:
            cli.main([str(argument) for argument in arguments])
            status = 0
        except SystemExit as stop:
            status = stop.code
        printed = capsys.readouterr()
        return status, printed.out + printed.err

    return run


@pytest.fixture
def tube(tmp_path):
    """Write columns named `channel` or `channel|marker` to an FCS file, and open it."""
    numbers = count()

    def write(columns, keywords=None):
        path = tmp_path / f"tube{next(numbers)}.fcs"
        channels, _, markers = zip(*(name.partition("|") for name in columns), strict=True)
        write_fcs(path, np.column_stack(list(columns.values())), channels, markers, keywords)
        return open_events(path)

    return write


@pytest.fixture
def amplified():
    """Give some channels of a file a $PnG. If `stored`, their values grow by it too."""

    def rewrite(path, gains, stored=False):
        file, values = open_events(path), cytotopics.read_events(path)
        if stored:
            values[list(gains)] *= list(gains.values())
        numbers = {file.channels.index(channel) + 1: gain for channel, gain in gains.items()}
        keywords = file.keywords | {f"$P{n}#": str(gain) for n, gain in numbers.items()}
        write_fcs(path, values, file.channels, file.markers, keywords)  # which writes no gain
        path.write_bytes(re.sub(rb"(\$P\d+)#", rb"\1G", path.read_bytes(), count=len(gains)))
        return open_events(path)

    return rewrite


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def workbook(tmp_path):
    """Write sheets of rows; `edit` gets the last sheet."""

    def write(edit=None, **sheets):
        path = tmp_path / "book.xlsx"
        with xlsxwriter.Workbook(path, {"default_date_format": "dd/mm/yyyy"}) as book:
            for name, rows in sheets.items():
                sheet = book.add_worksheet(name)
                for number, row in enumerate(rows):
                    sheet.write_row(number, 0, row)
            if edit:
                edit(sheet)
        return path

    return write

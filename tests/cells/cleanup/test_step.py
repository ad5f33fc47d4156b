"""The cleanup as a run and a projection meet it: on files, real and made."""

import numpy as np
import pandas as pd
import pytest

import cytotopics
from cytotopics.fcs.writer import write_fcs
from cytotopics.frozen import unpack_flags
from cytotopics.simulate.tube import CHANNEL_MARKERS, CHANNELS, KEYWORDS, simulate_tube

REST = '[cluster]\nmethod = "kmeans"\nn_clusters = 4\n{markers}\n[topics]\nk = 2\nbootstrap = 0\n'


def study(folder, files, settings="", markers=""):
    folder.mkdir(exist_ok=True)
    rows = {"sample": [file.stem for file in files], "file": files}
    pd.DataFrame(rows).to_csv(folder / "samples.csv", index=False)
    text = (
        f'[samples]\ntable = "samples.csv"\n[preprocess]\nqc = false\nmin_cells = 1\n{settings}\n'
    )
    (folder / "study.toml").write_text(text + REST.format(markers=markers))
    return folder / "study.toml"


def run(folder, files, until="preprocess", **options):
    cytotopics.run(
        study(folder, files, **options), folder / "out", until=until, workers=1, quiet=True
    )
    return folder / "out"


def kept(out):
    events = pd.read_parquet(out / "details/sample_preprocess.parquet").set_index("sample")[
        "events"
    ]
    flags = pd.read_parquet(out / "details/kept.parquet").set_index("sample")["kept"]
    return {
        name: unpack_flags(flags[name], count) if flags[name] else np.ones(count, dtype=bool)
        for name, count in events.items()
    }


def raw_tube(path, without=()):
    tube = simulate_tube(path.stem, events=2500)
    own = [at for at, channel in enumerate(CHANNELS) if channel not in without]
    names = ([each[at] for at in own] for each in (CHANNELS, CHANNEL_MARKERS))
    write_fcs(path, tube.values[:, own], *names, KEYWORDS)
    return path


def ion_clouds(path, rng, brightness=1.0, bad=(0.03, 0.12, 0.08, 0.03, 0.1)):
    """A raw mass cytometry file, and what each event is."""
    kinds = ["bead", "debris", "doublet", "fused", "dead", "lymphocyte", "granulocyte"]
    truth = rng.choice(kinds, 5000, p=[*bad, 0.6 * (1 - sum(bad)), 0.4 * (1 - sum(bad))])

    def level(usual, spread, **others):
        middle = np.array([others.get(kind, usual) for kind in truth])
        return middle * rng.lognormal(0, spread, len(truth))

    dna = brightness * level(700, 0.11, bead=1, debris=40, doublet=1450, granulocyte=850)
    dna[truth == "debris"] *= rng.lognormal(0, 0.7, (truth == "debris").sum())
    columns = {
        ("Ce140Di", "140Ce"): rng.poisson(level(0.2, 0.5, bead=1500, granulocyte=3)),
        ("Ir191Di", "191Ir_DNA1"): rng.poisson(dna),
        ("Pt195Di", "195Pt_Cisplatin"): rng.poisson(level(2, 0.6, granulocyte=20, dead=900)),
        ("Event_length", ""): level(16, 0.12, fused=38).round(),
        ("Center", ""): level(600, 0.1, fused=1100),
        ("Residual", ""): level(70, 0.2, fused=300),
        ("Er170Di", "170Er_CD3"): rng.poisson(level(1, 0.4, lymphocyte=200)),
        ("Nd144Di", "144Nd_CD15"): rng.poisson(level(1, 0.4, granulocyte=200)),
    }
    write_fcs(path, np.column_stack([*columns.values()]), *zip(*columns, strict=True))
    return truth


def test_a_raw_mass_cytometry_cohort(tmp_path, rng):
    kinds = {
        "usual": {},
        "dim": {"brightness": 0.45},
        "clean": {"bad": [0] * 5},
        "poor": {"bad": [0.1, 0.4, 0.04, 0.02, 0.25]},
    }
    truths = {n: ion_clouds(tmp_path / f"{n}.fcs", rng, **each) for n, each in kinds.items()}
    for name, flags in kept(run(tmp_path, sorted(tmp_path.glob("*.fcs")))).items():
        shares = pd.Series(flags).groupby(truths[name]).mean()
        assert shares[["lymphocyte", "granulocyte"]].min() > 0.97, name
        assert not (shares.drop(["lymphocyte", "granulocyte"]) > 0.1).any(), name


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cleanup")
    return run(folder, [raw_tube(folder / f"{name}.fcs") for name in "abcd"], "report")


def test_each_step_is_a_gate_with_counts_a_plot_and_a_sentence(trained):
    gates = pd.read_csv(trained / "tables/gates.csv").query("sample == 'a'")
    assert list(gates["gate"]) == ["cells", "singlets", "live"]
    assert list(gates["parent"]) == ["root", "cells", "singlets"]
    assert gates["count"].iloc[-1] == kept(trained)["a"].sum() < 2100
    assert all(any(trained.glob(f"figures/gate_{gate}*")) for gate in gates["gate"])
    assert "removed in turn debris (" in (trained / "report.html").read_text(encoding="utf-8")


def test_a_projected_tube_is_cleaned_as_at_training_or_says_what_it_lacks(trained, tmp_path):
    lacks = {"a": (), "b": ["FSC-H"], "c": ["FSC-A", "FSC-H"]}
    files = [raw_tube(tmp_path / f"{name}.fcs", without) for name, without in lacks.items()]
    new = study(tmp_path, files)
    results = cytotopics.project(
        trained, new, tmp_path / "out", until="preprocess", workers=1, quiet=True
    )
    assert (kept(tmp_path / "out")["a"] == kept(trained)["a"]).all()
    gates = pd.read_csv(tmp_path / "out/tables/gates.csv").set_index(["sample", "gate"])
    assert list(gates.loc["b", "percent_of_parent"] == 100) == [False, True, False]
    assert any("removed no doublets" in str(warning) for warning in results.warnings)


def test_a_tube_without_the_side_scatter_that_types_rest_on_is_refused(trained, tmp_path):
    new = study(tmp_path, [raw_tube(tmp_path / "a.fcs", ["SSC-A"])])
    with pytest.raises(cytotopics.InputError, match="the model needs 'SSC-A'"):
        cytotopics.project(trained, new, tmp_path / "out", workers=1, quiet=True)


def test_it_can_be_turned_off(tmp_path):
    out = run(tmp_path, [raw_tube(tmp_path / "a.fcs")], settings="cleanup = false")
    assert kept(out)["a"].all() and not (out / "tables/gates.csv").exists()


def test_a_missing_channel_is_named_and_the_other_steps_go_on(tmp_path):
    out = run(tmp_path, [raw_tube(tmp_path / "a.fcs", ["FSC-H"])])
    percent = pd.read_csv(out / "tables/gates.csv")["percent_of_parent"]
    assert list(percent == 100) == [False, True, False]
    assert "no usable measure of pulse width" in (out / "run.json").read_text(encoding="utf-8")


def test_steps_that_removed_nothing_say_so_beside_the_plots(data, tmp_path):
    out = run(tmp_path, sorted(data.glob("fcs/cohort_itn/sample0[12].fcs")), "report")
    page = (out / "report.html").read_text(encoding="utf-8")
    gates = page.partition('<section id="gates">')[2].partition("</section>")[0]
    assert "We could not look for doublets" in gates and "It removed nothing" in gates


def test_a_smear_on_scatter_is_kept_with_a_warning(data, tmp_path):
    out = run(tmp_path, [data / "fcs/readers/fc500_two_datasets.lmd"])
    assert "removed no debris, as FS Lin shows no" in (out / "run.json").read_text(encoding="utf-8")


def test_a_dump_channel_that_removed_next_to_nothing_is_not_warned_of(data, tmp_path):
    out = run(tmp_path, [data / "fcs/gating/human_tcell_13_colour.fcs"])
    assert "shares its channel" not in (out / "run.json").read_text(encoding="utf-8")


@pytest.mark.parametrize("name", ["omip021_donor1", "omip021_donor2", "mouse_lymphocytes"])
def test_it_agrees_with_flowjo_gates(data, tmp_path, name):
    flags = kept(run(tmp_path, [data / f"fcs/gating/{name}.fcs"]))[name]
    gates = pd.read_csv(data / f"fcs/gating/{name}_gates.csv").astype(bool)
    assert flags[gates.filter(regex=r"CD4\+| cells").any(axis=1)].mean() >= 0.95
    assert "Debris" not in gates or flags[gates["Debris"]].mean() <= 0.1
    assert "Singlets" not in gates or flags[~gates["Singlets"]].mean() <= 0.1


@pytest.mark.parametrize(
    ("files", "most"),
    [
        ("fcs/labelled/*.fcs", 0.03),
        ("fcs/labelled/stimulated_pbmc/*.fcs", 0.03),
        ("fcs/cohort_itn/sample0*.fcs", 0.03),
        ("crohn/fcs/DC1*.fcs", 0.02),
    ],
)
def test_clean_files_and_bacteria_keep_their_events(data, tmp_path, files, most):
    markers = 'markers = ["FL1-H", "FL3-H"]' * files.startswith("crohn")
    flags = kept(run(tmp_path, sorted(data.glob(files)), markers=markers))
    assert 1 - np.concatenate([*flags.values()]).mean() <= most

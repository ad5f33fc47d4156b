"""Write a synthetic cohort: its files, its study.toml and its truth."""

import json
from os import PathLike
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Literal

import pandas as pd
from joblib import cpu_count

from cytotopics.errors import InputError, Problems, suggestion
from cytotopics.fcs.writer import write_fcs
from cytotopics.seeds import rng_for
from cytotopics.simulate import panels, study_files
from cytotopics.simulate.blood import MARKERS
from cytotopics.simulate.counts import planted_counts
from cytotopics.simulate.ldadc import Phenotypes
from cytotopics.simulate.trial import BATCH_STAINING, BETA, EFFECTS, VISITS, plant_trial
from cytotopics.simulate.tube import CHANNEL_MARKERS, CHANNELS, KEYWORDS, ODD_TUBES, simulate_tube
from cytotopics.threads import map_threads

# The options of each design, with their defaults.
DESIGNS: dict[str, dict[str, Any]] = {
    "tcell": {"patients": 20, "events": 15_000},
    "panels": {"patients": 20, "events": 6000},
    "ldadc": {
        "patients": 100,
        "events": 10_000,
        "topics": Phenotypes.phenotypes,
        "markers": Phenotypes.markers,
        "noise": Phenotypes.noise,
        "distance": Phenotypes.distance,
    },
    "counts": {"patients": 50, "events": 100_000, "topics": 3, "noise": 0.25},
}
LIMITS = {
    "patients": (2, 10_000),
    "events": (100, 1_000_000),
    "topics": (2, 16),
    "markers": (1, 8),
    "noise": (0, 10),
    "distance": (0, 1),
}
ODDITIES = ("clog", "no dead cells", "mostly monocytes", "no debris", "mostly dead")
SAMPLES_PER_ODD_TUBE = 6  # at least
MOST_THREADS = 4  # each holds a tube
GATING_MARKERS = ("CD3", "L_D", "CD14 19")


def simulate_cohort(
    folder: str | PathLike[str],
    *,
    design: Literal["tcell", "panels", "ldadc", "counts"] = "tcell",
    seed: int = 0,
    **given: float | None,
) -> Path:
    """Write a synthetic cohort into a new or empty folder, and return its study file.

    The design "tcell" gives raw FCS files of a trial with three visits, batches and outcomes;
    "panels" that trial in three tubes; "ldadc" the simulation of El Hachem et al. 2023; and
    "counts" a count table. `DESIGNS` has the options of each, with their defaults, and
    docs/simulation.md says what they mean.
    """
    options = _resolve(design, **given)
    folder = Path(folder)
    write: Any = {
        "tcell": _write_trial,
        "panels": _write_panels,
        "ldadc": _write_phenotypes,
        "counts": _write_counts,
    }
    try:
        if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
            raise InputError(
                f"{folder} already exists, and nothing is overwritten. Give a new or empty folder."
            )
        folder.mkdir(parents=True, exist_ok=True)
        # Whole or not at all, so that the same command can be given again after an interruption.
        with TemporaryDirectory(prefix=".cytotopics-", dir=folder) as scratch:
            draft = Path(scratch)
            (draft / "truth").mkdir()
            text = write[design](draft, seed=seed, **options)
            (draft / "study.toml").write_text(text, encoding="utf-8")
            for part in list(draft.iterdir()):
                part.rename(folder / part.name)
    except OSError as error:
        raise InputError(
            f"Cannot write to {folder}: {error.strerror}. Give a writable folder with free space."
        ) from error
    return folder / "study.toml"


def _resolve(design: str, **given: float | None) -> dict[str, Any]:
    """The design's options, with defaults for those not given."""
    if design not in DESIGNS:
        raise InputError(f"There is no design '{design}'. {suggestion(design, DESIGNS)}")
    problems, options = Problems(), dict(DESIGNS[design])
    for name, value in given.items():
        if value is None:
            continue
        if name not in options:
            problems.add(f"{name} does not apply to the design '{design}'. Leave it out.")
        elif not LIMITS[name][0] <= value <= LIMITS[name][1]:
            low, high = LIMITS[name]
            problems.add(f"{name} is {value}. Give a value from {low} to {high:,}.")
        options[name] = value
    problems.raise_any()
    if design == "ldadc" and options["topics"] > min(2 ** options["markers"], options["patients"]):
        raise InputError(
            "Each phenotype needs a patient and one of the 2^markers cell types. "
            "Give fewer topics, or more patients or markers."
        )
    return options


def _write_trial(folder: Path, patients: int, events: int, seed: int) -> str:
    trial = plant_trial(patients, seed)
    samples = _with_files(trial.samples, folder)
    rng = rng_for(seed, "tubes")
    odd_samples = rng.permutation(samples.index)[: len(samples) // SAMPLES_PER_ODD_TUBE]
    oddities = dict(zip(odd_samples, ODDITIES, strict=False))
    sizes = events * rng.lognormal(0, 0.25, len(samples))

    def write(given: tuple[Any, ...]) -> tuple[str, int]:
        sample, file, batch, size, t_cells = given
        tube = simulate_tube(
            sample,
            events=round(size),
            t_cells=t_cells,
            staining=BATCH_STAINING[batch],
            seed=seed,
            **(ODD_TUBES[oddities[sample]] if sample in oddities else {}),
        )
        write_fcs(folder / file, tube.values, CHANNELS, CHANNEL_MARKERS, KEYWORDS)
        return oddities.get(sample, ""), tube.truth["clean_t_cell"].sum()

    fractions = trial.fractions.loc[samples.index].to_numpy()
    given = zip(samples.index, samples["file"], samples["batch"], sizes, fractions, strict=True)
    tubes = map_threads(write, given, min(cpu_count(), MOST_THREADS))
    samples.to_csv(folder / "samples.csv")
    trial.clinical.to_csv(folder / "clinical.csv")
    (folder / "gating.csv").write_text(study_files.GATING_TEMPLATE, encoding="utf-8")
    _write_topics(folder, trial.theta, BETA)
    EFFECTS.to_csv(folder / "truth" / "effects.csv", index=False)
    truth = pd.DataFrame(tubes, samples.index, ["oddity", "clean_t_cells"])
    truth.join(trial.fractions).to_csv(folder / "truth" / "tubes.csv")
    return study_files.TCELL.format(
        visits=json.dumps(list(VISITS)),
        batch_correction="quantile" if samples["batch"].nunique() > 1 else "none",
        markers=json.dumps([marker for marker in MARKERS if marker not in GATING_MARKERS]),
    )


def _write_panels(folder: Path, patients: int, events: int, seed: int) -> str:
    trial, rng, tubes = plant_trial(patients, seed), rng_for(seed, "panels"), []
    (folder / "fcs").mkdir()
    for sample, row in trial.samples.iterrows():
        stained = [name for name in panels.PANELS if rng.random() >= panels.MISSING]
        for panel in stained or panels.PANELS:
            tube = simulate_tube(
                name := f"{sample}_{panel}",
                events=round(events * rng.lognormal(0, 0.25)),
                contents=panels.contents(trial.theta.loc[sample]),
                t_cells=trial.fractions.loc[sample],
                staining=panels.without_others(panel, {}),
                seed=seed,
            )
            write_fcs(folder / "fcs" / f"{name}.fcs", *panels.as_recorded(panel, tube.values))
            tubes.append((sample, panel, row["patient"], row["time"], f"fcs/{name}.fcs"))
    table = pd.DataFrame(tubes, columns=["sample", "tube", "patient", "time", "file"])
    table.to_csv(folder / "samples.csv", index=False)
    trial.clinical.to_csv(folder / "clinical.csv")
    trial.theta.to_csv(folder / "truth" / "theta.csv")
    EFFECTS.to_csv(folder / "truth" / "effects.csv", index=False)
    return study_files.PANELS.format(visits=json.dumps(list(VISITS)))


def _write_phenotypes(folder: Path, patients: int, events: int, topics: int, **rest: Any) -> str:
    cohort = Phenotypes(phenotypes=topics, **rest)
    samples = _with_files(cohort.assign(patients).to_frame(), folder)
    names = cohort.marker_names
    for sample, row in samples.iterrows():
        cells = cohort.cells(sample, row["phenotype"], events)
        write_fcs(folder / row["file"], cells, names, names)
    samples.to_csv(folder / "samples.csv")
    _write_topics(folder, pd.get_dummies(samples["phenotype"], dtype=float), cohort.frequencies)
    return study_files.LDADC.format(
        markers=json.dumps(names), clusters=2**cohort.markers, topics=topics
    )


def _write_counts(
    folder: Path, patients: int, events: int, topics: int, noise: float, seed: int
) -> str:
    planted = planted_counts(topics, patients=patients, stray=noise, cells=events, seed=seed)
    pd.concat([planted.patients, planted.times], axis=1).to_csv(folder / "samples.csv")
    planted.counts.to_csv(folder / "counts.csv")
    _write_topics(folder, planted.theta, planted.beta)
    return study_files.COUNTS


def _with_files(samples: pd.DataFrame, folder: Path) -> pd.DataFrame:
    (folder / "fcs").mkdir()
    return samples.assign(file="fcs/" + samples.index + ".fcs")


def _write_topics(folder: Path, theta: pd.DataFrame, beta: pd.DataFrame) -> None:
    theta.to_csv(folder / "truth" / "theta.csv")
    beta.to_csv(folder / "truth" / "beta.csv")

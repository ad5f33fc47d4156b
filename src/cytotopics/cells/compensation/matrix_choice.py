"""Which spillover matrix each sample of a cohort gets: never two, and never none by oversight."""

import re
from collections.abc import Collection, Mapping
from typing import Any, Literal, NamedTuple

import numpy as np

from cytotopics.cells.arrays import Doubles, Indices, Singles
from cytotopics.cells.compensation.spillover import Spillover, own_spillover
from cytotopics.cells.panel.channels import is_compensated, is_isotope, locate_channels
from cytotopics.cells.transforms.stored_scale import FEWEST_TO_JUDGE, NOT_LINEAR, judge_scale
from cytotopics.errors import InputError, Problems, listing, located
from cytotopics.fcs.event_file import EventFile

Setting = Literal["auto", "none"] | Spillover
SampleSetting = Literal["none"] | Spillover

OWN = "the file's own matrix"
STUDY = "the study's matrix"
STAINS = "the single stains"
MODEL = "the model's matrix"
SAMPLE = "the sample's matrix"
DONE = "already compensated"
NO_MATRIX = "no matrix"
OFF = "turned off"

_SUPPLY = (
    "a matrix file as [preprocess] compensation, or in a `compensation` column of the sample table"
)
_SPECTRAL_INSTRUMENT = re.compile(r"aurora|northern lights|id7000|sp6800|sa3800", re.IGNORECASE)
_SPECTRAL_DETECTOR = re.compile(r"(UV|V|B|YG|R)\d{1,2}-A")


class CompensationChoice(NamedTuple):
    """`spillovers` is by sample, for its file's channel names and chunks. `description` is JSON."""

    spillovers: dict[str, Spillover | None]
    description: dict[str, Any]
    warnings: list[str]


def choose_compensation(
    files: Mapping[str, EventFile],
    setting: Setting = "auto",
    per_sample: Mapping[str, SampleSetting] | None = None,
    divided: Collection[str] = (),
) -> CompensationChoice:
    """Decide each sample's compensation.

    A sample's own entry in `per_sample` comes first, then a matrix given as `setting`, then with
    "auto" the matrix in the file. Files that are compensated already get none. A matrix is of
    values not divided by $PnG, unless its source (OWN, STUDY or SAMPLE) is in `divided`.

    Raises
    ------
    InputError
        If a matrix is unusable, does not fit its file or was evidently applied before, or if
        only part of the cohort would be compensated.
    """
    per_sample = per_sample or {}
    matrices = {sample for sample, given in per_sample.items() if isinstance(given, Spillover)}
    if matrices and isinstance(setting, str) and setting == "none":
        raise InputError(
            "The sample table names compensation matrices, but [preprocess] compensation is "
            '"none". Remove one or the other.'
        )
    problems = Problems()
    spillovers: dict[str, Spillover | None] = {}
    sources: dict[str, list[str]] = {}
    for sample, file in sorted(files.items()):
        with problems.catch():
            source, found = _decide(sample, file, setting, per_sample.get(sample))
            spillovers[sample] = found if not found or source in divided else found.for_chunks(file)
            sources.setdefault(source, []).append(sample)
    if NO_MATRIX in sources and sources.keys() - {NO_MATRIX, OFF}:
        problems.add(
            f"Sample {listing(sources[NO_MATRIX])} has no spillover matrix (or only an identity "
            f"matrix), while the other samples are compensated. Give {_SUPPLY}; or, if every "
            'file is compensated already, set compensation = "none".'
        )
    twice = []
    for sample, spillover in spillovers.items():
        with problems.catch():
            if spillover is not None and _is_processed(files[sample], spillover):
                twice.append(sample)
    if twice:
        problems.add(
            f"Sample {listing(twice)} appears to be compensated already: its values are "
            "transformed, or lack the spillover that its matrix describes. Set [preprocess] "
            f'compensation = "none". If it is the matrix that is wrong, give {_SUPPLY}.'
        )
    problems.raise_any()
    description = {source: len(samples) for source, samples in sorted(sources.items())}
    given = [s for s in sources.get(DONE, []) if s in matrices or not isinstance(setting, str)]
    return CompensationChoice(spillovers, description, _warnings(files, sources, given))


def _decide(
    sample: str, file: EventFile, setting: Setting, for_sample: SampleSetting | None
) -> tuple[str, Spillover | None]:
    given = for_sample or setting
    if isinstance(given, str) and given == "none":
        return OFF, None
    if any(map(is_compensated, file.channels)):
        return DONE, None
    if isinstance(given, Spillover):
        if given.is_identity:
            return OFF, None
        with located(f"sample '{sample}'"):
            return (SAMPLE if for_sample else STUDY), given.on(file.channels)
    try:
        own = own_spillover(file)
    except InputError as error:
        raise InputError(f'{error} Or give {_SUPPLY}, or set compensation = "none".') from error
    if own is not None and not own.is_identity:
        return OWN, own  # in an unmixed file, a correction that is still to be applied
    is_spectral = _SPECTRAL_INSTRUMENT.search(file.keywords.get("$CYT", ""))
    return (DONE if is_spectral and not _is_raw_spectral(file) else NO_MATRIX), None


def _is_raw_spectral(file: EventFile) -> bool:
    return sum(bool(_SPECTRAL_DETECTOR.fullmatch(name)) for name in file.channels) >= 14


def _is_processed(file: EventFile, spillover: Spillover) -> bool:
    """Whether the values were evidently compensated or transformed after acquisition."""
    if file.n_events < FEWEST_TO_JUDGE or spillover.is_identity:
        return False
    columns = locate_channels(spillover.channels, file.channels)

    def examine() -> bool:
        values = file.glance().T.copy()
        stored = judge_scale(file, columns, ordered=(ordered := np.sort(values)))
        transformed = stored.firm and stored.scale in NOT_LINEAR
        return transformed or _overshoots(values, ordered, np.array(columns), spillover)

    return file.once(("processed", *columns, spillover.matrix.tobytes()), examine)


def _overshoots(values: Singles, ordered: Singles, rows: Indices, spillover: Spillover) -> bool:
    """Whether the spillover that the matrix describes is absent from its `rows` of the values.

    Before compensation, a cell that is bright in one dye must show that dye's share in the
    detector it spills into most. Other dyes can only add to it.
    """
    events = values.shape[1]
    if (brightest := events // 50) < 5:
        return False

    def at(rank: float) -> Doubles:
        below, above = ordered[rows, int(rank)], ordered[rows, int(rank) + 1]
        return below + rank % 1 * (above.astype(np.float64) - below)

    spills = spillover.matrix - np.eye(len(rows))
    into, shares = spills.argmax(axis=1), spills.max(axis=1)
    background = np.abs(at(0.02 * (events - 1))) + np.abs(at(0.25 * (events - 1)))
    level = at(events - (brightest + 1) / 2)
    expected = shares * level
    telling = (shares >= 0.03) & (level > 5 * background) & (expected > background[into])
    cells = np.argpartition(values[rows[telling]], -brightest)[:, -brightest:]
    absent = np.median(values[rows[into[telling], None], cells], axis=1) < 0.3 * expected[telling]
    return bool(absent.sum() >= max(2, len(absent) / 3))


def _warnings(
    files: Mapping[str, EventFile], sources: dict[str, list[str]], given: list[str]
) -> list[str]:
    warnings = []
    if given:
        warnings.append(
            f"The matrix was not applied to sample {listing(given)}, whose channel names show "
            "that it is compensated already."
        )
    bare = [files[sample] for sample in sources.get(NO_MATRIX, [])]
    if any(map(_is_raw_spectral, bare)):
        warnings.append(
            "The files hold raw spectral detectors, not markers. Unmix them in the instrument's "
            "software and give the unmixed files."
        )
    elif any(sum(map(is_isotope, file.channels)) * 2 < len(file.channels) for file in bare):
        warnings.append(
            "No compensation was applied, as the files carry no spillover matrix. If they are "
            f"not compensated already, give {_SUPPLY}; or name controls as single_stains."
        )
    return warnings

"""A study, from its file or from Python: every setting, its default, and what is refused."""

import os
import tomllib
from pathlib import Path
from typing import Annotated, Any, Literal, Self, get_args

import pydantic
from pandas import DataFrame
from pandas.api.types import is_list_like
from pydantic import BeforeValidator, Field, model_validator

from cytotopics.errors import InputError, suggestion
from cytotopics.populations import PANEL_MARK
from cytotopics.tables.given import GivenTable, TableSource

MAX_STUDY_BYTES = 1_000_000

_AS_TEXT = pydantic.PlainSerializer(
    lambda source: str(source) if isinstance(source, Path) else "DataFrame", str, "json"
)


def _table_source(value: Any, info: pydantic.ValidationInfo) -> TableSource:
    if isinstance(value, GivenTable):
        return value
    if not isinstance(value, str | os.PathLike):
        found = f"a {type(value).__name__}" if is_list_like(value) else f"{value!r:.60}"
        raise ValueError(f"Input should be a file's path in quotes, not {found}")
    written = os.fspath(value).replace("\\", "/")
    return Path(info.context or "", os.path.expanduser(written))  # noqa: PTH111 (Path's can raise)


def _as_text(value: Any) -> Any:
    """TOML users write `time_order = [0, 3]`; in a table those values are text."""
    if isinstance(value, bool):
        return str(value).lower()
    return value if isinstance(value, list | dict) else str(value)


def _no_flag(value: Any) -> Any:
    """`bootstrap = true` must not become one resample."""
    if isinstance(value, bool):
        raise ValueError("give a whole number, not true or false")
    return value


def _any_case(value: Any) -> Any:
    """A word that stands for a path must not be looked for as a file."""
    return value.lower() if str(value).lower() in ("auto", "none") else value


def _as_list(value: Any) -> Any:
    return list(value) if is_list_like(value) and not isinstance(value, dict) else [value]


def _as_levels(value: Any) -> Any:
    """In a plain list, each value is a level of its own."""
    return value if isinstance(value, dict) else {str(_as_text(x)): x for x in _as_list(value)}


def _panel_name(name: str) -> str:
    if PANEL_MARK in name or not name.strip():
        raise ValueError(f"a panel needs a name, without '{PANEL_MARK}'")
    return name


File = Annotated[TableSource, pydantic.PlainValidator(_table_source), _AS_TEXT]
Text = Annotated[str, BeforeValidator(_as_text)]
Texts = Annotated[list[Text], BeforeValidator(_as_list)]
PanelName = Annotated[str, pydantic.AfterValidator(_panel_name)]
Whole = Annotated[int, BeforeValidator(_no_flag)]
Positive = Annotated[float, Field(gt=0, strict=True)]


class Section(pydantic.BaseModel):
    model_config = pydantic.ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _drop_unset(cls, given: Any) -> Any:
        """None and `cofactor = "auto"` ask for the default."""
        if not isinstance(given, dict):
            return given
        unset = {key for key in cls.model_fields if given.get(key) is None}
        if "cofactor" in cls.model_fields and str(given.get("cofactor")) == "auto":
            unset.add("cofactor")
        return {key: value for key, value in given.items() if key not in unset}

    def refuse_unless(self, applies: bool, keys: set[str], where: str) -> None:
        """A setting that would have no effect is a mistake, so it is never passed over."""
        idle = sorted(keys & self.model_fields_set)
        if idle and not applies:
            raise ValueError(f"{', '.join(idle)} applies only {where}. Remove it or change that")


class SampleSettings(Section):
    table: File
    id: Text = "sample"
    file: Text = "file"
    patient: Text = "patient"
    time: Text = "time"
    batch: Text = "batch"
    batch_control: Text | None = None
    time_order: Texts | None = None
    baseline: Text | None = None
    condition: Text | None = None
    condition_order: Texts | None = None
    replicate: Texts = []
    concentration: Text | None = None
    panel: Text | None = None
    clinical: File | None = None
    where: dict[str, Texts] = {}
    exclude: Texts = []


class CountSettings(Section):
    table: File | None = None
    tables: dict[PanelName, File] = {}
    columns: Texts | None = None
    sample_column: Text = "sample"
    cluster_column: Text = "cluster"

    @model_validator(mode="after")
    def _check(self) -> Self:
        self.refuse_unless(self.table is None, {"tables"}, "instead of table")
        sources = filter(None, [self.table, *self.tables.values()])
        cell_level = any(source.suffix.lower() == ".h5ad" for source in sources)
        self.refuse_unless(cell_level, {"sample_column", "cluster_column"}, "to an .h5ad table")
        return self


class PreprocessSettings(Section):
    panel: File | None = None
    time_channel: Text | None = None
    compensation: Annotated[
        Literal["auto", "none"] | File,
        Field(union_mode="left_to_right"),
        BeforeValidator(_any_case),
    ] = "auto"
    single_stains: File | None = None
    transform: Literal["auto", "biexponential", "logicle", "arcsinh", "none"] = "auto"
    cofactor: Positive | None = None
    parameters: File | None = None
    qc: bool = True
    cleanup: bool = True
    gating: File | None = None
    population: Text | None = None
    min_cells: Whole = Field(default=100, ge=1)
    align_peaks: bool = True
    batch_correction: Literal["none", "quantile"] = "none"

    @property
    def workspace(self) -> Path | None:
        """`gating`, if it is a FlowJo workspace."""
        gating = self.gating
        return gating if isinstance(gating, Path) and gating.suffix.lower() == ".wsp" else None

    @model_validator(mode="after")
    def _check(self) -> Self:
        self.refuse_unless(self.transform != "none", {"parameters"}, "with a transform")
        return self


class TypeSettings(Section):
    species: Annotated[
        Literal["auto", "human", "mouse", "none"], BeforeValidator(lambda x: str(x).lower())
    ] = "auto"
    table: File | None = None


class ClusterSettings(Section):
    markers: Annotated[Texts, Field(min_length=1)] | None = None
    method: Literal["graph", "kmeans", "som"] = "graph"
    neighbors: Whole = Field(default=15, ge=2, le=200)
    resolution: Annotated[
        list[Positive], BeforeValidator(_as_list), Field(min_length=1, max_length=50)
    ] = [1.2]
    n_clusters: Whole | None = Field(default=None, ge=2, le=1000)
    refine: bool | None = None
    annotations: File | None = None

    @property
    def refines(self) -> bool:
        """K-means and the map give the number of clusters that was asked for, unless told."""
        return self.method == "graph" if self.refine is None else self.refine


class PanelSettings(Section):
    """What one panel has otherwise than the study's own sections say."""

    preprocess: PreprocessSettings = PreprocessSettings()
    types: TypeSettings = TypeSettings()
    cluster: ClusterSettings = ClusterSettings()


class TopicSettings(Section):
    k: Annotated[Whole, Field(ge=2, le=100)] | Literal["auto"] = "auto"
    max_k: Whole = Field(default=8, ge=2, le=100)
    method: Literal["em", "gibbs"] = "em"
    alpha: Positive | None = None
    eta: Positive = 0.1
    min_abundance: float = Field(default=0.001, ge=0, lt=1)
    bootstrap: Whole = Field(default=200, ge=0, le=10_000)
    weighting: Literal["cells", "equal"] = "cells"
    content: Text | None = None
    chains: Whole = Field(default=1, ge=1, le=100)
    burn_in: Whole = Field(default=1000, ge=0, le=10_000_000)
    sweeps: Whole = Field(default=2000, ge=8, le=10_000_000)
    thin: Whole = Field(default=1, ge=1)

    @model_validator(mode="after")
    def _check(self) -> Self:
        sampler = {"chains", "burn_in", "sweeps", "thin"}
        self.refuse_unless(self.method == "gibbs", sampler, 'with method = "gibbs"')
        if (self.sweeps - self.burn_in) // self.thin < 4:
            raise ValueError("sweeps, less burn_in, must leave at least 4 draws after thinning")
        return self


class OutcomeSettings(Section):
    name: Annotated[Text, Field(min_length=1)]
    column: Text | None = None
    reference: Text | None = None
    levels: Annotated[dict[str, Texts], BeforeValidator(_as_levels)] | None = None
    ordered: bool = False
    varies: bool | None = None
    duration: Text | None = None
    event: Text | None = None
    event_value: Annotated[Texts, Field(min_length=1)] | None = None
    landmarks: dict[str, Annotated[float, Field(ge=0)]] = {}
    strata: Texts = []

    def columns(self) -> list[str]:
        """Every column that the outcome is read from."""
        return list(filter(None, (self.column, self.duration, self.event, *self.strata)))

    @model_validator(mode="after")
    def _check(self) -> Self:
        given = {"column", "duration", "event"} & self.model_fields_set
        if given not in ({"column"}, {"duration", "event"}):
            raise ValueError("give either column, or both duration and event")
        of_column = {"reference", "levels", "ordered", "varies"}
        self.refuse_unless(self.column is not None, of_column, "with column")
        of_events = {"event_value", "landmarks", "strata"}
        self.refuse_unless(self.column is None, of_events, "with duration and event")
        self.refuse_unless(not self.ordered, {"reference"}, "to levels that are not ordered")
        return self


class StatsSettings(Section):
    covariates: Texts = []
    interactions: list[tuple[Text, Text]] = []
    complete_patients_only: bool = False
    min_group: Whole = Field(default=6, ge=2)
    patient_groups: Whole | None = Field(default=None, ge=2)
    ratios: dict[str, tuple[Texts, Texts]] = {}


class Study(Section):
    """The settings of a study, with the sections of its file as keyword arguments.

    Any table may be a DataFrame, which is copied. Relative paths start from the current folder.
    A mistake raises `InputError`.

    Examples
    --------
    >>> study = Study(samples={"table": "samples.csv"}, topics={"k": 3})
    """

    name: Text | None = None
    seed: Whole = Field(default=0, ge=0)
    samples: SampleSettings
    counts: CountSettings | None = None
    preprocess: PreprocessSettings = PreprocessSettings()
    types: TypeSettings = TypeSettings()
    cluster: ClusterSettings = ClusterSettings()
    panels: dict[PanelName, PanelSettings] = {}
    topics: TopicSettings = TopicSettings()
    outcomes: list[OutcomeSettings] = []
    stats: StatsSettings = StatsSettings()

    _path: Path | None
    _folder: Path

    def __init__(self, /, **sections: Any) -> None:
        self._fill({name: _without_frames(name, keys) for name, keys in sections.items()}, None)

    def _fill(self, sections: dict[str, Any], path: Path | None) -> Self:
        folder = path.absolute().parent if path else Path.cwd()
        if path and path.stem != "study":
            sections = {"name": path.stem} | sections
        validator = self.__pydantic_validator__  # `model_validate` would call `__init__`
        try:
            validator.validate_python(sections, self_instance=self, context=folder)
        except pydantic.ValidationError as error:
            raise InputError(*_mistakes(error, path or "Study")) from None
        self._path, self._folder = path and path.absolute(), folder
        return self

    @property
    def path(self) -> Path | None:
        """The study file, if there is one."""
        return self._path

    @property
    def folder(self) -> Path:
        """Where relative paths start."""
        return self._folder

    def of_panel(self, name: str) -> "Study":
        """The study of that panel's tubes alone."""
        given = (x for key, x in self.panels.items() if key.casefold() == name.casefold())
        update: dict[str, Any] = {"panels": {}}
        for section, own in next(given, PanelSettings()):
            changes = {key: getattr(own, key) for key in own.model_fields_set}
            update[section] = getattr(self, section).model_copy(update=changes)
        if self.counts:
            own = {"table": self.counts.tables[name], "tables": {}}
            update["counts"] = self.counts.model_copy(update=own)
        return self.model_copy(update=update)

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.samples.panel and self.counts:
            raise ValueError("[samples] panel applies to files. For counts, give [counts] tables")
        if self.panels and not self.samples.panel:
            raise ValueError("[panels] needs the column that names them. Set [samples] panel")
        names = [outcome.name for outcome in self.outcomes]
        if len(set(names)) < len(names):
            raise ValueError("two [[outcomes]] have the same name. Rename one")
        timed = {outcome.name for outcome in self.outcomes if outcome.column is None}
        for pair in self.stats.interactions:
            if unknown := [name for name in pair if name not in names]:
                raise ValueError(
                    f"[stats] interactions names '{unknown[0]}', which is not among the "
                    f"[[outcomes]]. {suggestion(unknown[0], names)}".rstrip(". ")
                )
            if pair[0] == pair[1] or set(pair) <= timed:
                raise ValueError(
                    "[stats] interactions takes pairs of different outcomes, of which at most one "
                    "is a time to event"
                )
        subjects = [*names, *map(interaction_name, self.stats.interactions)]
        pairs = set(map(frozenset, self.stats.interactions))
        if len(set(subjects)) < len(subjects) or len(pairs) < len(self.stats.interactions):
            raise ValueError("[stats] interactions has a pair twice, or an outcome of its name")
        return self


def interaction_name(pair: tuple[str, str]) -> str:
    return " × ".join(pair)


def _without_frames(name: str, section: Any) -> Any:
    if isinstance(section, DataFrame) and "." in name:
        return GivenTable.of(section, name)
    if not isinstance(section, dict):
        return section
    return {key: _without_frames(f"{name}.{key}", value) for key, value in section.items()}


def read_study(path: Path) -> Study:
    """Read and validate a study file. Its paths come back absolute."""
    try:
        if path.stat().st_size > MAX_STUDY_BYTES:
            raise InputError(
                f"{path} is over {MAX_STUDY_BYTES // 10**6} MB, too large to be a study file. "
                "Give the study.toml."
            )
        settings = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise InputError(
            f"{path}: {error.strerror}. Give a study file; `cytotopics init` drafts one."
        ) from error
    except (tomllib.TOMLDecodeError, UnicodeDecodeError, RecursionError) as error:
        raise InputError(
            f"{path} is not valid TOML: {error}. Save it as UTF-8, with text in straight "
            "quotes and / in paths."
        ) from error
    return Study.__new__(Study)._fill(settings, path)


def _mistakes(error: pydantic.ValidationError, source: object) -> list[str]:
    by_place: dict[str, dict[str, None]] = {}
    for place, text in map(_explain, error.errors()):
        by_place.setdefault(place, {})[text] = None
    return [f"{source}: {place}{' Or: '.join(texts)}" for place, texts in by_place.items()]


def _explain(fault: Any) -> tuple[str, str]:
    """Turn one of pydantic's faults into a place in the file and a sentence."""
    section: type[Section] = Study
    place, keys = "", list(fault["loc"])
    if keys[:1] == ["panels"] and keys[1:]:
        section, name, keys = PanelSettings, f"panels.{keys[1]}", keys[2:]
        if keys and keys[0] in section.model_fields:
            section, name = _section_of(keys[0]) or section, f"{name}.{keys.pop(0)}"
        place, keys = f"[{name}] ", [key for key in keys if key != "[key]"]
    elif keys and (inner := _section_of(keys[0])):
        section, name = inner, keys.pop(0)
        numbered = keys and isinstance(keys[0], int)
        place = f"[[{name}]] number {keys.pop(0) + 1} " if numbered else f"[{name}] "
    place = f"{place}{keys[0] if keys else ''}".strip()
    place += ": " if place else ""
    if fault["type"] == "extra_forbidden":
        homes = [
            f"[[{name}]]" if name == "outcomes" else f"[{name}]"
            for name in Study.model_fields
            if (other := _section_of(name)) and keys[0] in other.model_fields and name != "panels"
        ] + ["the top of the file"] * (keys[0] == "seed")
        if homes:
            return place, f"unknown key here. Move it to {' or '.join(homes)}."
        return place, f"unknown key. {suggestion(keys[0], section.model_fields)}"
    if fault["loc"] == ("outcomes",):
        return place, "start each outcome with [[outcomes]], in double brackets, or give a list."
    if keys[:1] == ["ratios"]:
        return place, 'write each as name = [["a", "b"], ["c"]], for (a + b) / c.'
    if keys[:1] == ["interactions"]:
        return place, 'list pairs of outcomes, as in [["genotype", "diet"]].'
    if fault["type"] == "model_type":
        return place, "this is a section. Give it keys and their values."
    if fault["type"] == "missing":
        return place, "this is required. Add it."
    if fault["type"] == "value_error":
        return place, f"{fault['ctx']['error']}."
    return place, f"{fault['msg']}, not {fault['input']!r:.60}."


def _section_of(key: str) -> type[Section] | None:
    annotation = Study.model_fields[key].annotation if key in Study.model_fields else None
    candidates = (annotation, *get_args(annotation))
    return next((c for c in candidates if isinstance(c, type) and issubclass(c, Section)), None)

"""The results as the page and the figures read them: each table once, and a few views of them."""

from collections.abc import Callable, Collection, Hashable, Mapping
from functools import cached_property
from typing import Any, TypeVar

import numpy as np
import pandas as pd

from cytotopics.cells.types.step import TypeCells
from cytotopics.features import POPULATION_KINDS
from cytotopics.report.found_types import FoundTypes
from cytotopics.report.legend import Legend, in_order, spelled
from cytotopics.stats.effect_table import COLUMNS, with_codes
from cytotopics.stats.leading import leading
from cytotopics.store.stored import Stored
from cytotopics.wording.words import quoted, series

Shown = tuple[str, str, str]  # a kind of feature, the feature and an outcome, as in the tests
Row = pd.Series | Mapping[str, Any]  # of the tests
Made = TypeVar("Made")

_BY_CONDITION = ("samples", "patient_values", "kaplan_meier")


def rows_of(tests: pd.DataFrame) -> list[dict[str, Any]]:
    """Far quicker to read than a Series each. Numbers stay numpy's, which do not overflow."""
    names, columns = list(tests), [values.to_numpy() for _, values in tests.items()]
    return [dict(zip(names, row, strict=True)) for row in zip(*columns, strict=True)]


class RunData:
    """The frames that it returns are shared, and must not be changed."""

    def __init__(self, results: Stored, panel: str = "") -> None:
        self.results, self.panel = results, panel
        self.summary: dict[str, Any] = results.record["summary"]
        self._frames: dict[str, pd.DataFrame] = {}
        self._made: dict[Hashable, Any] = {}

    @cached_property
    def legend(self) -> Legend:
        return Legend(self.results)

    @property
    def settings(self) -> dict[str, Any]:
        return self.results.record["settings"]

    @property
    def projected(self) -> bool:
        return self.results.projected

    def once(self, make: Callable[..., Made], *given: Hashable) -> Made:
        """`make(self, *given)`, shared like the frames."""
        if (make, given) not in self._made:
            self._made[make, given] = make(self, *given)
        return self._made[make, given]

    def __getitem__(self, name: str) -> pd.DataFrame:
        """A table or detail. It is empty if the run did not make it."""
        if name not in self._frames:
            is_table = name in self.results.record["columns"]
            read = self.results.table if is_table else self.results.detail
            frame = read(name) if self.results.has(name) else pd.DataFrame()
            if name in _BY_CONDITION and "condition" not in frame:  # format 1 had none
                frame = frame.assign(condition="")
            self._frames[name] = frame
        return self._frames[name]

    @cached_property
    def by_panel(self) -> list["RunData"]:
        """Each panel's own results, or else these."""
        return [RunData(self.results.of_panel(x), x) for x in self.results.panels] or [self]

    def titled(self, title: str) -> str:
        return f"{title}: panel {self.panel}" if self.panel else title

    def has(self, name: str) -> bool:
        return not self[name].empty

    @cached_property
    def samples(self) -> pd.DataFrame:
        """Indexed by sample. `flagged` marks those with a `poor_fit` or `unusual_cells`."""
        blank = dict.fromkeys(["patient", "time", "batch", "condition"], "")
        samples = self["samples"].astype(dict.fromkeys(blank, object))
        samples = samples.fillna(blank).set_index("sample")
        flags = samples.reindex(columns=["poor_fit", "unusual_cells"], fill_value=False)
        return self._with_occasion(samples).assign(**flags, flagged=flags.any(axis=1))

    def _with_occasion(self, rows: pd.DataFrame) -> pd.DataFrame:
        return rows.assign(
            occasion=list(map(self.legend.occasion, rows["time"], rows["condition"]))
        )

    @cached_property
    def theta(self) -> pd.DataFrame:
        """θ by patient and occasion. Repeated tubes are averaged, as they are for the tests."""
        theta = self["sample_topics"].set_index("sample")
        whose = self.samples.loc[theta.index]
        return theta.groupby([whose["patient"], whose["occasion"]]).mean()

    @cached_property
    def patients(self) -> list[str]:
        """Those with a θ."""
        return in_order(self.theta.index.get_level_values("patient"))

    @cached_property
    def types(self) -> FoundTypes | None:
        """None if the cells have no types."""
        step = self.results.model("types", TypeCells) if self.has("cell_types") else None
        return FoundTypes(step, self["cell_types"]) if step and step.typer else None

    def outcomes(self, kind: str) -> list[str]:
        """The outcomes of one kind (group, measure or survival) that some patient has."""
        named = [o["name"] for o in self.summary["cohort"]["outcomes"] if o["kind"] == kind]
        return [name for name in named if not self.outcome(name).empty]

    def varies(self, outcome: str) -> bool:
        return any(
            x["name"] == outcome and x.get("varies") for x in self.summary["cohort"]["outcomes"]
        )

    def of_patients(self, kind: str) -> list[str]:
        """Those of the `outcomes` that do not vary within patients."""
        return [name for name in self.outcomes(kind) if not self.varies(name)]

    def by_occasion(self, outcome: str, column: str) -> pd.DataFrame:
        """An outcome's `level` or `value`, patients by occasions."""
        rows = self.outcome(outcome)
        if self.varies(outcome):
            rows = rows.assign(occasion=rows["sample"].map(self.samples["occasion"]))
            table = rows.groupby(["patient", "occasion"])[column].first().unstack()
        else:
            table = pd.DataFrame(dict.fromkeys(self.legend.occasions, rows[column]))
        return table.reindex(index=self.patients, columns=self.legend.occasions)

    def outcome(self, name: str) -> pd.DataFrame:
        """`level`, `value` and `event`, by patient, with a row for each sample if it varies."""
        return self.once(RunData._outcome, name)

    def _outcome(self, name: str) -> pd.DataFrame:
        rows = self["outcomes"][self["outcomes"]["outcome"] == name].set_index("patient")
        return rows.dropna(subset=["level", "value", "event"], how="all")

    def outcome_settings(self, name: str) -> dict[str, Any]:
        return next(each for each in self.settings["outcomes"] if each["name"] == name)

    def events(self, outcome: str) -> list[str]:
        """What the study calls an outcome's event: its values, or else its column."""
        settings = self.outcome_settings(outcome)
        return settings.get("event_value") or [settings["event"]]

    def endpoint(self, outcome: str) -> str:
        return series(map(quoted, self.events(outcome)), last="or")

    def level_key(self, outcome: str) -> list[tuple[str, str]]:
        return [(x, self.legend.level_colour(outcome, x)) for x in self.legend.levels[outcome]]

    def topic_key(self, described: bool = False) -> list[tuple[str, str]]:
        names = {x: f": {name}" * described for x, name in self.legend.descriptions.items()}
        return [(spelled(x) + name, self.legend.topic_colour(x)) for x, name in names.items()]

    def scale_of(self, marker: str) -> str:
        """The name of the scale that a marker was transformed to."""
        return self._scales[marker]

    @cached_property
    def _scales(self) -> dict[str, str]:
        return dict(zip(self["panel"]["marker"], self["panel"]["transform"], strict=True))

    def values(self, kind: str, feature: str) -> pd.DataFrame:
        """What was tested of a topic, a ratio or a leading finding, patients by occasions."""
        if kind in POPULATION_KINDS:
            return self.once(RunData._values, "leading_values", kind, feature)
        return self.once(RunData._values, "patient_values", "", feature)

    def _values(self, name: str, kind: str, feature: str) -> pd.DataFrame:
        rows = self[name]
        own = (rows["feature"].to_numpy() == feature) & (
            not kind or rows["kind"].to_numpy() == kind
        )
        patients, times, conditions = (
            rows[x].to_numpy()[own] for x in ("patient", "time", "condition")
        )
        names, places = np.unique(patients, return_inverse=True)
        occasions, table = (
            self.legend.occasions,
            np.full((len(names), len(self.legend.occasions) + 1), np.nan),
        )
        columns = pd.Index(occasions).get_indexer(
            list(map(self.legend.occasion, times, conditions))
        )
        table[places, columns] = rows["value"].to_numpy()[own]  # the last is of no occasion
        return pd.DataFrame(table[:, :-1], pd.Index(names, name="patient"), occasions)

    @cached_property
    def tests(self) -> pd.DataFrame:
        """tests.csv with codes for its words. Older folders have none."""
        return with_codes(self["tests"], self["test_codes"])

    def primary(self, kind: str, feature: str, outcome: str) -> pd.DataFrame:
        """A feature's primary rows on an outcome, by question. Older folders have none."""
        rows = self.primaries(outcome, [kind])
        return rows[rows["feature"].to_numpy() == feature].set_index("question")

    def primaries(self, outcome: str, kinds: Collection[str] = ("topic", "ratio")) -> pd.DataFrame:
        return self.once(RunData._primaries, outcome, frozenset(kinds))

    def _primaries(self, outcome: str, kinds: Collection[str]) -> pd.DataFrame:
        rows = self._primary
        return rows[(rows["outcome"] == outcome) & rows["kind"].isin(kinds)]

    def leading(self, outcome: str) -> list[tuple[str, str]]:
        """The kind and feature of each leading finding on populations."""
        rows = leading(self.primaries(outcome, POPULATION_KINDS))
        found = dict.fromkeys(zip(rows["kind"], rows["feature"], strict=True))
        return sorted(found, key=lambda each: POPULATION_KINDS.index(each[0]))

    @cached_property
    def _primary(self) -> pd.DataFrame:
        if not self.has("tests") or not self["tests"]["term"].eq("primary").any():
            return pd.DataFrame(columns=COLUMNS)
        return self.tests[self.tests["primary"]]

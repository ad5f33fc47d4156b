"""A study's samples before any work on their cells: files opened, and only their starts read."""

from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

from cytotopics.cells.event_files import open_events
from cytotopics.cells.gating.flowjo.drawn import DrawnGates
from cytotopics.cells.gating.flowjo.workspace import read_workspace
from cytotopics.cells.panel.channels import AlsoKnownAs
from cytotopics.cells.panel.matching import Panel
from cytotopics.cells.panel.panel_table import PanelTable, read_panel
from cytotopics.cells.sample import Sample
from cytotopics.cells.transforms.scales import Transform
from cytotopics.cells.types.type_table import OwnType, Species, choose_types
from cytotopics.errors import InputError, Problems
from cytotopics.fcs.event_file import EventFile
from cytotopics.notices import by_sample, remark
from cytotopics.study.cohort import Cohort
from cytotopics.study.settings import Study


class Intake:
    """What steps choose from and check. Whatever is wrong gathers in `problems`."""

    def __init__(self, study: Study, cohort: Cohort, problems: Problems, projecting: bool) -> None:
        self.study, self.cohort, self.problems = study, cohort, problems
        self.settings = study.preprocess  # less what a frozen model decides
        self.projecting = projecting
        self.divides_first = False  # as an early model does, by $PnG before any matrix
        self.clustered: tuple[str, ...] = ()  # the channels of the clustering markers
        self.population_type = self.settings.population  # unless a gate has that name
        self.typed: Mapping[str, Transform] = {}  # the scale of a template's numbers, if another
        self.needed: set[str] = set()  # the channels that a frozen model's steps read
        self.wanted: set[str] = set()  # and those that they can do without
        self.samples: dict[str, Sample] = {}
        opened: dict[tuple[Path, str], EventFile] = {}
        for name, path, batch in (
            cohort.samples[["file", "batch"]].dropna(subset="file").itertuples()
        ):
            with problems.catch():
                if (place := (path.resolve(), path.suffix)) not in opened:
                    opened[place] = open_events(path)
                self.samples[name] = Sample(name, replace(opened[place], path=path), batch)
        self.files = {name: sample.file for name, sample in self.samples.items()}
        self.panel_is_shared = True
        self.notices = by_sample({name: file.warnings for name, file in self.files.items()})

    @cached_property
    def panel(self) -> Panel:
        """The first step sets it, or else says why not. A check that needs it then ends here."""
        raise InputError()

    @cached_property
    def overrides(self) -> PanelTable:
        """The panel table's markers, by channel."""
        with self.problems.catch():
            return read_panel(self.settings.panel) if self.settings.panel else PanelTable()
        return PanelTable()

    @cached_property
    def types(self) -> tuple[Species, tuple[OwnType, ...]]:
        """The species whose cell types are looked for, and the user's own types."""
        antigens = {x for channel in self.panel.channels for x in self.panel.antigens(channel)}
        with self.problems.catch():
            return choose_types(self.study.types, antigens)
        raise InputError()

    @cached_property
    def drawn(self) -> Mapping[str, DrawnGates]:
        """Each sample's gates and matrix in the workspace, if there is one."""
        with self.problems.catch():
            if self.settings.workspace:
                workspace = read_workspace(self.settings.workspace)
                matched = workspace.match(self.files, self.divides_first)
                self.notices += map(remark, matched.warnings)
                return matched.gates
        return {}

    def alias(self, sample: str, own: Mapping[str, str]) -> None:
        """Let the panel's names find the channels that this sample's file calls otherwise."""
        channels = AlsoKnownAs(self.files[sample].channels)
        channels.own = own
        self.files[sample] = replace(self.files[sample], channels=channels)
        self.give("file", {sample: self.files[sample]})

    def give(self, field: str, values: Mapping[str, Any]) -> None:
        """Set one field of each sample in `values`."""
        for name, value in values.items():
            self.samples[name] = replace(self.samples[name], **{field: value})

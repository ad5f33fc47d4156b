"""The step that gives every file's channels the cohort's names."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Self

from cytotopics.cells.compensation.matrix_table import read_spillover
from cytotopics.cells.intake import Intake
from cytotopics.cells.panel.channels import antigen, bare, channel_key
from cytotopics.cells.panel.matching import Panel, build_panel, match_panel
from cytotopics.cells.panel.roles import MAY_BE_VIABILITY, matrix_channels
from cytotopics.cells.step import Step
from cytotopics.errors import InputError, Problems, listing
from cytotopics.notices import by_sample, remark
from cytotopics.study.settings import PreprocessSettings


class MatchChannels(Step):
    name = "channels"
    version = 2
    panel: Panel

    @classmethod
    def choose(cls, intake: Intake) -> Self:
        panel = None
        with intake.problems.catch():
            panel = intake.files and build_panel(
                intake.files,
                intake.overrides,
                intake.settings.time_channel,
                _compensated(intake),
                intake.overrides.classes,
            )
        if not panel:  # the first file still shows which markers and gates are unknown
            intake.panel_is_shared, first = False, dict([*intake.files.items()][:1])
            with Problems().catch():
                panel = intake.files and build_panel(first, intake.overrides)
        if not panel:
            raise InputError()
        intake.clustered = _clustered(panel, intake.study.cluster.markers, intake.problems)
        intake.notices += map(remark, _doubts(panel, intake))
        return cls(panel=panel)

    def settings(self, given: PreprocessSettings) -> Iterable[str]:
        return ("panel",)

    def admit(self, intake: Intake) -> Self:
        self._take_wanted(intake)
        intake.panel, needed = self.panel, set(map(channel_key, intake.needed))
        wanted = sorted(name for name in self.panel.channels if channel_key(name) in needed)
        renamed = {}
        for sample, file in intake.files.items() if intake.panel_is_shared else ():
            own = set(map(channel_key, file.channels))
            lacking = [name for name in self.panel.channels if channel_key(name) not in own]
            with intake.problems.catch(f"Sample '{sample}'"):
                if intake.projecting:
                    renamed[sample] = match_panel(self.panel, wanted, file, intake.overrides)
                elif lacking:
                    moved = match_panel(self.panel, lacking, file, intake.overrides)
                    intake.alias(sample, moved)
                    renamed[sample] = {name: moved.get(name, name) for name in self.panel.channels}
        intake.give("renamed", renamed)
        where = "the model learnt it" if intake.projecting else "the other samples have it"
        intake.notices += by_sample({s: self._moves(names, where) for s, names in renamed.items()})
        return self

    def _take_wanted(self, intake: Intake) -> None:
        """Those of the channels that a model can do without which every file has become needed."""
        optional = sorted(intake.wanted - intake.needed)
        lacking = {
            channel
            for file in (intake.files.values() if optional else ())
            for channel in set(optional).difference(
                match_panel(self.panel, optional, file, intake.overrides, strict=False)
            )
        }
        intake.needed |= intake.wanted - lacking
        if lacking:
            labels = listing(sorted(map(self.panel.label, lacking)))
            intake.notices.append(remark(f"Not every file has {labels}, so no level is given."))

    def _moves(self, renamed: Mapping[str, str], where: str) -> list[str]:
        return [
            f"{self.panel.label(channel)} was read from channel '{own}', and {where} "
            f"on '{channel}'. Another dye may put it on another scale."
            for channel, own in renamed.items()
            if channel_key(own) != channel_key(channel)
        ]


def _compensated(intake: Intake) -> set[str]:
    """The channels that the study's matrices list. What is wrong with one is told later."""
    chosen = intake.cohort.samples["compensation"].dropna()
    channels, own = set[str](), []
    for sample, file in intake.files.items():
        drawn = intake.drawn[sample].spillover if sample in intake.drawn else None
        source = chosen.get(sample, intake.settings.compensation)
        if isinstance(source, str) and source == "auto":
            if drawn is None or drawn.is_identity:
                own.append(file)
            else:
                channels.update(drawn.channels)
    for source in (intake.settings.compensation, *set(chosen)):
        with Problems().catch():
            channels.update(() if isinstance(source, str) else read_spillover(source).channels)
    return channels | matrix_channels(own)


def _doubts(panel: Panel, intake: Intake) -> Iterator[str]:
    """What was assumed about the markers, and only the user can know."""
    labels: dict[str, dict[str, str]] = {}
    for layout in dict.fromkeys((file.channels, file.markers) for file in intake.files.values()):
        for name, marker in zip(*layout, strict=True):
            if label := antigen(name, marker):
                labels.setdefault(channel_key(name), {}).setdefault(bare(label), marker)
    if intake.overrides.unknown:
        yield (
            f"The panel table's role {listing(intake.overrides.unknown)} has no effect. Write "
            "type, state or none."
        )
    if set(intake.clustered) <= set(panel.states) and intake.study.cluster.markers is None:
        yield "The panel has only state markers, so they are clustered."
    listed = set(map(channel_key, intake.overrides))
    for channel in dict.fromkeys([*intake.clustered, *panel.states]):
        key, reason = channel_key(channel), panel.reasons[panel.channels.index(channel)]
        if key not in listed and len(labels.get(key, ())) > 1 and intake.panel_is_shared:
            yield (
                f"The labels {listing(sorted(labels[key].values()))} of channel '{channel}' were "
                "taken for one stain. Another dye or clone may put it on another scale."
            )
        if reason == MAY_BE_VIABILITY and intake.study.cluster.markers is None:
            yield (
                f"No channel is labelled, so '{channel}' is clustered like the other detectors. "
                "If it holds a viability dye, label it `viability` in a [preprocess] panel table."
            )


def _clustered(panel: Panel, names: list[str] | None, problems: Problems) -> tuple[str, ...]:
    if names is None:
        if not panel.default_markers():
            problems.add(
                f"None of the channels ({listing(panel.channels)}) looks like a stained marker. "
                "Name the ones to cluster as [cluster] markers."
            )
        return tuple(panel.default_markers())
    chosen = set()
    for name in names:
        with problems.catch("[cluster] markers"):
            chosen.add(panel.find(name))
    if panel.time_channel in chosen:
        problems.add(f"[cluster] markers: '{panel.time_channel}' is time, not a marker. Remove it.")
    return tuple(channel for channel in panel.channels if channel in chosen)

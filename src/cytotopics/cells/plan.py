"""The steps that a study's samples will go through, chosen and checked before any work."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from cytotopics.cells.clustering.step import Cluster
from cytotopics.cells.compensation.step import Compensate
from cytotopics.cells.finite import DropNonFinite
from cytotopics.cells.gating.step import ApplyGates
from cytotopics.cells.intake import Intake
from cytotopics.cells.panel.channels import channel_key
from cytotopics.cells.panel.matching import Panel
from cytotopics.cells.qc.step import CheckQuality
from cytotopics.cells.sample import Samples
from cytotopics.cells.step import Step
from cytotopics.cells.steps import STEPS
from cytotopics.cells.transforms.step import TransformChannels
from cytotopics.errors import Problems
from cytotopics.notices import Notice, notice
from cytotopics.study.cohort import Cohort
from cytotopics.study.settings import PreprocessSettings, Study


@dataclass(frozen=True)
class Plan:
    """`steps` are still to be fitted, unless they are a model's and the plan is `projecting`."""

    samples: Samples
    panel: Panel
    clustered: tuple[str, ...]
    steps: tuple[Step, ...]
    projecting: bool
    notices: tuple[Notice, ...]

    def describe(self) -> list[str]:
        """What was chosen, for the terminal."""
        tally = next(step.tally for step in self.steps if isinstance(step, Compensate))
        scales = next(step for step in self.steps if isinstance(step, TransformChannels))
        sources = ", ".join(f"{source} ({samples})" for source, samples in tally.items())
        states = [self.panel.label(c) for c in self.panel.states if c not in self.clustered]
        return [
            f"Compensation: {sources}; transform: {scales.description['transform']}",
            f"Markers: {', '.join(map(self.panel.label, self.clustered))}",
            *([f"State markers, not clustered: {', '.join(states)}"] if states else ()),
        ]

    def list_channels(self) -> list[str]:
        """Every channel with its role and the reason, as the lines of a table."""
        panel, rows = self.panel, [("Channel", "Marker", "Role", "Reason")]
        for channel, kind, reason in zip(panel.channels, panel.roles, panel.reasons, strict=True):
            if (channel in self.clustered) != (by_default := channel in panel.default_markers()):
                reason += f"; {'not ' * by_default}in [cluster] markers"
            role = f"{panel.marker_class(channel)} {kind}".strip()
            rows.append((channel, panel.label(channel).removesuffix(f" ({channel})"), role, reason))
        shared, lacking = set(map(channel_key, panel.channels)), dict[str, None]()
        for sample in self.samples.values():
            own = shared | set(map(channel_key, sample.renamed.values()))
            lacking |= dict.fromkeys(c for c in sample.file.channels if channel_key(c) not in own)
        rows += [(channel, "", "left out", "only some files have it") for channel in lacking]
        widths = [max(len(row[at]) for row in rows) for at in range(3)]
        return ["  ".join(map(str.ljust, row, (*widths, 0))) for row in rows]

    def fingerprinted(self, digests: Mapping[Path, str]) -> "Plan":
        samples = {n: replace(s, digest=digests[s.file.path]) for n, s in self.samples.items()}
        return replace(self, samples=samples)


def plan_steps(study: Study, cohort: Cohort, frozen: Sequence[Step], problems: Problems) -> Plan:
    """Choose the steps, or take the `frozen` ones. Raises if `problems` then holds any."""
    intake = Intake(study, cohort, problems, projecting=bool(frozen))
    if frozen:
        kept = {
            key for step in frozen for key in step.settings(study.preprocess)
        } & study.preprocess.model_fields_set
        intake.settings = PreprocessSettings.model_construct(
            **{key: getattr(study.preprocess, key) for key in kept}
        )
        intake.divides_first = any(isinstance(s, Compensate) and s.fitted_with < 2 for s in frozen)
        intake.needed = {channel for step in frozen for channel in step.needs(intake)}
        intake.wanted = {channel for step in frozen for channel in step.wants()}
        intake.clustered = next((s.channels for s in frozen if isinstance(s, Cluster)), ())
    steps = []
    for each in frozen or STEPS:
        with problems.catch():
            step = (
                each
                if isinstance(each, Step)
                else each.choose(intake).but(fitted_with=each.version)
            )
            steps.append(step.admit(intake))
    problems.raise_any()
    steps = _watching_finite(steps, intake)
    if changed := [step.name for step in steps if step.fitted_with != step.version]:
        intake.notices.append(notice("changed_methods", steps=changed))
    notices = tuple(intake.notices)
    return Plan(intake.samples, intake.panel, intake.clustered, tuple(steps), bool(frozen), notices)


def _watching_finite(steps: list[Step], intake: Intake) -> list[Step]:
    """Tell `DropNonFinite` which channels the later steps read.

    A model from before that step is given it: those versions refused the files that it changes.
    """
    used = {*intake.clustered, *intake.needed}
    if not intake.projecting and intake.study.cluster.markers is None:
        used.update(intake.panel.states)
    used.update(c for step in steps if isinstance(step, ApplyGates) for c in step.needs(intake))
    used.update(axis.channel for drawn in intake.drawn.values() for axis in drawn.axes.values())
    qc = any(isinstance(step, CheckQuality) and step.enabled for step in steps)
    watch = DropNonFinite(fitted_with=DropNonFinite.version, used=tuple(sorted(used)), with_qc=qc)
    first, *later = (step for step in steps if not isinstance(step, DropNonFinite))
    return [first, watch, *later]

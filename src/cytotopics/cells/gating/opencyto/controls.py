"""The control tubes that a template names: samples of the study, or files beside it."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

from cytotopics.cells.compensation.spillover import own_spillover
from cytotopics.cells.event_files import open_events
from cytotopics.cells.gating.opencyto.template import Controls, Template
from cytotopics.cells.intake import Intake
from cytotopics.cells.panel.channels import locate_channels
from cytotopics.cells.sample import Sample
from cytotopics.errors import InputError, located, suggestion
from cytotopics.store.layout import file_digest
from cytotopics.study.spellings import same_level
from cytotopics.tables.values import fold


@dataclass(frozen=True)
class ControlTubes:
    """The names of each gate's controls. Those that are not samples are among the `files`."""

    of_gate: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    files: Mapping[str, Sample] = field(default_factory=dict)


def find_controls(template: Template, intake: Intake) -> ControlTubes:
    """A projected study need have none: it then takes the cuts of the model's controls."""
    of_gate, files = {}, dict[str, Sample]()
    for rule in template.rules:
        if not rule.controls:
            continue
        with intake.problems.catch(f"The controls of gate '{rule.name}'"):
            own = {f"control {name}": _file(name, template, intake) for name in rule.controls.files}
            of_gate[rule.name] = tuple(own) or _samples(rule.controls, intake)
            files |= {name: replace(tube, name=name) for name, tube in own.items()}
    return ControlTubes(of_gate, files)


def _samples(controls: Controls, intake: Intake) -> tuple[str, ...]:
    table = intake.cohort.metadata.loc[list(intake.samples)]
    header = next((header for header in table if fold(header) == fold(controls.column)), None)
    if header is None and intake.projecting:
        return ()
    if header is None:
        raise InputError(
            f"the sample table has no column '{controls.column}'. "
            f"{suggestion(controls.column, table.columns)}"
        )
    found, present = [], table[header].dropna()
    for value in controls.values:
        if not (spellings := same_level(value, present)) and not intake.projecting:
            raise InputError(f"no sample has '{value}' as {header}. {suggestion(value, present)}")
        found += spellings
    return tuple(present.index[present.isin(found)])


def _file(name: str, template: Template, intake: Intake) -> Sample:
    """It is compensated as the samples are: by their one matrix, or else by its own."""
    source = intake.settings.gating
    folder = source.parent if isinstance(source, Path) else intake.study.folder
    path = folder / name.replace("\\", "/")
    if not path.is_file():
        raise InputError(
            f"there is no file {path}. Name files from the template's folder, or samples by a "
            "column of the sample table, as in stimulus = none."
        )
    file, samples = open_events(path), list(intake.samples.values())
    spillover = samples[0].spillover
    with located(path):
        if any(_matrix(each) != _matrix(samples[0]) for each in samples):
            spillover = own_spillover(file)
            if spillover is None:
                raise InputError(
                    "it has no spillover matrix, and the samples' matrices differ. Make it a "
                    "sample, with its own row in the sample table."
                )
        channels = [samples[0].renamed.get(channel, channel) for channel in template.channels]
        locate_channels([*channels, *(spillover.channels if spillover else ())], file.channels)
    tube = replace(samples[0], file=file, digest=file_digest(path), spillover=spillover, batch="")
    return tube.on(template.channels)


def _matrix(sample: Sample) -> str:
    return sample.spillover.model_dump_json() if sample.spillover else ""

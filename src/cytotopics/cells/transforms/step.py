"""The step that puts each channel on the scale where it is gated and clustered."""

from collections.abc import Iterator
from typing import Any, Self

import pandas as pd

from cytotopics.cells.intake import Intake
from cytotopics.cells.panel.matching import build_panel
from cytotopics.cells.sample import Samples
from cytotopics.cells.step import Bench, Step, this_run
from cytotopics.cells.transforms.parameter_table import read_transform_parameters
from cytotopics.cells.transforms.scales import Linear, Transform
from cytotopics.cells.transforms.stored_scale import NOT_LINEAR, Scale
from cytotopics.cells.transforms.transform_choice import TransformChoice, choose_transforms
from cytotopics.errors import InputError, listing
from cytotopics.fcs.event_file import EventFile
from cytotopics.notices import remark
from cytotopics.store.stored import Stored
from cytotopics.wording.words import series

_SPOKEN = {
    "biexponential": (
        "a biexponential scale (width basis {width_basis:g}, {negative_decades:g} negative and "
        "{positive_decades:g} positive decades, top {top:,.0f})"
    ),
    "logicle": (
        "a logicle scale (Parks et al. 2006; T = {top:,.0f}, W = {width:g}, "
        "M = {positive_decades:g}, A = {negative_decades:g})"
    ),
    "arcsinh": "an arcsinh scale (cofactor {cofactor:g})",
    "log": "a log10 scale (floor {floor:g})",
    "linear": "the scale stored in the files",
    "clipped": "the scale stored in the files, limited to between {low:g} and {high:g}",
}
_MOST_SPOKEN = 4


class TransformChannels(Step):
    """A channel without a transform stays linear. `scale` is what the files' values were like.

    `typed` has, for each channel that was fitted, the scale of a gating template's numbers.
    """

    name = "transforms"
    transforms: dict[str, Transform]
    scale: Scale
    typed: dict[str, Transform] = {}  # noqa: RUF012  (pydantic copies defaults)
    left: tuple[str, ...] | None = None  # the channels that `auto` found transformed already
    description: dict[str, Any] = this_run({"transform": "the model's"})

    @classmethod
    def choose(cls, intake: Intake) -> Self:
        given, parameters = intake.settings, None
        with intake.problems.catch():
            parameters = read_transform_parameters(given.parameters) if given.parameters else None
        if not intake.panel_is_shared:
            raise InputError()  # the files' differences have been reported
        choice = choose_transforms(
            intake.panel,
            intake.files,
            given.transform,
            given.cofactor,
            parameters,
            intake.clustered,
            {name: sample.spillover for name, sample in intake.samples.items()},
            keep_log=bool(given.gating and not given.workspace),  # a template's numbers are on it
        )
        intake.notices += map(remark, choice.warnings)
        return cls(
            transforms=choice.transforms,
            scale=choice.description["data"],
            typed=choice.typed,
            left=tuple(choice.left) if given.transform == "auto" else (),
            description=choice.description | {"fitted": sorted(choice.typed)},
        )

    def admit(self, intake: Intake) -> Self:
        """Each new file must suit the model, but they need not share a panel with each other."""
        intake.give("transforms", dict.fromkeys(intake.samples, self.transforms))
        intake.typed = self.typed
        layouts: dict[frozenset[tuple[str, str]], dict[str, EventFile]] = {}
        for sample, file in intake.files.items() if intake.projecting else ():
            layout = frozenset(zip(file.channels, file.markers, strict=True))
            layouts.setdefault(layout, {})[sample] = file
        for alike in layouts.values():
            panel = build_panel(alike, intake.overrides)
            found = choose_transforms(panel, alike, "none")
            scale = found.description["data"]
            if self.left is None and not found.throughout and self.scale == "linear":
                continue  # a model of format 1 took any large value for the sign of a linear file
            if scale != self.scale and {scale, self.scale} & {*NOT_LINEAR}:
                raise InputError(
                    f"The values of sample {listing(alike)} are {scale}, and the model's were "
                    f"{self.scale}. Export the new files in the same way as the old."
                )
            if odd := self._stored_otherwise(intake, next(iter(alike)), found):
                raise InputError(
                    f"In sample {listing(alike)}, {listing(odd)} is transformed where the model's "
                    "was linear, or the reverse. Export the new files in the same way as the old."
                )
        return self

    def _stored_otherwise(self, intake: Intake, sample: str, found: TransformChoice) -> list[str]:
        """The markers that the model left as they were and that are raw here, or the reverse."""
        renamed = intake.samples[sample].renamed
        return [
            channel
            for channel in sorted({*intake.clustered, *intake.wanted & intake.needed})
            if (channel in (self.left or ()) and renamed.get(channel) in found.raw)
            or (channel in self.typed and renamed.get(channel) in found.left)
        ]

    def apply(self, samples: Samples, bench: Bench) -> Samples:
        panel = bench.panel
        scales = [self.transforms.get(channel, Linear()) for channel in panel.channels]
        table = {
            "channel": panel.channels,
            "marker": [panel.label(channel) for channel in panel.channels],
            "role": panel.roles,
            "transform": [each.kind for each in scales],
            "parameters": list(map(_parameters, scales)),
            "reason": panel.reasons or "",
            "marker_class": list(map(panel.marker_class, panel.channels)),
        }
        bench.out.table("panel", pd.DataFrame(table))
        bench.summary.update(self.description)
        return samples

    def describe(self, results: Stored) -> Iterator[str]:
        done, panel = results.record["summary"]["preprocess"], results.table("panel")
        labels, markers = panel.set_index("channel")["marker"], dict[str, list[str]]()
        for channel, each in done.get("per_channel", {}).items():
            markers.setdefault(_SPOKEN[each["kind"]].format(**each), []).append(labels[channel])
        if results.projected:
            yield "Values were transformed as stored in the model."
        elif len(markers) > (1 if done.get("fitted") else _MOST_SPOKEN):
            kinds = series(sorted(set(panel["transform"]) - {"linear", "clipped"}), last="or")
            yield (
                f"Values were put on {kinds} scales, with parameters set channel by channel "
                "(listed in tables/panel.csv)."
            )
        elif done["transform"] == "none" and not markers:
            yield "Values were not transformed."
        else:
            usual = _SPOKEN[done["transform"].replace("none", "linear")].format(**done)
            own = "".join(f"{series(m, len(m))} on {scale}; " for scale, m in markers.items())
            yield (
                f"We put {own}and any other marker on {usual}."
                if own
                else f"Marker values were put on {usual}."
            )
        if done.get("fitted") and "biexponential" in set(panel["transform"]):
            yield (
                "Each channel's width basis was chosen from the spread of the cohort's negative "
                "values after any compensation, so that unstained cells form one peak."
            )


def _parameters(transform: Transform) -> str:
    """Under the names of a `parameters` table's columns."""
    settings = transform.model_dump(exclude={"kind"})
    return "; ".join(f"{name} = {value:.10g}" for name, value in settings.items())

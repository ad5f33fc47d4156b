"""Learning the cleanup's rules from a draw of each tube's events."""

from collections.abc import Callable, Iterator, Sequence
from functools import cache, partial
from itertools import chain
from typing import Any

import numpy as np

from cytotopics.cells.arrays import Flags
from cytotopics.cells.cleanup import sources
from cytotopics.cells.cleanup.axes import (
    Axis,
    compressed,
    dye_axis,
    for_its_size,
    logarithm,
    scatter_axis,
)
from cytotopics.cells.cleanup.peaks import deviation
from cytotopics.cells.cleanup.placed import typical
from cytotopics.cells.cleanup.rules import (
    FEWEST_TO_PLACE,
    SMEAR,
    Events,
    Method,
    Plotted,
    Rule,
    among,
    plotted,
)
from cytotopics.cells.curves import quantiles
from cytotopics.cells.panel.matching import Panel
from cytotopics.cells.transforms.stored_scale import TRANSFORMED_TOP
from cytotopics.threads import Spread

RACK = 8  # tubes that go to a worker together
WIDEST_SINGLETS = 0.2  # the standard deviation of the logarithm of their pulse width
DYING = np.log(1.15)  # dead cells are at least this much more granular than the living
DEAD_COUNTS = 3.7  # arcsinh(100 / 5). Living granulocytes take up tens of counts of cisplatin.


def channels_to_learn_from(panel: Panel) -> list[str]:
    if panel.mass_cytometry:
        own = [*sources.mass_channels(panel).values()]
    else:
        own = [c for forward in (True, False) for c in sources.scatter(panel, forward).values()]
    own += sources.viability_dyes(panel)
    return sorted({*own, *panel.with_role("marker")}) if own else []


def learn_rules(
    panel: Panel,
    tubes: Sequence[Events],
    displayed: bool,
    spread: Spread = map,
) -> tuple[Rule, ...]:
    """`displayed` says that the files hold their stains in display channels."""
    cohort = _Cohort(panel, tubes, displayed, spread)
    rules, unguided = cohort.rules, []
    for choices in cohort.mass_rules() if panel.mass_cytometry else cohort.flow_rules():
        unguided.append(choices[0])
        rules.append(max(map(cohort.guided, choices), key=_clarity))
        if rules[-1].method != "dead":  # which is the last
            cohort.narrow(rules[-1])
    if rules[0].method == "debris" and rules[-1].usual:  # as `place_gates` looks again
        cohort.tubes = tubes
        for at, rule in enumerate(unguided[:-1]):
            cohort.narrow(rules[at - 1])  # first by the last rule
            again = cohort.guided(rule)
            rules[at] = again if again.usual and again.usual.present else rules[at]
    return tuple(rules)


def _clarity(rule: Rule) -> float:
    """Of several viability dyes, the one that sets the dead furthest apart is used."""
    usual = rule.usual
    return -1 if usual is None else usual.present if usual.bad is None else usual.bad - usual.good


class _Cohort:
    """Each rule is made when its turn comes, on the `tubes` as the gates before have left them."""

    def __init__(
        self,
        panel: Panel,
        tubes: Sequence[Events],
        displayed: bool,
        spread: Spread,
    ) -> None:
        self.panel, self.tubes, self.displayed, self.spread = panel, tubes, displayed, spread
        self.markers = panel.with_role("marker")
        self.rules: list[Rule] = []
        self.span = self._span() if tubes else None

    def narrow(self, rule: Rule) -> None:
        if rule.usual:
            self.tubes = list(map(among, self.tubes, self.each(_passing, rule, self.tubes)))

    def each(
        self, job: Callable[[Rule, Plotted], Any], rule: Rule, tubes: Sequence[Events]
    ) -> list[Any]:
        plots = [plotted([rule], tube) for tube in tubes]
        racks = [plots[at : at + RACK] for at in range(0, len(plots), RACK)]
        return list(chain.from_iterable(self.spread(partial(_rack, job, rule), racks)))

    def pooled(self, channel: str) -> np.ndarray:
        values = np.concatenate([tube[channel] for tube in self.tubes])
        return values if len(values) else np.zeros(1, np.float32)

    def along(self, axis: Axis) -> np.ndarray:
        return axis.of({channel: self.pooled(channel) for channel in axis.channels})

    def is_transformed(self, channel: str) -> bool:
        beyond = abs(self.pooled(channel)) > TRANSFORMED_TOP
        return self.displayed or int(np.count_nonzero(beyond)) <= len(beyond) / 1000

    def _span(self) -> float | None:
        """The range of the widest stain, if most are transformed."""
        stains = self.markers or sources.viability_dyes(self.panel)
        ends = [quantiles(self.pooled(c), 0.02, 0.999) for c in stains if self.is_transformed(c)]
        return float(np.ptp(ends, axis=1).max()) if len(ends) > len(stains) / 2 else None

    def dye(self, channel: str) -> Axis:
        span = self.span if self.is_transformed(channel) else None
        label, mass = self.panel.label(channel), self.panel.mass_cytometry
        return dye_axis(label, channel, self.pooled(channel), span, mass)

    def guided(self, rule: Rule) -> Rule:
        if not rule.axes:
            return rule
        dye = cache(self.dye)

        def stains(tube: Events) -> Iterator[np.ndarray]:
            return (dye(marker).of(tube) for marker in self.markers)

        channel = rule.axes[0].channel
        tubes = [tube for tube in self.tubes if len(tube[channel]) >= FEWEST_TO_PLACE]
        tubes = tubes or [{c: self.pooled(c) for c in self.tubes[0]}]
        if len(tubes[0][channel]) < FEWEST_TO_PLACE:
            return rule.without("there are too few events to tell")
        if rule.method == "debris":  # the stains are too bulky to send
            found = [rule.find(plotted([rule], tube), partial(stains, tube)) for tube in tubes]
        else:
            found = self.each(Rule.find, rule, tubes)
        placed = [each for each in found if each]
        if len(placed) < len(found) / 2:
            return rule.without(f"{rule.axes[0].name} {SMEAR}")
        rule = rule.model_copy(update={"usual": typical(placed)})
        if rule.axes[-1].unit < 0 and not self.look_dead(rule):
            return rule.without("the cells that lack the dye for the living do not look dead")
        return rule

    def look_dead(self, rule: Rule) -> bool:
        """Calcein also marks an assay's targets, and then the cells without it are alive."""
        size, side = (self.scatter(sources.scatter(self.panel, each)) for each in (True, False))
        if not (size and side and rule.usual):
            return False
        granularity = logarithm(self.along(side)) - logarithm(self.along(size))
        kept = rule.usual.shape.contains([*map(self.along, rule.axes)])
        if kept.all() or not kept.any():
            return bool(kept.all())
        return bool(np.median(granularity[~kept]) > np.median(granularity[kept]) + DYING)

    def flow_rules(self) -> Iterator[list[Rule]]:
        forward, side = (sources.scatter(self.panel, forward) for forward in (True, False))
        size, granularity = self.scatter(forward), self.scatter(side)
        axes = (size, granularity) if size and granularity else (size,) if size else None
        yield [_rule("cells", "debris", "debris", axes, "forward scatter")]
        if across := granularity or size:
            across = compressed(across, self.along(across))
        width = self.width(forward) or self.width(side)
        axes = (across, width) if across and width else None
        yield [_rule("singlets", "doublets", "doublets", axes, "usable measure of pulse width")]
        yield self.viability(across, size)

    def scatter(self, pulses: dict[str, str]) -> Axis | None:
        return scatter_axis(pulses["size"], self.pooled(pulses["size"])) if pulses else None

    def width(self, pulses: dict[str, str]) -> Axis | None:
        """Area over height, or the width itself. Some files have height and width swapped.

        A true width varies little, and less than size does. Tiny particles have none.
        """
        if not (size := self.scatter(pulses)):
            return None
        choices: list[tuple[str, str | None]] = []
        choices += [(pulses["A"], pulses["H"])] if {"A", "H"} <= pulses.keys() else []
        choices += [(pulses[p], None) for p in "WH" if {"W", p} <= pulses.keys()]
        widest = min(WIDEST_SINGLETS, 0.8 * deviation(logarithm(self.along(size))))
        for channel, per in choices:
            name = f"{channel} / {per}" if per else channel
            logged = size.logged and scatter_axis(channel, self.pooled(channel)).logged
            axis = Axis(name=name, channel=channel, per=per, logged=logged, least=0)
            if 0 < deviation(logarithm(self.along(axis))) < widest:
                return axis
        return None

    def mass_rules(self) -> Iterator[list[Rule]]:
        found = sources.mass_channels(self.panel)
        beads, dna = ((self.dye(found[k]),) if k in found else None for k in ("beads", "DNA"))
        yield [_rule("not beads", "beads", "beads", beads, "bead channel (140Ce)")]
        yield [_rule("cells", "no DNA", "debris", dna, "DNA channel")]
        yield [_rule("singlets", "double DNA", "doublets", dna, "DNA channel")]
        for kind in ("length", "center", "offset", "width", "residual"):
            axes = (Axis(name=found[kind], channel=found[kind]),) if kind in found else None
            if kind == "length":
                yield [_rule("event length", "long", "overlong events", axes, "event length")]
            else:
                yield [_rule(kind, "misshapen", "misshapen pulses", axes, "Gaussian parameters")]
        yield self.viability(None, None)

    def viability(self, across: Axis | None, size: Axis | None) -> list[Rule]:
        rules = []
        for channel in sources.viability_dyes(self.panel):
            dye, label = self.dye(channel), self.panel.label(channel)
            rule = _rule("live", "dead", "dead cells", (dye,), "")
            if sources.stains_the_living(label):
                dye = dye.model_copy(update={"name": f"-{dye.name}", "unit": -dye.unit})
                changes: dict[str, object] = {"axes": (dye,)}
            elif self.panel.mass_cytometry:
                changes = {"dimmest": DEAD_COUNTS}
            elif sources.is_dump(label):
                changes = {"removes": "dead and dumped cells"}
            else:
                if size and (cells := self.rules[0].usual):
                    dye = for_its_size(dye, size, float(np.exp(cells.good)))
                changes = {"axes": (across, dye) if across else (dye,), "size": size}
            rules.append(rule.model_copy(update=changes))
        return rules or [_rule("live", "dead", "dead cells", None, "viability dye")]


def _rack(job: Callable[[Rule, Plotted], Any], rule: Rule, plots: Sequence[Plotted]) -> list[Any]:
    return [job(rule, plot) for plot in plots]


def _passing(rule: Rule, plot: Plotted) -> Flags | None:
    return rule.passes(plot, rule.place(plot))


def _rule(gate: str, method: Method, removes: str, axes: Sequence[Axis] | None, needs: str) -> Rule:
    why_not = "" if axes else f"the files have no {needs}"
    return Rule(gate=gate, method=method, removes=removes, axes=tuple(axes or ()), why_not=why_not)

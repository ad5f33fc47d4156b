"""What the cleanup did and did not do, for the methods text and the warnings."""

from collections.abc import Iterator, Mapping, Sequence

import pandas as pd

from cytotopics.cells.cleanup.placed import LEAST_UNWANTED
from cytotopics.cells.cleanup.rules import SMEAR, Rule
from cytotopics.cells.cleanup.sources import is_dump
from cytotopics.cells.panel.matching import Panel
from cytotopics.notices import Notice, remark
from cytotopics.store.stored import Stored
from cytotopics.wording.words import percent, quoted, series

RAW = 0.05  # tubes that lose this share of their events had not been cleaned before
MOST = 0.6  # a cohort that loses more is worth a look


def describe_cleanup(rules: Sequence[Rule], results: Stored) -> Iterator[str]:
    ran = any(rule.usual for rule in rules)
    events = results.table("samples")["events_after_qc"].sum()
    lost = losses(results.table("gates"), events) if ran else {}
    labels = results.table("panel").set_index("channel")["marker"] if ran else {}
    done: dict[str, list[Rule]] = {}
    for rule in rules:
        done.setdefault(rule.removes, []).append(rule)
    removed, absent, skipped = [], [], dict[str, list[str]]()
    for what, own in done.items():
        used = [rule for rule in own if rule.usual]
        read = (c for rule in used for axis in rule.axes for c in axis.channels)
        on = series(list(dict.fromkeys(labels[channel] for channel in read)), 6)
        if share := sum(lost[rule.gate] for rule in used):
            removed.append(f"{what} ({percent(share)} of events; on {on})")
        elif used:
            absent.append(what)
        else:
            skipped.setdefault(own[0].why_not, []).append(what)
    if removed:
        guide = "the model's stored gates" if results.projected else "the cohort"
        yield (
            f"Gates placed automatically on each sample, guided by {guide}, removed in turn "
            f"{series(removed, len(removed))}."
        )
    if absent:
        yield f"We looked for {series(absent, len(absent))}, but found none to remove."
    if missed := [f"{series(what, last='or')} ({why})" for why, what in skipped.items()]:
        yield f"We could not look for {series(missed, len(missed), last='or')}."


def warnings_of(rules: Sequence[Rule], lost: Mapping[str, float], panel: Panel) -> Iterator[Notice]:
    """`lost` is by gate, and empty if none could be placed."""
    total = sum(lost.values())
    if total > MOST:
        shares = pd.Series(lost).groupby({r.gate: r.removes for r in rules}, sort=False).sum()
        parts = [f"{percent(share)} as {what}" for what, share in shares.items() if share]
        yield remark(
            f"The cleanup removed {percent(total)} of all events: {series(parts, len(parts))}. "
            "Look at its gates in the report. [preprocess] cleanup = false turns it off."
        ).seen_in("gates")
    for rule in rules:
        raw = total > RAW and rule.method != "misshapen"
        if (raw and rule.why_not) or (rule.method == "debris" and SMEAR in rule.why_not):
            text = f"The cleanup removed no {rule.removes}, as {rule.why_not}."
            yield remark(text).seen_in("gates")
        if rule.method == "dead" and lost.get(rule.gate, 0) >= LEAST_UNWANTED:
            label = panel.label(rule.axes[-1].channel)
            if is_dump(label):
                yield remark(
                    f"The viability dye shares its channel with antibodies ({quoted(label)}), so "
                    "the cleanup removed their cells with the dead. To keep those cells, give "
                    "gates of your own as [preprocess] gating."
                ).seen_in("gates", rule.gate)


def left_open(rule: Rule) -> str:
    return (
        f"The cleanup removed no {rule.removes}, unlike at training: the model's gate "
        f"{quoted(rule.gate)} reads {series(sorted(rule.channels))}, and the file lacks a channel."
    )


def losses(gates: pd.DataFrame, events: int) -> dict[str, float]:
    """By gate, the share that it removed of the `events` that came to the cleanup."""
    left = gates.groupby("gate", sort=False)["count"].sum()
    return ((left.shift(fill_value=events) - left) / max(events, 1)).to_dict()

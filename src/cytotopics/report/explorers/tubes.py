"""Any sample's gates and quality control, and any gate across the samples."""

import json
from dataclasses import asdict, dataclass, replace
from typing import Any

from cytotopics.cells.cleanup.step import CleanUp
from cytotopics.cells.transforms.step import TransformChannels
from cytotopics.notices import Notice
from cytotopics.report.explorers.spec import Explorer, Link, packed
from cytotopics.report.explorers.tube_data import GRAINS, Grain, PanelTubes
from cytotopics.report.qc_plots import KEPT, REMOVED
from cytotopics.report.run_data import RunData
from cytotopics.report.tube_flags import Flag, tube_flags
from cytotopics.store.stored import Stored

NAME = "tube"
FURTHER = "sample_plots_"
MOST_BYTES = 8_000_000  # of a page, as base64
_TRIED = 40  # tubes, by which the size of all is judged
_SPARE = 0.9
_TABLES = ("gates", "qc")
_READ = (*_TABLES, "gate_views", "qc_traces", "panel", "samples")
_OF_MODEL = (CleanUp.name, TransformChannels.name)

Tube = tuple[PanelTubes, str]


@dataclass(frozen=True)
class Source:
    """All that one panel's plots are made from."""

    panel: str
    results: Stored
    flags: dict[str, list[Flag]]

    def key(self) -> Any:
        return self.panel, self.results.record, self.flags


def sources(run: RunData) -> list[Source]:
    return [
        Source(x.panel, x.results.only(_READ, _OF_MODEL, "preprocess"), x.once(tube_flags))
        for x in run.by_panel
        if _has_plots(x)
    ]


def plan(run: RunData) -> dict[str, Explorer]:
    """The report's own under "", and any that it has no room for by their files in `figures/`."""
    return _pages([PanelTubes(x, x.once(tube_flags)) for x in run.by_panel if _has_plots(x)])


def to_keep(sources: list[Source]) -> bytes:
    """The `plan`, for `as_kept`."""
    pages = _pages([PanelTubes(RunData(x.results, x.panel), x.flags) for x in sources])
    return json.dumps({file: asdict(x.sealed()) for file, x in pages.items()}).encode()


def as_kept(text: bytes) -> dict[str, Explorer]:
    return {file: Explorer(**fields) for file, fields in json.loads(text).items()}


def sample_links(run: RunData) -> dict[str, Link]:
    """For each sample that has plots."""
    lists = (panel[table] for panel in run.by_panel if _has_plots(panel) for table in _TABLES)
    return {x: _link(x, x) for rows in lists if len(rows) for x in rows["sample"].unique()}


def _has_plots(run: RunData) -> bool:
    return run.results.has("gate_views") or run.results.has("qc_traces")


def _link(text: str, sample: str = "", gate: str = "", panel: str = "", qc: bool = False) -> Link:
    """To a sample's plots or, without a sample, to a gate or quality control across samples."""
    show = {"sample": sample, "gate": gate, "panel": panel, "plots": "qc" * qc}
    return Link(text, NAME, {key: value for key, value in show.items() if value})


def link_for(run: RunData, notice: Notice) -> Link | None:
    """The way to the plot that a warning means, if it means one."""
    own = next((each for each in run.by_panel if each.panel == notice.panel), None)
    about_cells = notice.kind in ("gate_outliers", "too_few_cells")
    plots, gate = notice.facts.get("plots", "gates" * about_cells), notice.facts.get("gate", "")
    if not (own and plots and own.results.has("qc_traces" if plots == "qc" else "gate_views")):
        return None
    samples = notice.samples or notice.facts.get("left_out", ())
    together = len(samples) > 1 and (gate or plots == "qc")  # they come first across samples
    sample = samples[0] if samples and not together else ""
    if plots == "qc":
        return _link("See the quality control", sample, panel=notice.panel, qc=True)
    return _link("See the gate" if gate else "See the gates", sample, gate, notice.panel)


def _pages(panels: list[PanelTubes]) -> dict[str, Explorer]:
    tubes = [(panel, sample) for panel in panels for sample in panel.samples]
    if not tubes:
        return {}
    tubes.sort(key=lambda tube: tube[1] not in tube[0].flags)
    first, *rest = _share_out(tubes)
    further = {f"{FURTHER}{number}.html": page for number, page in enumerate(rest, 2)}
    away = {tube: file for file, held in further.items() for tube in held}
    pages = {"": _explorer(panels, first, away)}
    return pages | {file: _explorer(panels, held, {}) for file, held in further.items()}


def _share_out(tubes: list[Tube]) -> list[dict[Tube, Grain]]:
    """The finest grain at which all fit on one page, or else the coarsest on several.

    Flagged tubes, which come first, have the finest for as long as they fill under a third.
    """
    room, sizes = _SPARE * MOST_BYTES, {}
    tried = tubes[:: 1 + len(tubes) // _TRIED]
    for grain in GRAINS:
        sizes[grain] = len(packed([panel.of(x, grain) for panel, x in tried])) / len(tried)
        flagged = sum(sample in panel.flags for panel, sample in tubes)
        fine = min(flagged, int(room / 3 / sizes[GRAINS[0]]))
        held = fine + max(int((room - fine * sizes[GRAINS[0]]) / sizes[grain]), 1)
        if held >= len(tubes):
            break
    first = dict.fromkeys(tubes[:held], grain) | dict.fromkeys(tubes[:fine], GRAINS[0])
    starts = range(held, len(tubes), held)
    return [first, *(dict.fromkeys(tubes[at : at + held], grain) for at in starts)]


def _explorer(panels: list[PanelTubes], held: dict[Tube, Grain], away: dict[Tube, str]) -> Explorer:
    shown: list[dict[str, Any]] = []
    for panel in panels:
        samples = [
            panel.of(x, held[panel, x]) if (panel, x) in held else panel.away(x, away[panel, x])
            for x in panel.samples
            if (panel, x) in held or (panel, x) in away
        ]
        if samples:
            shown.append(panel.shared() | {"samples": samples})
    data = {"panels": shown, "kept": KEPT, "removed": list(REMOVED.values())}
    explorer = Explorer(NAME, NAME, "qc", "Quality control of any sample", _QC, data)
    if any(panel.plots for panel in panels):
        checked = any(panel.traces for panel in panels)
        title = f"Gates {'and quality control ' * checked}of any sample"
        explorer = replace(explorer, section="gates", title=title, caption=_GATES + _QC * checked)
    flagged = any(panel.flags for panel in panels)
    notes = "Flagged samples come first, marked ⚠. " if flagged else "No sample is flagged here. "
    if set(held.values()) != {GRAINS[0]}:
        notes += "To keep the page small, most plots are drawn coarsely. "
    if away:
        notes += (
            f"The page has room for {len(held):,} files; the other {len(away):,} are in "
            f"figures/{FURTHER}2.html and on, to which the menu leads. "
        )
    return replace(explorer, caption=(notes + explorer.caption).strip())


_GATES = (
    "Each gate is drawn on its parent's events, or on a large draw of them; counts are of all. "
    "Axes are in the instrument's units, after any compensation. A histogram is blue where the "
    "gate keeps events, and a pile at either end is cut off at the top. On two axes, colour is "
    "the logarithm of the density, from dark to yellow. "
)
_QC = (
    "In quality control, a clog shows as a dip in the rate of events. The signal is the median, "
    "before compensation, of the channels that were least steady. "
)

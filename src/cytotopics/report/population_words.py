"""What a feature of a population is called, in a sentence and on an axis."""

from cytotopics.populations import PANEL_MARK
from cytotopics.report.run_data import Row, RunData
from cytotopics.wording.words import quoted

UNGATED = "events after QC"
_NOUNS = ("cyte", "phil", "blast", "phage", "cell", "progenitor", "precursor", "DC", "DC1", "DC2")


def cells_of(run: RunData, kind: str, population: str) -> str:
    """Such as "B cells", "monocytes" or "the gate “CD3”"."""
    if population not in run.legend.clusters and run.results.panels:
        population = population.partition(PANEL_MARK)[2]
    if kind == "gate":
        return f"the gate {quoted(population)}" if population else UNGATED
    if kind != "cell_type" and population in run.legend.clusters:
        return f"the cluster {quoted(run.legend.cluster_name(population))}"
    if not population:
        return "all cells"
    return population + (
        "s" if population.endswith(_NOUNS) else "" if population.endswith("cells") else " cells"
    )


def measure_of(run: RunData, row: Row) -> str:
    """Such as "level of pS6 in B cells"."""
    panel = panel_of(run, row)
    return _measure_of(run, row) + f" (panel {panel})" * bool(panel)


def panel_of(run: RunData, row: Row) -> str:
    return row["population"].partition(PANEL_MARK)[0] if run.results.panels else ""


def _measure_of(run: RunData, row: Row) -> str:
    own, parent = (cells_of(run, row["kind"], row[name]) for name in ("population", "parent"))
    if row["kind"] == "absolute":
        return f"absolute count of {own}"
    if is_median(row):
        return f"level of {row['marker']} in {own}"
    own = f"{row['marker']}+ cells" if row["marker"] else own
    return f"share of {own} {'within' if parent.startswith('the ') else 'among'} {parent}"


def is_median(row: Row) -> bool:
    return bool(row["marker"] and not row["parent"])


def scale_name(run: RunData, marker: str) -> str:
    return run.once(_scale_name, marker)


def _scale_name(run: RunData, marker: str) -> str:
    panel = run["panel"]
    scales = set(panel["transform"][panel["marker"] == marker]) or set(
        panel["transform"][panel["role"] == "marker"]
    )
    name = scales.pop() if len(scales) == 1 else "transformed"
    return "files' own" if name == "none" else name


def axis_name(run: RunData, row: Row) -> str:
    if row["kind"] == "absolute":
        return "Cells per µL"
    if is_median(row):
        return f"Median ({scale_name(run, row['marker'])})"
    return f"% of {row['parent'] or ('events' if row['kind'] == 'gate' else 'all cells')}"

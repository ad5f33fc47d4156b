"""The populations that `[stats] ratios` names: clusters, by ID or name, and cell types."""

import re
from collections.abc import Callable, Collection, Mapping, Sequence
from functools import partial
from itertools import chain

from cytotopics.cells.types.tree import UNASSIGNED, find_type
from cytotopics.errors import InputError, Problems, listing, suggestion
from cytotopics.populations import PANEL_MARK, in_panel
from cytotopics.tables.values import fold

Ratios = Mapping[str, tuple[Sequence[str], Sequence[str]]]

# A cluster's ID, or a name that may be suggested for one.
_TO_COME = re.compile(r"cluster_[1-9]\d*|.* (?:hi|lo|mid|higher|lower)\)?|.* #\d+")


def check_ratios(ratios: Ratios, names: Collection[str], types: Collection[str]) -> None:
    """Before there are clusters: the `names` that the user gave them, and the possible `types`."""
    terms = [term for sides in ratios.values() for term in chain(*sides)]
    to_come = [term for term in terms if _TO_COME.fullmatch(fold(term))]
    types = [name for name in types if name != UNASSIGNED]
    known = {f"#{fold(name)}": name for name in (*to_come, *types, *names)}  # a type may name one
    resolve_ratios(ratios, known, dict.fromkeys(types))


def resolve_ratios(
    ratios: Ratios, clusters: Mapping[str, str], types: Mapping[str, str | None]
) -> dict[str, tuple[list[str], list[str]]]:
    """Each side as cluster IDs, or as types of which none holds another.

    `clusters` has the names by ID, and `types` the parents. A name of both is the type, unless it
    stands beside clusters.
    """
    problems, resolved = Problems(), {}
    finders = as_type, as_cluster = partial(_types, types), partial(_clusters, clusters)
    for name, sides in ratios.items():
        with problems.catch("[stats] ratios"):
            if not all(sides) or name in clusters or name.startswith("topic_"):
                raise InputError(
                    f"'{name}' needs a name of its own, and at least one population above the line "
                    "and one below."
                )
            if unknown := [x for x in chain(*sides) if not as_type(x) and not as_cluster(x)]:
                known = dict.fromkeys([*types, *clusters.values()])
                raise InputError(
                    *(
                        f"'{name}' uses '{x}', which is not a cluster or a cell type of this "
                        f"study. {suggestion(x, known)}"
                        for x in unknown
                    )
                )
            whole = [find for find in finders if all(map(find, chain(*sides)))]
            above, below = (_side(name, side, [*whole, *finders], types) for side in sides)
            resolved[name] = above, below
    problems.raise_any()
    return resolved


def _types(types: Collection[str], term: str) -> list[str]:
    return list(filter(None, [find_type(term, types)]))


def _clusters(names: Mapping[str, str], term: str) -> list[str]:
    """The IDs that a term may mean. Letter case counts only to tell them apart."""
    if term in names:
        return [term]
    by_id = [each for each in names if fold(each) == fold(term)]
    return by_id or [each for each, name in names.items() if fold(name) == fold(term)]


def _side(
    name: str,
    terms: Sequence[str],
    finders: list[Callable[[str], list[str]]],
    types: Mapping[str, str | None],
) -> list[str]:
    find = next((find for find in finders if all(map(find, terms))), None)
    if find is None:
        raise InputError(
            f"'{name}' adds clusters to cell types ({listing(terms)}), and so could count a cell "
            "twice. Use one or the other on each side of the line."
        )
    for term in (each for each in terms if find(each)[1:]):
        raise InputError(
            f"'{name}' uses '{term}', which could be {listing(find(term))}. Use one of those."
        )
    found = dict.fromkeys(find(term)[0] for term in terms)

    def is_inside(each: str) -> bool:
        parent = types.get(each)
        return parent is not None and (parent in found or is_inside(parent))

    return [each for each in found if not is_inside(each)]


def ratios_by_panel(ratios: Ratios, panels: Sequence[str]) -> dict[str, Ratios]:
    """Each panel's ratios, in its own names. Cells of two tubes have no common denominator."""
    if not panels:
        return {"": ratios}
    found: dict[str, dict] = {panel: {} for panel in panels}
    for name, sides in ratios.items():
        above, below = ([term.partition(PANEL_MARK) for term in side] for side in sides)
        named = {fold(panel) if mark else "" for panel, mark, _ in above + below}
        if not (own := [panel for panel in panels if named <= {fold(panel)}]):
            raise InputError(
                f"[stats] ratios: '{name}' must take all its populations from one panel, and name "
                f"it in each, as in '{in_panel(panels[0], 'cluster_1')}'."
            )
        found[own[0]][name] = tuple([term.strip() for *_, term in side] for side in (above, below))
    return dict(found)

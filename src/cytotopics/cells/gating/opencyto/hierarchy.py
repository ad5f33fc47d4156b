"""Join a template's gates into a tree, whatever the order of its rows."""

import re
from collections.abc import Iterable
from dataclasses import replace
from graphlib import CycleError, TopologicalSorter

from cytotopics.cells.gating.gate_paths import MAX_GATE_DEPTH, GateIndex, GatePath, short_names
from cytotopics.cells.gating.opencyto.gate_methods import Boundary, Formula, Method, Reference
from cytotopics.cells.gating.opencyto.rows import RowGate
from cytotopics.cells.gating.opencyto.template import Rule
from cytotopics.errors import InputError, listing, suggestion


class Hierarchy:
    """Takes gates from `waiting` into the tree, and gathers `faults` as (row, sentence)."""

    def __init__(self) -> None:
        self.waiting: list[RowGate] = []
        self.faults: set[tuple[int, str]] = set()
        self._refused: set[str] = set()
        self._placed: dict[GatePath, RowGate] = {}
        self._sources: dict[GatePath, list[GatePath]] = {}
        self._index = GateIndex()

    def refuse(self, row: int, names: Iterable[str], error: InputError) -> None:
        """Record a row's faults. Gates that wait for one of its `names` are not blamed too."""
        self.faults |= {(row, text) for text in error.problems}
        self._refused |= {name.strip().casefold() for name in names}

    def arrange(self) -> None:
        """Place each gate once those that it needs are there, then explain what is left."""
        before = None
        while len(self.waiting) != before:
            drafts, self.waiting, before = self.waiting, [], len(self.waiting)
            for draft in drafts:
                try:
                    self._place(draft)
                except InputError as error:
                    self.refuse(draft.row, [draft.alias], error)
        self._explain_waiting()

    def surely_has(self, population: str, lost: Iterable[tuple[str, str]]) -> bool:
        """Whether the gate is in the tree, and no gate that is `lost` may be meant instead.

        Those are given by parent and alias. One may also be the twin of a gate that it needs.
        """
        found = self._index.matching(population)
        needed, asked = list(found), population.casefold()
        for path in needed:  # which grows
            needed += {path[:-1], *self._sources[path]} - {(), *needed}
        for parent, alias in lost:
            above = [()] if _is_root(parent) else self._index.matching(parent)
            if alias.casefold() == asked or any((*path, alias) in needed for path in above):
                return False
        return len(found) == 1

    def rules(self) -> tuple[Rule, ...]:
        names = short_names(self._placed)
        return tuple(
            Rule(
                name=names[path],
                path=path,
                parent=names.get(path[:-1]),
                dims=draft.dims,
                method=_method(draft, tuple(names[source] for source in self._sources[path])),
                signs=draft.signs,
                wanted=draft.wanted,
                helper=draft.helper,
                pooled=draft.pooled,
                group_by=draft.group_by,
                controls=draft.controls,
                drawn_in_r=draft.drawn_in_r,
            )
            for path, draft in self._placed.items()
        )

    def _place(self, draft: RowGate) -> None:
        parent = self._find(draft.parent)
        wanted = [self._find(reference) for reference in draft.references]
        wanted += [(*(parent or ()), alias) for alias in draft.siblings]
        sources = [source for source in wanted if source is not None and source in self._placed]
        if parent is None or len(sources) < len(wanted):
            self.waiting.append(draft)
            return
        if not draft.joins:
            _check_sources(draft, [self._origin(source) for source in sources])
        path = (*parent, draft.alias)
        if len(path) > MAX_GATE_DEPTH:
            raise InputError(f"gates are nested over {MAX_GATE_DEPTH} deep. Remove some.")
        if _is_root(draft.alias) or draft.alias.startswith("/"):
            raise InputError(f"the alias '{draft.alias}' would be read as a path. Choose another.")
        if twins := self._index.spelt(f"/{'/'.join(path)}"):
            self._placed[twins[0]] = _merged(draft, self._placed[twins[0]])
            return
        self._placed[path], self._sources[path] = draft, sources
        self._index.add(path)

    def _find(self, reference: str) -> GatePath | None:
        found = [()] if _is_root(reference) else self._index.matching(reference)
        if len(found) > 1:
            options = listing(f"/{'/'.join(path)}" for path in found)
            raise InputError(f"'{reference}' could be any of {options}. Give its path.")
        return found[0] if found else None

    def _origin(self, path: GatePath) -> RowGate:
        """The gate that a chain of copies starts from."""
        while len(self._sources[path]) == 1 and not self._placed[path].joins:
            path = self._sources[path][0]
        return self._placed[path]

    def _explain_waiting(self) -> None:
        rows = {draft.alias.casefold(): draft.row for draft in self.waiting}
        needs: dict[str, set[str]] = {alias: set() for alias in rows}
        known = ["root", *short_names(self._placed).values()]
        for draft in self.waiting:
            needs[draft.alias.casefold()] |= {alias.casefold() for alias in draft.siblings}
            for reference in (draft.parent, *draft.references):
                last = reference.rsplit("/", 1)[-1].casefold()
                if _is_root(reference) or self._index.matching(reference):
                    continue
                if last in rows:
                    needs[draft.alias.casefold()].add(last)
                elif not {last, re.split(r"[+-]", last)[0]} & self._refused:
                    hint = suggestion(reference[:100], (name[:100] for name in known))
                    self.faults.add((draft.row, f"there is no gate '{reference}'. {hint}"))
        while cycle := _cycle(needs):
            text = f"a cycle runs through {listing(cycle)}. Give one of them another parent."
            self.faults.add((min(rows[alias] for alias in cycle), text))
            needs = {alias: wanted for alias, wanted in needs.items() if alias not in cycle}


def _method(draft: RowGate, sources: tuple[str, ...]) -> Method:
    if draft.joins:
        return Formula(gates=sources, joins=draft.joins)
    return draft.method or Reference(gates=sources)


def _is_root(reference: str) -> bool:
    return reference.casefold() in ("root", "/")


def _cycle(needs: dict[str, set[str]]) -> list[str]:
    try:
        TopologicalSorter({alias: sorted(wanted) for alias, wanted in needs.items()}).prepare()
    except CycleError as error:
        return error.args[1][:-1]
    return []


def _merged(draft: RowGate, twin: RowGate) -> RowGate:
    """Two quadrant rows may share a cut; any other repeat of a name among siblings is a fault."""
    alike = replace(twin, row=draft.row, parent=draft.parent, wanted=draft.wanted) == draft
    if not (draft.helper and alike):
        raise InputError(
            f"row {twin.row} also makes a gate '{draft.alias}' under '{draft.parent}'. Rename "
            "one, or reuse it with refGate."
        )
    return twin if twin.wanted == draft.wanted else replace(twin, wanted="+-")


def _check_sources(draft: RowGate, sources: list[RowGate]) -> None:
    for source in sources:
        if source.joins:
            raise InputError(f"refGate cannot reuse the formula '{source.alias}'. Use boolGate.")
        is_cut = len(source.dims) == 1 and not isinstance(source.method, Boundary)
        if len(sources) == 2 and not is_cut:
            raise InputError(
                f"a quadrant is made of two cuts, and '{source.alias}' is not a cut on one "
                f"channel. Change the method of row {source.row}, or refer to another gate."
            )
        if len(sources) == 1 and len(source.dims) != len(draft.dims):
            raise InputError(f"dims must be those of '{source.alias}', the gate that it reuses.")

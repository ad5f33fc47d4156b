"""Read a FlowJo 10 workspace, and match its samples to the cohort's files."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import takewhile
from pathlib import Path
from typing import TypeVar
from urllib.parse import unquote
from xml.etree.ElementTree import Element

from cytotopics.cells.gating.flowjo.axes import Axes
from cytotopics.cells.gating.flowjo.drawn import DrawnGates
from cytotopics.cells.gating.flowjo.population_nodes import populations, read_gates
from cytotopics.cells.gating.flowjo.sample_elements import SAVE_AGAIN, sample_elements
from cytotopics.cells.gating.gate_paths import GatePath, short_names
from cytotopics.cells.gating.gate_tree import GateTree
from cytotopics.errors import InputError, Problems, listing
from cytotopics.fcs.event_file import EventFile

MAX_WORKSPACE_SAMPLES = 20_000

Key = TypeVar("Key")


@dataclass(frozen=True, eq=False)
class _Sample:
    """`location` is the file's path when FlowJo last saw it, and `original` its $FIL."""

    element: Element
    location: tuple[str, ...]
    original: str


@dataclass(frozen=True)
class WorkspaceGates:
    """The gates of each sample of the cohort, and a word on the workspace's other samples."""

    gates: dict[str, DrawnGates]
    warnings: tuple[str, ...]


@dataclass(frozen=True)
class Workspace:
    path: Path
    samples: tuple[_Sample, ...]

    def match(self, files: Mapping[str, EventFile], divides_first: bool = False) -> WorkspaceGates:
        """Find each file's gates, by its name on disk or else by a unique $FIL.

        A gate has one name in all samples. Samples outside the cohort are not read.
        `divides_first` reads gains as `Axes` does for an early model.
        """
        problems = Problems()
        pairs = self._pair(files)
        taken = set(pairs.values())
        spare = listing(each.location[-1] for each in self.samples if each not in taken)
        if lost := [files[sample].path.name for sample in files if sample not in pairs]:
            problems.add(
                f"{self.path} has no sample, or no single sample, for {listing(lost)}. Add the "
                f"files to it or exclude them. Its unmatched samples: {spare or 'none'}."
            )
        nodes, gates = {}, {}
        for sample, found in pairs.items():
            with problems.catch(f"{self.path}, sample '{found.location[-1]}'"):
                nodes[sample] = populations(found.element)
        names = short_names({path for paths in nodes.values() for path in paths})
        for sample, paths in nodes.items():
            with problems.catch(f"{self.path}, sample '{pairs[sample].location[-1]}'"):
                element, file = pairs[sample].element, files[sample]
                gates[sample] = _drawn(element, paths, names, file, divides_first)
        problems.raise_any()
        note = f"Samples of {self.path.name} that are not in the study were passed over: {spare}."
        return WorkspaceGates(gates, (note,) if spare else ())

    def _pair(self, files: Mapping[str, EventFile]) -> dict[str, _Sample]:
        """Where a name recurs, the folders above it decide. No two files get the same sample."""
        by_name: dict[str, list[_Sample]] = {}
        for each in self.samples:
            by_name.setdefault(each.location[-1].casefold(), []).append(each)
        claims: dict[_Sample, dict[str, int]] = {}
        for sample, file in files.items():
            named = by_name.get(file.path.name.casefold(), [])
            shared = {each: _shared_ending(each.location, file.path) for each in named}
            if (best := _only_best(shared)) is not None:
                claims.setdefault(best, {})[sample] = shared[best]
        pairs = {won: each for each, rivals in claims.items() if (won := _only_best(rivals))}
        in_files = Counter(_original(file) for file in files.values())
        in_workspace = Counter(each.original for each in self.samples)
        free = {each.original: each for each in self.samples if each not in claims}
        for sample, file in files.items():
            name = _original(file)
            if name and name in free and in_files[name] == in_workspace[name] == 1:
                pairs.setdefault(sample, free[name])
        return {sample: pairs[sample] for sample in files if sample in pairs}


def read_workspace(path: Path) -> Workspace:
    """Read a FlowJo 10 workspace (.wsp). `Workspace.match` gives the gates."""
    elements = sample_elements(Path(path))
    if not elements or any(element.find("DataSet") is None for element in elements):
        raise InputError(f"{path} lists no samples in the way of FlowJo 10. {SAVE_AGAIN}")
    if len(elements) > MAX_WORKSPACE_SAMPLES:
        raise InputError(f"{path} has over {MAX_WORKSPACE_SAMPLES:,} samples. Remove some.")
    return Workspace(Path(path), tuple(map(_sample, elements)))


def _sample(element: Element) -> _Sample:
    uri = unquote(_attribute(element, "DataSet", "uri")).replace("\\", "/")
    original = _attribute(element, "Keywords/Keyword", "value").strip()
    return _Sample(element, tuple(uri.removeprefix("file:").split("/")), original)


def _attribute(element: Element, child: str, name: str) -> str:
    found = element.find(child)
    return "" if found is None else found.get(name, "")


def _original(file: EventFile) -> str:
    return file.keywords.get("$FIL", "").strip()


def _shared_ending(location: tuple[str, ...], path: Path) -> int:
    backwards = zip(reversed(location), reversed(path.parts), strict=False)
    return len(list(takewhile(lambda pair: pair[0].casefold() == pair[1].casefold(), backwards)))


def _only_best(scores: Mapping[Key, int]) -> Key | None:
    top = max(scores.values(), default=0)
    best = [key for key, score in scores.items() if score == top]
    return best[0] if len(best) == 1 else None


def _drawn(
    sample: Element,
    nodes: Mapping[GatePath, Element],
    names: Mapping[GatePath, str],
    file: EventFile,
    divides_first: bool,
) -> DrawnGates:
    axes = Axes(sample, file, divides_first)
    gates = read_gates(nodes, names, axes)
    texts: dict[GatePath, str] = {(): _attribute(sample, "SampleNode", "count")}
    texts |= {path: node.get("count", "") for path, node in nodes.items()}
    counts = {
        path: int(text) for path, text in texts.items() if text.isdecimal() and len(text) < 15
    }
    warnings = []
    if counts.get((), file.n_events) != file.n_events:
        warnings.append(
            f"The workspace's gates were drawn on a file of {counts[()]:,} events, and "
            f"{file.path.name} has {file.n_events:,}. Check that it is the same sample."
        )
    return DrawnGates(
        tree=GateTree(gates=gates, warnings=tuple(warnings)),
        axes=axes.used,
        matrix=axes.matrix,
        spillover=axes.spillover,
        paths={names[path]: path for path in nodes},
        flowjo_shares={
            names[path]: counts[path] / counts[path[:-1]]
            for path in nodes
            if path in counts and counts.get(path[:-1])
        },
    )

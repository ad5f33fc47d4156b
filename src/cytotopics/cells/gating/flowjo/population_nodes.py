"""A workspace sample's populations, as gates on axes from 0 to 1."""

from collections.abc import Callable, Iterator, Mapping
from typing import Literal
from xml.etree.ElementTree import Element

import numpy as np

from cytotopics.cells.gating.flowjo.axes import Axes
from cytotopics.cells.gating.flowjo.drawn import AxisScale
from cytotopics.cells.gating.flowjo.sample_elements import SAVE_AGAIN, number
from cytotopics.cells.gating.gate_paths import MAX_GATE_DEPTH, GatePath
from cytotopics.cells.gating.gate_tree import Gate
from cytotopics.cells.gating.shapes import Boolean, Box, Polygon, Values
from cytotopics.errors import InputError, Problems, listing

MAX_SAMPLE_GATES = 2000
MAX_VERTICES = 2000
DISPLAY_STEPS = 256
ELLIPSE_STEPS = 16_384
ELLIPSE_VERTICES = 96

_OPERATIONS: dict[str, Literal["and", "or", "not"]] = {
    "AndNode": "and",
    "OrNode": "or",
    "NotNode": "not",
}
_REDRAW = "In a copy of the workspace, delete it or redraw it as a rectangle, polygon or ellipse."


def populations(sample: Element) -> dict[GatePath, Element]:
    """Every population of a sample, by path, parents first."""
    found: dict[GatePath, Element] = {}
    for path, node in _descend(sample.findall("SampleNode/Subpopulations/*"), ()):
        found[path] = node
        if len(found) > MAX_SAMPLE_GATES or len(path) > MAX_GATE_DEPTH:
            raise InputError(
                f"it has over {MAX_SAMPLE_GATES:,} gates, or over {MAX_GATE_DEPTH} levels of "
                "them. Remove some."
            )
    if not found:
        raise InputError("it has no gates in the workspace. Gate it there, or exclude it.")
    if len({"/".join(path) for path in found}) < len(found):
        raise InputError("two of its gates have the same path. Rename the one with a / in it.")
    return found


def _descend(nodes: list[Element], parent: GatePath) -> Iterator[tuple[GatePath, Element]]:
    seen = set()
    for node in nodes:
        if node.tag == "Population" or node.tag in _OPERATIONS:
            name = node.get("name", "")
            if not name or name in seen:
                raise InputError(f"the gate name '{name}' is empty or repeated. Rename it.")
            seen.add(name)
            yield (*parent, name), node
            yield from _descend(node.findall("Subpopulations/*"), (*parent, name))


def read_gates(
    nodes: Mapping[GatePath, Element], names: Mapping[GatePath, str], axes: Axes
) -> tuple[Gate, ...]:
    """The gates of `populations`, each after those it depends on."""
    problems, gates = Problems(), []
    by_path = {"/".join(path): names[path] for path in nodes}
    for path, node in nodes.items():
        name, parent = names[path], names.get(path[:-1])
        with problems.catch(f"gate '{name}'"):
            if node.tag in _OPERATIONS:
                gates.append(Gate(name=name, parent=parent, dims=(), shape=_boolean(node, by_path)))
            else:
                gates.append(_region(node, axes, name, parent))
    problems.raise_any()
    return _in_order(gates)


def _in_order(gates: list[Gate]) -> tuple[Gate, ...]:
    """FlowJo's order, except that a Boolean gate waits for the gates that it combines."""
    needs = {
        gate.name: {gate.parent, *(gate.shape.gates if isinstance(gate.shape, Boolean) else ())}
        - {None}
        for gate in gates
    }
    ordered: dict[str, Gate] = {}
    while len(ordered) < len(gates):
        before = len(ordered)
        for gate in gates:
            if needs[gate.name] <= ordered.keys():
                ordered.setdefault(gate.name, gate)
        if len(ordered) == before:
            stuck = listing(name for name in needs if name not in ordered)
            raise InputError(f"the gates {stuck} rest on a cycle of Boolean gates. Remake them.")
    return tuple(ordered.values())


def _boolean(node: Element, by_path: Mapping[str, str]) -> Boolean:
    paths = [each.get("name", "") for each in node.findall("Dependents/Dependent")]
    unknown = [path for path in paths if path.removeprefix("/") not in by_path]
    if unknown or not paths:
        raise InputError(
            f"it combines gates that the sample lacks ({listing(unknown) or 'none are named'}). "
            "Make it again in FlowJo."
        )
    gates = tuple(by_path[path.removeprefix("/")] for path in paths)
    return Boolean(operation=_OPERATIONS[node.tag], gates=gates)


def _region(node: Element, axes: Axes, name: str, parent: str | None) -> Gate:
    drawn = node.find("Gate/*")
    if drawn is None or drawn.tag not in _READERS:
        kind = "population without a drawn gate" if drawn is None else drawn.tag
        raise InputError(f"a {kind} is not supported. {_REDRAW}")
    if "1" in (drawn.get("magnetic"), *(gate.get("magnetic") for gate in node.findall("Gate"))):
        raise InputError("it is magnetic, so FlowJo moves it in each sample. Turn that off.")
    if {drawn.get("percentX", "0"), drawn.get("percentY", "0")} - {"0", "0.0"}:
        raise InputError(f"it is set by percentiles, which FlowJo works out anew. {_REDRAW}")
    dims = tuple(each.get("name", "") for each in drawn.findall("dimension/fcs-dimension"))
    allowed = (1, 2) if drawn.tag == "RectangleGate" else (2,)
    if len(dims) not in allowed or len(dims) != len(drawn.findall("dimension")):
        raise InputError(f"this {drawn.tag} does not lie on one or two parameters. {_REDRAW}")
    shape = _READERS[drawn.tag](drawn, [axes.scale(dim) for dim in dims])
    if endless := [dim for dim in dims if not axes.has_ends(dim)]:
        if drawn.tag == "EllipsoidGate":
            raise InputError(
                f"an ellipse is stored by its place on the axes, and {listing(endless)} has no "
                "range. In FlowJo, set that axis's range, or redraw the gate as a polygon."
            )
        if isinstance(shape, Polygon):  # FlowJo's grid is unknown, so take the finest
            shape = shape.model_copy(update={"steps": ELLIPSE_STEPS})
    inside = drawn.get("eventsInside") != "0"
    return Gate(name=name, parent=parent, dims=dims, shape=shape, inside=inside)


def _rectangle(drawn: Element, scales: list[AxisScale]) -> Box:
    """FlowJo piles events from beyond an axis at its end, so a side at that end is open."""
    low, high = [], []
    for side, scale in zip(drawn.findall("dimension"), scales, strict=True):
        ends = np.array([number(side, "min", -np.inf), number(side, "max", np.inf)])
        given = np.isfinite(ends)
        ends[given] = scale.position(ends[given])
        low.append(ends[0] if ends[0] > 0 else -np.inf)
        high.append(ends[1] if ends[1] < 1 else np.inf)
    return Box(low=tuple(low), high=tuple(high))


def _polygon(drawn: Element, scales: list[AxisScale]) -> Polygon:
    """Vertices are stored in the data's units, but joined by straight lines on the axes."""
    corners = _vertices(drawn, range(3, MAX_VERTICES + 1))
    steps = number(drawn, "gateResolution", DISPLAY_STEPS)
    if not 2 <= steps <= ELLIPSE_STEPS:
        raise InputError(f"its resolution is {steps:.10g}, not 2 to {ELLIPSE_STEPS:,}. {_REDRAW}")
    x, y = (scale.position(values) for scale, values in zip(scales, corners.T, strict=True))
    first, second = (0.5 * (scale.transform.kind in ("linear", "log")) for scale in scales)
    vertices = np.column_stack([x, y]).tolist()
    return Polygon(vertices=vertices, steps=int(steps), rounding=(first, second))


def _ellipse(drawn: Element, scales: list[AxisScale]) -> Polygon:
    """The foci and the ends of the two diameters are stored on a display of 256 by 256."""
    foci = _vertices(drawn.find("foci"), range(2, 3)) / DISPLAY_STEPS
    ends = _vertices(drawn.find("edge"), range(4, 5)) / DISPLAY_STEPS
    major = np.linalg.norm(ends[::2] - ends[1::2], axis=1).max() / 2
    x, y = (foci[1] - foci[0]) / 2
    if major <= np.hypot(x, y):
        raise InputError(f"the ellipse has no width. {_REDRAW}")
    minor = np.sqrt(major**2 - x**2 - y**2)
    angles = np.linspace(0, 2 * np.pi, ELLIPSE_VERTICES, endpoint=False)
    rim = (major * np.cos(angles) + 1j * minor * np.sin(angles)) * np.exp(1j * np.arctan2(y, x))
    vertices = foci.mean(axis=0) + np.column_stack([rim.real, rim.imag])
    return Polygon(vertices=vertices.tolist(), steps=ELLIPSE_STEPS, rounding=(0.5, 0.5))


def _vertices(holder: Element | None, expected: range) -> Values:
    points = [
        [number(coordinate, "value") for coordinate in vertex.findall("coordinate")]
        for vertex in ([] if holder is None else holder.findall("vertex"))
    ]
    if len(points) > MAX_VERTICES:
        raise InputError(
            f"it has {len(points):,} vertices; the limit is {MAX_VERTICES:,}. {_REDRAW}"
        )
    if len(points) not in expected or any(len(point) != 2 for point in points):
        raise InputError(f"its {len(points):,} vertices do not make a shape. {SAVE_AGAIN}")
    return np.array(points)


_READERS: dict[str, Callable[[Element, list[AxisScale]], Box | Polygon]] = {
    "RectangleGate": _rectangle,
    "PolygonGate": _polygon,
    "EllipsoidGate": _ellipse,
}

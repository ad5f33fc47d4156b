"""Workspaces written here in FlowJo 10's layout, applied to events whose answer is known."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from matplotlib.path import Path as Outline

from cytotopics.cells.event_files import open_events
from cytotopics.cells.gating.flowjo import sample_elements
from cytotopics.cells.gating.flowjo.drawn import DrawnGates
from cytotopics.cells.gating.flowjo.workspace import read_workspace
from cytotopics.cells.gating.shapes import Polygon
from cytotopics.errors import InputError
from cytotopics.fcs.writer import write_fcs

LINEAR = 'linear t:minRange="0" t:maxRange="256" gain="1"'
MATRIX = """<t:spilloverMatrix prefix="Comp-" suffix="" spectral="0">
<t:spillover d:parameter="A_1"><t:coefficient d:parameter="A_1" t:value="1"/>
<t:coefficient d:parameter="B" t:value="0.5"/></t:spillover>
<t:spillover d:parameter="B"><t:coefficient d:parameter="B" t:value="1"/>
<t:coefficient d:parameter="A_1" t:value="0"/></t:spillover></t:spilloverMatrix>"""


def dimension(name, low=None, high=None):
    ends = "".join(f' g:{k}="{v}"' for k, v in (("min", low), ("max", high)) if v is not None)
    return f'<g:dimension{ends}><d:fcs-dimension d:name="{name}"/></g:dimension>'


def vertices(*points):
    pair = '<g:vertex><g:coordinate d:value="{}"/><g:coordinate d:value="{}"/></g:vertex>'
    return "".join(pair.format(*point) for point in points)


def population(name, body, kind="RectangleGate", children="", settings='eventsInside="1"'):
    return (
        f'<Population name="{name}" count="1"><Gate><g:{kind} {settings}>{body}</g:{kind}></Gate>'
        f"<Subpopulations>{children}</Subpopulations></Population>"
    )


def boolean(name, kind, *paths):
    dependents = "".join(f'<Dependent name="{path}"/>' for path in paths)
    return f'<{kind} name="{name}"><Dependents>{dependents}</Dependents></{kind}>'


HIGH = population("high", dimension("B", 100))
PLANE = dimension("A_1") + dimension("B")
FOCI = vertices((62.7724519002, 157.4044547167), (94.2275480998, 93.5955452833))
EDGE = vertices((96, 90), (61, 161), (67, 113), (90, 139))
ELLIPSE = population("e", f"{PLANE}<g:foci>{FOCI}</g:foci><g:edge>{EDGE}</g:edge>", "EllipsoidGate")


def sample(gates=HIGH, uri="file:/C:/my%20data/tube.fcs", original="", scales=(), matrix=""):
    scales = dict.fromkeys(["A_1", "B", "Comp-A_1", "Comp-B"], LINEAR) | dict(scales)
    axes = "".join(
        f'<t:{scale}><d:parameter d:name="{name}"/></t:{scale.split()[0]}>'
        for name, scale in scales.items()
    )
    return (
        f'<Sample><DataSet uri="{uri}"/>{matrix}<Transformations>{axes}</Transformations>'
        f'<Keywords><Keyword name="$TOT" value="4"/><Keyword name="$FIL" value="{original}"/>'
        f'</Keywords><SampleNode count="4"><Subpopulations>{gates}</Subpopulations></SampleNode>'
        "</Sample>"
    )


@pytest.fixture
def workspace(tmp_path):
    def read(*samples):
        (tmp_path / "gates.wsp").write_text(
            '<Workspace xmlns:g="urn:gating" xmlns:t="urn:transforms" xmlns:d="urn:types">'
            f"<SampleList>{''.join(samples)}</SampleList></Workspace>"
        )
        return read_workspace(tmp_path / "gates.wsp")

    return read


@pytest.fixture
def tube(tmp_path):
    def write(points=((0, 0),) * 4, name="tube.fcs", channels=("A/1", "B"), keywords=None):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        write_fcs(tmp_path / name, np.array(points, np.float32), channels, keywords=keywords)
        return open_events(tmp_path / name)

    return write


@pytest.fixture
def members(workspace, tube, amplified):
    """For each gate, the rows of `points` that are in it."""

    def apply(
        points, gates, channels=("A/1", "B"), keywords=None, gains=None, early=False, **settings
    ):
        file = tube(points, channels=channels, keywords=keywords)
        file = amplified(file.path, gains) if gains else file
        drawn = workspace(sample(gates, **settings)).match({"s": file}, early).gates["s"]
        drawn = DrawnGates.model_validate_json(drawn.model_dump_json()).on({}, drawn.spillover)
        masks = drawn.tree.apply(drawn.scaler(file.channels)(next(file.chunks())))
        return {gate: np.flatnonzero(mask).tolist() for gate, mask in masks.items()}

    return apply


def test_quadrants_part_the_events_with_the_line_going_up(members):
    sides = {"-": (None, 100), "+": (100, None)}
    gates = "".join(
        population(a + b, dimension("A_1", *sides[a]) + dimension("B", *sides[b]))
        for a in sides
        for b in sides
    )
    points = [(-50, 99), (99, 100), (100, 0), (100, 100), (999, 999)]
    assert members(points, gates) == {"--": [0], "-+": [1], "+-": [2], "++": [3, 4]}


def test_events_off_an_axis_count_as_at_its_end(members):
    corner = vertices((-5, -5), (50, -5), (-5, 50))
    gates = population("box", dimension("B", 0, 256)) + population(
        "p", PLANE + corner, "PolygonGate"
    )
    assert members([(-900, -900), (10, 900)], gates) == {"box": [0, 1], "p": [0]}


def test_an_ellipse_is_read_from_display_coordinates(members):
    """A geometry that FlowJo 10.6 saved: semi-axes of 39.6 and 17.4 about (78.5, 125.5)."""
    along, across = np.array([17.5, -35.5]), np.array([35.5, 17.5]) * 17.36 / 39.58
    shown = np.array([(78.5, 125.5) + r * way for r in (0.98, 1.02) for way in (along, -across)])
    points = np.column_stack([shown[:, 0] * 1024, 10 ** (1 + shown[:, 1] / 64)])
    scales = {"A_1": 'linear minRange="0" maxRange="262144"', "B": 'log offset="10" decades="4"'}
    assert members(points, ELLIPSE, scales=scales) == {"e": [0, 1]}


@pytest.mark.parametrize(
    "scale",
    [
        'log offset="1" decades="5"',
        'biex length="256" maxRange="262144" neg="0" width="-10" pos="4.5"',
        'logicle T="262144" W="0.5" M="4.5" A="0.5"',
        'fasinh T="262144" M="4.5" A="0.5" W="-262144"',
    ],
)
def test_polygon_edges_are_straight_on_the_axis_not_in_the_data(members, scale):
    """Halfway from 1,000 to 100,000 is about 10,000 on each of these scales."""
    gate = population("p", PLANE + vertices((0, 1e3), (200, 1e5), (200, 1e3)), "PolygonGate")
    assert members([(100, 8e3), (100, 13e3)], gate, scales={"B": scale}) == {"p": [0]}


@given(st.lists(st.tuples(st.integers(-4, 20), st.integers(-4, 20)), min_size=3, max_size=8))
def test_polygons_agree_with_matplotlib_off_their_outline(corners):
    polygon = Polygon(vertices=(np.array(corners) / 16).tolist(), steps=16, rounding=(0.5, 0.5))
    points = np.indices((16, 16)).reshape(2, -1).T
    ours = polygon.contains(list(points.T / 16))
    start, step = np.array(corners) - points[:, None], np.roll(corners, -1, axis=0) - corners
    end = start + step
    on_line = start[..., 0] * step[:, 1] == start[..., 1] * step[:, 0]
    on_outline = (on_line & ((start * end).sum(axis=2) <= 0)).any(axis=1)
    theirs = Outline([*corners, corners[0]]).contains_points(points)
    assert (ours == (theirs | on_outline)).all()


def test_boolean_and_inverted_gates_stay_within_their_parent(members):
    children = (
        boolean("either", "OrNode", "all/a", "all/not b")
        + boolean("both", "AndNode", "all/a", "all/b")
        + boolean("not b", "NotNode", "all/b")
        + population("a", dimension("A_1", 100))
        + population("b", dimension("B", 100))
        + population("outside", dimension("B", 100), settings='eventsInside="0"')
    )
    points = [(20, 20), (20, 200), (200, 20), (200, 200), (5, 5)]
    found = members(points, population("all", dimension("A_1", 10), children=children))
    assert found["either"] == [0, 2, 3] and found["both"] == [3]
    assert found["not b"] == found["outside"] == [0, 2]


def test_gates_use_compensated_and_raw_parameters_side_by_side(members):
    gates = population("raw", dimension("B", 100)) + population("net", dimension("Comp-B", 100))
    assert members([(200, 150), (0, 150)], gates, matrix=MATRIX) == {"raw": [0, 1], "net": [1]}


def test_an_exported_file_is_not_compensated_again(members):
    gates, channels = population("net", dimension("Comp-B", 100)), ("Comp-A_1", "Comp-B")
    assert members([(200, 150), (0, 50)], gates, channels, matrix=MATRIX) == {"net": [0]}


@pytest.mark.parametrize(
    ("gain", "step", "early", "ticks"),
    [
        ('gain="0.0125"', "0.01", False, (800, 15_200)),
        ('gain="0.0125"', "", False, (800, 15_200)),
        ('gain="1"', "0.01", False, (1000, 19_000)),
        ('gain="1.0"', "0.01", False, (1000, 19_000)),
        ("", "0.01", False, (1000, 19_000)),
        ('gain="1"', "", False, (10, 190)),
        ('gain="1"', "0.01", True, (10, 190)),
    ],
)
def test_time_is_in_seconds_by_its_gain_or_else_the_time_step(members, gain, step, early, ticks):
    scales = {"Time": f'linear minRange="0" maxRange="300" {gain}'}
    points = [(0, tick + 0.5) for tick in range(20_000)]
    gate, keywords = population("t", dimension("Time", 10, 190)), {"$TIMESTEP": step}
    found = members(points, gate, ("B", "Time"), keywords, {"Time": 0.01}, early, scales=scales)
    assert found == {"t": list(range(*ticks))}


@pytest.mark.parametrize("gain", [1, 4])
def test_other_gates_and_the_matrix_are_on_stored_values(members, gain):
    """Compensated, the first event is at 0 in B. Dividing by $PnG first puts it at -6,000."""
    wide = f'linear minRange="-9000" maxRange="9000" gain="{gain}"'
    settings = {"matrix": MATRIX.replace("0.5", "0.2"), "scales": {"B": wide, "Comp-B": wide}}
    gates = population("raw", dimension("B", 1999, 2001))
    gates += population("net", dimension("Comp-B", -1, 1))
    points = [(10_000, 2000), (10_000, 8000)]
    assert members(points, gates, gains={"B": 4}, **settings) == {"raw": [0], "net": [0]}
    assert members(points, gates, gains={"B": 4}, early=True, **settings)["net"] == [1]


@pytest.mark.parametrize("scale", ["linear", 'linear gain="1"', 'linear minRange="0" maxRange="0"'])
def test_without_a_range_gates_lie_at_their_coordinates(members, scale):
    corners = vertices((-500, 0), (-500, 4e6), (1500, 4e6))
    gates = population("p", PLANE + corners, "PolygonGate")
    gates += population("box", dimension("A_1", 0, 1500)) + population("up", dimension("B", 3e6))
    points = [(-499, 1e4), (-501, 1e6), (0, 1.01e6), (0, 0.99e6), (1e5, 3e6), (1400, 9e9)]
    found = members(points, gates, scales={"A_1": scale, "B": scale})
    assert found == {"p": [0, 2], "box": [2, 3, 5], "up": [4, 5]}


def test_an_axis_with_only_its_top_starts_at_zero(members):
    gate, scales = population("box", dimension("B", 0, 50)), {"B": 'linear maxRange="256"'}
    assert members([(0, -9), (0, 51)], gate, scales=scales) == {"box": [0]}


def test_files_are_matched_by_name_then_folder_then_unique_fil(workspace, tube):
    def numbered(number, uri, original=""):
        return sample(population(f"gate {number}", dimension("B", 1)), uri, original)

    book = workspace(
        numbered(0, "file:/C:/day1/a%20b.fcs", "same"),
        numbered(1, "file:/C:/day2/a%20b.fcs", "same"),
        numbered(2, "file:/C:/old.fcs", "unique"),
        sample("<Population/>", "file:/C:/control.fcs"),
    )
    files = {
        "second": tube(name="day2/A B.fcs"),
        "first": tube(name="day1/a b.fcs"),
        "renamed": tube(name="new.fcs", keywords={"$FIL": "unique"}),
    }
    matched = book.match(files)
    assert [each.population(None) for each in matched.gates.values()] == [
        f"gate {number}" for number in (1, 0, 2)
    ]
    assert "passed over: 'control.fcs'" in matched.warnings[0]
    for lost in (tube(name="day3/a b.fcs"), tube(name="x.fcs", keywords={"$FIL": "same"})):
        with pytest.raises(
            InputError, match=f"no single sample, for '{lost.path.name}'.*'old.fcs'"
        ):
            book.match({"s": lost})


def test_two_files_never_get_the_same_sample(workspace, tube):
    files = {"a": tube(name="one/tube.fcs"), "b": tube(name="two/tube.fcs")}
    with pytest.raises(InputError, match=r"no single sample, for 'tube.fcs', 'tube.fcs'"):
        workspace(sample()).match(files)


def test_a_gate_has_one_name_in_samples_whose_trees_differ(workspace, tube):
    def nested(name):
        return population(name, dimension("B", 1), children=HIGH)

    book = workspace(sample(nested("T"), "a.fcs"), sample(nested("T") + nested("B"), "b.fcs"))
    gates = book.match({name: tube(name=f"{name}.fcs") for name in "ab"}).gates
    assert gates["a"].population("high") == gates["b"].population("T/high") == "T/high"


def test_signs_of_another_file_are_reported(workspace, tube):
    drawn = workspace(sample()).match({"s": tube([(0, 0)] * 5)}).gates["s"]
    assert "a file of 4 events, and tube.fcs has 5" in drawn.tree.warnings[0]
    assert drawn.disagreements({"high": 270}, 1000) == []
    assert "high: 90% here, 25% in FlowJo" in drawn.disagreements({"high": 900}, 1000)[0]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"gates": population("q", PLANE, "CurlyQuad")}, "gate 'q': a CurlyQuad is not supported"),
        ({"gates": population("m", PLANE, settings='magnetic="1"')}, "is magnetic"),
        ({"gates": population("p", PLANE, "PolygonGate")}, "0 vertices do not make a shape"),
        ({"gates": population("g", dimension("Comp-B", 1))}, "'Comp-B', which is neither"),
        ({"gates": population("g", dimension("B", "NaN"))}, "no usable min"),
        ({"gates": boolean("n", "NotNode", "gone")}, "the sample lacks .'gone'"),
        ({"gates": boolean("n", "NotNode", "n")}, "'n' rest on a cycle"),
        ({"gates": HIGH + HIGH}, "'high' is empty or repeated"),
        ({"gates": ""}, "has no gates"),
        ({"scales": {"B": 'hyperlog T="1"'}}, "'B' is hyperlog, which is not supported"),
        ({"scales": {"B": 'linear minRange="5" maxRange="5"'}}, "impossible settings"),
        ({"gates": ELLIPSE, "scales": {"B": "linear"}}, "'B' has no range"),
        ({"gates": population("p", PLANE + vertices((0, 0)) * 2001, "PolygonGate")}, "is 2,000"),
        ({"matrix": f"<spilloverMatrix>{'<spillover/>' * 501}</spilloverMatrix>"}, "1 to 500"),
        ({"scales": {"B": 'log offset="1e-300" decades="4"'}}, "impossible settings"),
        ({"matrix": MATRIX.replace('spectral="0"', 'spectral="1"')}, "spectral unmixing"),
        ({"matrix": MATRIX.replace('"0.5"', '"1"').replace('e="0"', 'e="1"')}, "singular"),
    ],
)
def test_what_cannot_be_applied_is_refused_by_name(workspace, tube, settings, message):
    with pytest.raises(InputError, match=f"gates.wsp, sample 'tube.fcs': .*{message}"):
        workspace(sample(**settings)).match({"s": tube()})


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('<!DOCTYPE w [<!ENTITY a "b">]><Workspace>&a;</Workspace>', "declares XML entities"),
        ("<Workspace>" + "<a>" * 50_000 + "</a>" * 50_000 + "</Workspace>", "lists no samples"),
        ("<Workspace><SampleList>", "not well-formed XML"),
        ('<?xml version="1.0" encoding="nonsense"?><Workspace/>', "not well-formed XML"),
        ("", "not well-formed XML"),
        ("<Gating-ML/>", "not a FlowJo workspace: it opens with <Gating-ML>"),
        ("<Workspace><SampleList><Sample/></SampleList></Workspace>", "in the way of FlowJo 10"),
    ],
    ids=lambda text: text[:30],
)
def test_other_files_are_refused(tmp_path, content, message):
    (tmp_path / "x.wsp").write_text(content)
    with pytest.raises(InputError, match=f"x.wsp.*{message}"):
        read_workspace(tmp_path / "x.wsp")


def test_a_workspace_past_the_limit_is_refused_unread(tmp_path):
    with (tmp_path / "x.wsp").open("wb") as file:
        file.truncate(sample_elements.MAX_WORKSPACE_BYTES + 1)
    with pytest.raises(InputError, match="larger than 400 MB"):
        read_workspace(tmp_path / "x.wsp")

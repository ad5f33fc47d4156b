import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from cytotopics.cells.gating.opencyto.arguments import parse_arguments
from cytotopics.cells.gating.opencyto.template import Template
from cytotopics.cells.gating.opencyto.template_table import read_template
from cytotopics.cells.panel.channels import find_channel
from cytotopics.errors import InputError


def test_the_published_template_is_one_chain(data):
    template = read_template(data / "melanoma" / "gating_template.csv")
    assert [(rule.name, rule.signs) for rule in template.rules] == [
        ("nonDebris", "+"),
        ("singlets", "+"),
        ("cd14-cd19-", "-"),
        ("live", "-"),
        ("cd3", "+"),
    ]
    assert template.population(None) == "cd3"
    assert template.rules[-1].pooled and template.group_columns == ()


def test_the_stock_template_expands_and_names_repeated_aliases_by_path(data):
    template = read_template(data / "fcs" / "gating" / "template_opencyto_tcell.csv")
    rules = {rule.name: rule for rule in template.rules}
    assert rules["activated cd8"].parent == "cd4-cd8+"
    assert rules["activated cd8"].method.gates == ("cd4-cd8+/CD38+", "cd4-cd8+/HLA+")
    assert rules["cd4+cd8-/CCR7+CD45RA-"].method.gates == ("CD45_neg", "CCR7_gate")
    assert rules["lymph"].method.target == (1e5, 5e4)
    assert Template.model_validate_json(template.model_dump_json()) == template
    assert template.population("/nonDebris/singlets/LYMPH") == "lymph"
    with pytest.raises(InputError, match=r"gates branch.*set population"):
        template.population(None)
    with pytest.raises(InputError, match=r"ambiguous. Use one of 'cd4\+cd8-/CD38\+'"):
        template.population("CD38+")
    with pytest.raises(InputError, match=r"not a gate. Did you mean 'lymph'"):
        template.population("lymphs")


def test_arguments_are_read_as_r_writes_them():
    text = "a = c(-Inf, 1e5),b=2L, c = T, d = “left”, e=NULL, f.g = -.5, h='x, y'"
    expected = {"a": (-math.inf, 1e5), "b": 2, "c": True, "d": "left", "f.g": -0.5, "h": "x, y"}
    assert parse_arguments(text) == expected


@pytest.mark.parametrize(
    "text", ["min=system('ls')", "min=2*3", "0.99", "probs=0,99", "min=c(1,)", "min=x", "min=c(1"]
)
def test_code_and_unnamed_arguments_are_refused(text):
    with pytest.raises(InputError, match="R code is not run"):
        parse_arguments(text)


@given(st.lists(st.floats(allow_nan=False, allow_infinity=False), min_size=1, max_size=4))
def test_any_vector_survives(numbers):
    assert parse_arguments(f"min = c({', '.join(map(repr, numbers))})") == {"min": tuple(numbers)}


def test_every_fault_is_listed_once_by_row(template):
    with pytest.raises(InputError) as caught:
        template(
            "a|+|root|CD3|magicGate",
            "child of a|+|a|CD4|mindensity",
            "b|+|root|CD3|mindensity|gate_rnge=c(1,2)",
            "c|+|nowhere|CD3|mindensity",
            "d|+|e|CD3|mindensity",
            "e|+|d|CD4|mindensity",
            "child of d|+|d|CD8|mindensity",
        )
    assert [problem.split(", ", 1)[1].split(".")[0] for problem in caught.value.problems] == [
        "row 2: the gating method 'magicGate' is not supported",
        "row 4: mindensity has no argument 'gate_rnge' here",
        "row 5: there is no gate 'nowhere'",
        "row 6: a cycle runs through 'd', 'e'",
    ]
    assert "Did you mean 'gate_range'?" in str(caught.value)


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("b|+|b|y|mindensity", "a cycle runs through 'b'"),
        ("a|+|root|y|mindensity", "row 2 also makes a gate 'a'"),
        ("b|#NAME?|a|y|mindensity", "pop is '#NAME"),
        ("b|++|a|y|mindensity", "needs two channels"),
        ("b|+|a|x,y|mindensity", "cuts one channel"),
        ("b|+|a|x|singletGate", "needs two channels"),
        ("*|+|a|x,y|singletGate", "Give an alias"),
        ("root|+|a|y|mindensity", "would be read as a path"),
        ("b|+|a|y|quantileGate|probs=99", "'probs'.*less than or equal to 1"),
        ("b|+|a|y|mindensity|gate_range=5", "needs two numbers"),
        ("b|+|a|y|mindensity|min=1,min=2", "given twice"),
        ("b|+|a|x,y|boundary|min=0", "need 2 value"),
        ("b|+|a|x|boundary|min=5,max=1", "min must be below max"),
        ("b|+|a|x,y|flowClust|quantile=1e-300", "'quantile'.*greater than or equal to 0.001"),
        ("b|+|a|x|flowClust|K=2,neg=2", "K must exceed neg"),
        ("b|+|a|y|mindensity||maybe", "Use TRUE or FALSE"),
        ("b|+|a|y|mindensity||||norm", "'norm' is not supported"),
        ("b|*|a||gate_quad_tmix|" + "K" * 40_000, "method 'gate_quad_tmix' is not supported"),
        ("b|+|a||mindensity", "mindensity needs one channel in dims"),
        ("b|neg|a|y|mindensity", "pop is 'neg'"),
        ("b|+|a||boolGate|a&", "boolGate needs gates joined by"),
        ("b|+|a||boolGate|!(a&a)", "with no brackets"),
        ("b|+|a||boolGate|a&z", "there is no gate 'z'"),
        ("b|+|a|x,y|polygon|x=c(1,2,3),y=c(1,2)", "a number each for 3 to 2,000 corners"),
        ("b|+|a|x,y|gate_draw|gate=list(new('quadGate'))", "this row has 'quadGate'"),
        ("b|+|a|y|mindensity||||||fmo.fcs", "mindensity takes no controls"),
        ("b|+|a|y|tailgate|||patient|||fmo.fcs", "control files belong to no group"),
        ("b|++|a|x,y|refGate|a", "one gate in gating_args for each sign"),
        ("b|+|a|x|refGate|z", "there is no gate 'z'"),
        ("b" * 501 + "|+|a|x|mindensity", "alias runs past 500"),
    ],
)
def test_a_bad_row_is_refused_with_its_cure(template, row, message):
    with pytest.raises(InputError, match=f"template.csv, row 3: .*{message}"):
        template("a|+|root|x|mindensity", row)


def test_a_faulty_row_stops_only_the_populations_that_need_it(template):
    rows = [
        "a|+|root|x|mindensity",
        "b|+|a|y|mindensity",
        "twice|+|a|y|mindensity",
        "twice|-|a|y|mindensity",
        "below twice|+|twice|z|mindensity",
        "odd|+|a|x,y|gate_quad_tmix",
        "child|+|odd|z|mindensity",
        "both|+|a||boolGate|b&child",
        "hi|+|a|z|mindensity",
        "hi|+|b|z|magic",
    ]
    read = template(*rows, population="B")
    assert [rule.name for rule in read.rules] == ["a", "b", "twice", "below twice", "hi"]
    (text,) = (each.facts["text"] for each in read.warnings)
    assert "'twice', 'odd', 'child', 'both', 'hi'. In " in text
    assert "row 7: the gating method 'gate_quad_tmix' is not supported" in text
    assert template(*rows, population="a/hi").rules == read.rules
    for population in (None, "odd", "child", "both", "hi", "below twice", "T cells"):
        with pytest.raises(InputError, match="'gate_quad_tmix' is not supported"):
            template(*rows, population=population)


def test_a_gate_on_a_channel_that_the_files_lack_is_left_out_likewise(template):
    unbound = template("a|+|root|x|mindensity", "b|+|a|CD8|mindensity", "c|+|a||boolGate|!b")

    def find(name):
        return find_channel(name, ["x"], [""])

    bound = unbound.bind(find, "a")
    assert [rule.name for rule in bound.rules] == ["a"]
    assert "'b', 'c'. In gate 'b': " in bound.warnings[0].facts["text"]
    with pytest.raises(InputError, match=r"gate 'b'.*CD8"):
        unbound.bind(find, "c")


def test_the_spellings_of_older_templates(template):
    read = template(
        "cells|cells|root|x|boundary",
        "alive|alive-|cells|y|cytokine|tol=5e-2, strict=FALSE|||standardize_flowset",
        "low|-|alive|z|mindensity|neg=1, pos=1|||warpSet|stains = c('x', 'y')",
        "low!alive|low&!alive|cells||boolGate|low&!alive",
    )
    assert [rule.signs for rule in read.rules] == ["+", "-", "-", "+"]
    assert (read.rules[1].method.kind, read.rules[1].method.standardize) == ("tail", True)
    assert "row 4: warpSet is not applied" in read.warnings[0].facts["text"]
    assert Template.model_validate_json(read.model_dump_json()).rules == read.rules


def test_rows_may_come_in_any_order_and_name_several_parents(template):
    rules = template(
        "hi|+|x+,x-|y|mindensity", "*|+/-|cells|x|mindensity", "cells|+|root|z|boundary"
    ).rules
    assert [rule.name for rule in rules] == ["cells", "x+", "x-", "x+/hi", "x-/hi"]


def test_quadrant_rows_share_their_cuts(template):
    one = template("a|+-|root|x,y|mindensity")
    assert [rule.wanted for rule in one.rules[:2]] == ["+", "-"]
    assert one.population(None) == "a"
    two = template("a|+-|root|x,y|mindensity", "b|++|root|x,y|mindensity")
    assert [(rule.name, rule.wanted) for rule in two.rules[:2]] == [("x+", "+"), ("y+", "+-")]


@pytest.mark.parametrize(
    ("pooling", "expected"),
    [
        ("TRUE|patient:visit", (True, ("patient", "visit"))),
        ("TRUE|4E+00", (True, ())),
        ("TRUE|４", (True, ())),
        ("TRUE|NA", (True, ())),
        ("NA|patient", (False, ())),
        ("NA|patient|standardize_flowset", (False, ())),
    ],
)
def test_pooling(template, pooling, expected):
    rule = template(f"a|+|root|x|mindensity||{pooling}").rules[0]
    assert (rule.pooled, rule.group_by) == expected


def test_headers_as_people_type_them(tmp_path):
    path = tmp_path / "t.csv"
    path.write_text("Alias;Pop;Parent;Dims;Gating Method;Gating Args\na;+;root;x;boundary;min=3\n")
    assert read_template(path).rules[0].method.min == (3,)
    path.write_text("alias,pop,parent,dims,gating_method,gating_arg\na,+,root,x,boundary,min=3\n")
    with pytest.raises(InputError, match=r"column 'gating_arg'. Call it 'gating_args'"):
        read_template(path)


def test_binding_lists_every_unknown_channel(template):
    unbound = template("a|+|root|cd3|mindensity", "b|++|a|CD4,CD8|mindensity")
    bound = unbound.bind(
        lambda name: find_channel(name, ["FL1", "FL2", "FL3"], ["CD3", "CD4", "CD8"])
    )
    assert bound.channels == ("FL1", "FL2", "FL3")
    with pytest.raises(InputError, match=r"(?s)2 problems.*'CD4'.*'CD8'"):
        unbound.bind(lambda name: find_channel(name, ["FL1"], ["CD3"]))


def test_a_reference_must_lie_on_the_same_channels(template):
    unbound = template("a|+|root|x|mindensity", "b|-|root|y|refGate|a")
    with pytest.raises(InputError, match="lies on y, but the gates it refers to lie on x"):
        unbound.bind(lambda name: find_channel(name, ["x", "y"], ["", ""]))


def test_limits(template):
    with pytest.raises(InputError, match="over 500 gates"):
        template(*(f"*|+/-+/-|root|x{n},y{n}|mindensity" for n in range(100)))
    with pytest.raises(InputError, match="nested over 50 deep"):
        template("g0|+|root|x|boundary", *(f"g{n + 1}|+|g{n}|x|boundary" for n in range(60)))

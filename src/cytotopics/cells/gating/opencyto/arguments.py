"""A template row's method and its R-style arguments. They are parsed, never evaluated."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from pydantic import ValidationError

from cytotopics.cells.gating.opencyto import gate_methods
from cytotopics.cells.gating.opencyto.drawn_in_r import drawn_arguments
from cytotopics.errors import InputError, suggestion

REFERENCE, FORMULA, COMBINATIONS = "refGate", "boolGate", "polyFunctions"
DRAWN_IN_R = ("cyto_gate_draw", "gate_draw")
_METHODS: dict[str, tuple[type[gate_methods.Fitted], ...]] = {
    "mindensity": (gate_methods.MinDensity,),
    "gate_mindensity": (gate_methods.MinDensity,),
    "mindensity2": (gate_methods.MinDensity,),
    "gate_mindensity2": (gate_methods.MinDensity,),
    "singletGate": (gate_methods.Singlet,),
    "gate_singlet": (gate_methods.Singlet,),
    "boundary": (gate_methods.Boundary,),
    "polygon": (gate_methods.Drawn,),
    "quantileGate": (gate_methods.Quantile,),
    "gate_quantile": (gate_methods.Quantile,),
    "tailgate": (gate_methods.Tail,),
    "gate_tail": (gate_methods.Tail,),
    "cytokine": (gate_methods.Tail,),
    "flowClust": (gate_methods.MixtureCut, gate_methods.MixtureEllipse),
    "gate_flowclust": (gate_methods.MixtureCut, gate_methods.MixtureEllipse),
    "flowClust.1d": (gate_methods.MixtureCut,),
    "gate_flowclust_1d": (gate_methods.MixtureCut,),
    "flowClust.2d": (gate_methods.MixtureEllipse,),
    "gate_flowclust_2d": (gate_methods.MixtureEllipse,),
}
_NAMES = (REFERENCE, FORMULA, COMBINATIONS, *DRAWN_IN_R, *_METHODS)
# openCyto lets `positive` reach these alone, though gate_tail is tailgate by another name.
_WITH_SIDES = ("mindensity", "gate_mindensity", "tailgate", "cytokine")
_STANDARDIZE, _PRIOR, _WARP = "standardize_flowset", "prior_flowClust", "warpSet"
_NO_ARGUMENTS = ("kind", "standardize", "shoulders", "rescaling", "as_first")
# In openCyto these only draw, label or save time, or go to a method that has no use for them.
_WITHOUT_EFFECT = {"plot", "filterId", "subSample", "subsample_pct", "openCyto.minEvents"}
_UNUSED = {
    "mindensity": ("neg", "pos"),
    "mindensity2": ("peaks", "num_peaks"),
    **dict.fromkeys(("tailgate", "tail", "cytokine"), ("strict",)),
}

_ARGUMENT = re.compile(
    r""" ?([A-Za-z.][\w.]*) ?= ?(c ?\([^()]*\)|"[^"]*"|'[^']*'|[^,()]+) ?(?:,|$)"""
)
_NUMBER = re.compile(r"[+-]? ?(?:Inf|(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][+-]?[0-9]+)?L?)")
_WORDS = {"TRUE": True, "T": True, "FALSE": False, "F": False, "NULL": None}
_TYPOGRAPHY = str.maketrans("“”‘’−", "\"\"''-")


def parse_arguments(text: str) -> dict[str, Any]:
    """Read `name = value, ...`: numbers, `c()` of numbers, TRUE, FALSE, NULL and quoted text."""
    text = " ".join(text.translate(_TYPOGRAPHY).split())
    arguments: dict[str, Any] = {}
    position = 0
    while position < len(text):
        match = _ARGUMENT.match(text, position)
        if not match:
            raise _unreadable(text[position:])
        if match[1] in arguments:
            raise InputError(f"the argument '{match[1]}' is given twice. Keep one.")
        arguments[match[1]], position = _value(match[2].strip()), match.end()
    return {name: value for name, value in arguments.items() if value is not None}


def _value(text: str) -> Any:
    if text.upper() in _WORDS:
        return _WORDS[text.upper()]
    if len(text) > 1 and text[0] in "\"'" and text[0] == text[-1]:
        return text[1:-1]
    if text.endswith(")"):
        return tuple(_number(part.strip()) for part in text[text.find("(") + 1 : -1].split(","))
    return _number(text)


def _number(text: str) -> float:
    if not _NUMBER.fullmatch(text):
        raise _unreadable(text)
    return float(text.replace(" ", "").removesuffix("L"))


def _unreadable(text: str) -> InputError:
    return InputError(
        f"cannot read '{text.strip():.60}' in the arguments. R code is not run: write "
        'name = value, with values such as 0.99, c(1600, 2500), TRUE or "left".'
    )


def method_name(name: str) -> str:
    """The method's usual spelling."""
    return _known(name, _NAMES, "gating method")


def _known(name: str, names: Sequence[str], what: str) -> str:
    found = next((known for known in names if known.casefold() == name.casefold()), None)
    if found is None:
        raise InputError(f"the {what} '{name}' is not supported. {suggestion(name, names)}")
    return found


def build_method(
    cells: Mapping[str, str], dims: tuple[str, ...], notes: list[str]
) -> tuple[gate_methods.Fitted, bool]:
    """A row's method for a gate on `dims`, and whether `+` keeps the upper side of its cut.

    `notes` is told of what the row asks for in vain.
    """
    name = method_name(cells["gating_method"])
    if name in DRAWN_IN_R:
        drawn = drawn_arguments(cells["gating_args"], dims)
        return _validated(
            gate_methods.Drawn if "x" in drawn else gate_methods.Boundary, drawn
        ), True
    model, before = _model(name, len(dims)), cells["preprocessing_method"]
    before = before and _known(before, (_PRIOR, _STANDARDIZE, _WARP), "preprocessing method")
    given = _given(name, model, cells["gating_args"])
    positive = given.pop("positive", True)
    if not isinstance(positive, bool):
        raise InputError("the argument 'positive' must be TRUE or FALSE.")
    if not positive and name not in _WITH_SIDES:
        notes.append(f"{name} ignores positive = FALSE, as in openCyto. The sign in pop decides.")
    if before == _WARP:
        notes.append(f"{_WARP} is not applied. Each sample is gated on its values as they are.")
    if model is gate_methods.Tail:
        given["standardize"] = before == _STANDARDIZE
    if model is gate_methods.MinDensity:
        given["shoulders"] = name.endswith("2")
    if before == _PRIOR and "K" in model.model_fields:
        given = _components_of_prior(cells["preprocessing_args"]) | given
    method = _validated(model, given)
    if any(limit is not None and len(limit) != len(dims) for limit in (method.min, method.max)):
        raise InputError(
            f"min and max need {len(dims)} value(s) each, one for each of the gate's dims."
        )
    return method, positive or name not in _WITH_SIDES


def _given(name: str, model: type[gate_methods.Fitted], text: str) -> dict[str, Any]:
    idle = {*_WITHOUT_EFFECT, *_UNUSED.get(name.removeprefix("gate_"), ())}
    given = {key: value for key, value in parse_arguments(text).items() if key not in idle}
    known = [field for field in model.model_fields if field not in _NO_ARGUMENTS]
    if model.dimensions == (1,):  # it makes a cut
        known.append("positive")
    if "neg" in known and "neg_cluster" in given:
        given.setdefault("neg", given.pop("neg_cluster"))
    if unknown := [key for key in given if key not in known]:
        raise InputError(
            *(f"{name} has no argument '{key}' here. {suggestion(key, known)}" for key in unknown)
        )
    return given


def _components_of_prior(text: str) -> dict[str, Any]:
    """Its other arguments tune a prior, for which the cohort's mixture stands here."""
    counts = {name: float(n) for name, n in re.findall(r"\b(K|neg|pos)\s*=\s*([0-9]+)", text)}
    if {"neg", "pos"} <= counts.keys():
        return {"K": counts["neg"] + counts["pos"]}
    return {"K": counts["K"]} if "K" in counts else {}


def _validated(model: type[gate_methods.Fitted], given: dict[str, Any]) -> gate_methods.Fitted:
    try:
        return model.model_validate(given)
    except ValidationError as error:
        raise InputError(*map(_explain, error.errors())) from error


def _model(name: str, dims: int) -> type[gate_methods.Fitted]:
    for model in _METHODS[name]:
        if dims in model.dimensions:
            return model
    if dims == 2:
        raise InputError(f"{name} cuts one channel. Give one in dims, or two signs in pop.")
    raise InputError(f"{name} needs two channels in dims and a single sign in pop.")


def _explain(fault: Any) -> str:
    if not fault["loc"]:
        return f"{fault['ctx']['error']}."
    if fault["type"] in ("tuple_type", "too_long", "missing"):
        if fault["loc"][0] in ("x", "y"):
            return f"the argument '{fault['loc'][0]}' needs a number for each corner, in c()."
        return f"the argument '{fault['loc'][0]}' needs two numbers, as in c(1600, 2500)."
    return f"the argument '{fault['loc'][0]}': {fault['msg']}, not {fault['input']!r:.40}."

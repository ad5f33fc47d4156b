"""The record of a template's or a workspace's gates."""

# mypy: disable-error-code="valid-type"

from typing import Literal

from cytotopics.store.records.fields import Matrix, Names, Pair, Vector, of_kind, record, step
from cytotopics.store.records.scales import TRANSFORM

REGION = (
    of_kind("box", low=Vector, high=Vector)
    | of_kind("band", lower=Pair, upper=Pair)
    | of_kind("ellipse", centre=Pair, covariance=Matrix)
    | of_kind("polygon", vertices=list[Pair], steps=int, rounding=Pair)
    | of_kind("outline", vertices=list[Pair])
)
_OPERATION = Literal["and", "or", "not"]
SHAPE = REGION | of_kind("boolean", operation=_OPERATION, gates=Names, joins=(Names, []))
_ENDS = {"min": Vector | None, "max": Vector | None}
_TAIL = {"tol": float, "auto_tol": bool, "bias": float, "side": str, "standardize": bool}
_CUT = {"cutpoint_method": str | None, "cutpoint_min": float | None, "cutpoint_max": float | None}
_COMPONENTS = {"K": int | None, "neg": int | None, "pos": int | None}
_PEAKS = {"num_peaks": (int | None, None), "shoulders": (bool, False)}
_CORNER = {
    "transitional": (bool, False),
    "translation": (float, 0.25),
    "transitional_angle": (float | None, None),
}
METHOD = (
    of_kind("boundary", **_ENDS)
    | of_kind("mindensity", gate_range=Pair | None, adjust=float, **_PEAKS, **_ENDS)
    | of_kind("drawn", x=Vector, y=Vector, **_ENDS)
    | of_kind("quantile", probs=float, **_ENDS)
    | of_kind("tail", adjust=float, num_peaks=int, ref_peak=int, **_TAIL, **_ENDS)
    | of_kind("singlet", prediction_level=float, maxit=int, wider_gate=bool, **_ENDS)
    | of_kind("mixture_cut", quantile=float, **_COMPONENTS, **_CUT, **_ENDS)
    | of_kind("mixture_ellipse", K=int, target=Pair | None, quantile=float, **_CORNER, **_ENDS)
    | of_kind("reference", gates=Names)
    | of_kind("formula", gates=Names, joins=Names)
)
_PLACE = {"name": str, "parent": str | None, "dims": Names}
_CONTROLS = record(column=str, values=Names, files=Names)
_POOLING = {"pooled": bool, "group_by": Names, "controls": (_CONTROLS | None, None)}
RULE = record(**_PLACE, path=Names, method=METHOD, signs=str, wanted=str, helper=bool, **_POOLING)
GATE_GUIDE = record(
    region=REGION | None,
    valley=record(cut=float, negative_reach=float, positive_reach=float) | None,
    mixture=record(weights=Vector, centres=Matrix, scales=list[Matrix]) | None,
    tail=(record(peak=float, width=float, cut=float) | None, None),
    founded=(bool, True),
)
GATE = record(**_PLACE, shape=SHAPE, inside=bool)
AXIS_SCALE = record(transform=TRANSFORM, low=float, high=float)
AXIS = record(channel=str, compensated=bool, gain=float, scale=AXIS_SCALE)
DRAWN = record(tree=record(gates=list[GATE]), axes=dict[str, AXIS], paths=dict[str, Names])
GATES = step(
    seed=int,
    population=str | None,
    template=record(rules=list[RULE]) | None,
    guide=record(gates=dict[str, GATE_GUIDE], samples=int) | None,
    drawn=DRAWN | None,
)


TYPES = {
    "gates": (1, GATES),
}

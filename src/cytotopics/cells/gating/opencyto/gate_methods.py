"""openCyto's gating methods and their arguments, under the names that templates use."""

from collections.abc import Sequence
from itertools import cycle
from typing import Annotated, Any, ClassVar, Literal, Self

import numpy as np
from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from cytotopics.cells.gating.opencyto.rescaling import Rescaling
from cytotopics.frozen import Frozen

MAX_COMPONENTS = 20
MAX_CORNERS = 2000
CURVED_CORNERS = 256


def _as_vector(value: Any) -> Any:
    """In R a number is a vector of one."""
    return value if isinstance(value, list | tuple) else [value]


Vector = Annotated[tuple[float, ...], BeforeValidator(_as_vector)]
Finite = Annotated[float, Field(allow_inf_nan=False)]
Range = Annotated[tuple[float, float], AfterValidator(lambda ends: tuple(sorted(ends)))]
Level = Annotated[float, Field(ge=0.001, lt=1)]
Adjust = Annotated[float, Field(ge=0.01, le=100)]
Count = Annotated[int, Field(ge=1, le=MAX_COMPONENTS)]


class FittedMethod(Frozen):
    """`min` and `max`, one per dimension, limit the events that a gate is fitted to.

    A model that was fitted with the step's first version has its gates placed `as_first`.
    """

    dimensions: ClassVar[tuple[int, ...]] = (1,)
    positions: ClassVar[tuple[str, ...]] = ()  # the other arguments that are places on the scale
    min: Vector | None = None
    max: Vector | None = None
    rescaling: Rescaling | None = Field(None, exclude=True)  # of the first dimension, once `on` it
    as_first: bool = Field(False, exclude=True)

    def on(self, scales: Sequence[Rescaling | None]) -> Self:
        """With its numbers moved from the scales they were typed on to the fitted ones."""
        moved: dict[str, Any] = {"rescaling": scales[0]}
        for name in ("min", "max", *self.positions):
            given = getattr(self, name)
            if given is not None:
                places = [
                    float(scale.to_fitted(place)) if scale else place
                    for place, scale in zip(_as_vector(given), cycle(scales))
                ]
                moved[name] = tuple(places) if isinstance(given, tuple) else places[0]
        return self.model_copy(update=moved)

    @model_validator(mode="after")
    def _check_order(self) -> Self:
        if any(low >= high for low, high in zip(self.min or (), self.max or (), strict=False)):
            raise ValueError("min must be below max")
        return self


class Boundary(FittedMethod):
    """Here `min` and `max` are the gate itself."""

    dimensions = (1, 2)
    kind: Literal["boundary"] = "boundary"


class Drawn(FittedMethod):
    """A fixed polygon."""

    dimensions = (2,)
    kind: Literal["drawn"] = "drawn"
    x: tuple[Finite, ...]
    y: tuple[Finite, ...]

    def on(self, scales: Sequence[Rescaling | None]) -> Self:
        """An edge that is straight on the typed scales is a curve on the fitted ones."""
        if all(scale is None or scale.typed == scale.fitted for scale in scales):
            return self
        corners, moved = len(self.x), {}
        along = np.linspace(0, corners, corners * -(-CURVED_CORNERS // corners), endpoint=False)
        for name, scale in zip("xy", scales, strict=True):
            places = np.interp(along, range(corners), getattr(self, name), period=corners)
            moved[name] = tuple((scale.to_fitted(places) if scale else places).tolist())
        return self.model_copy(update=moved)

    @model_validator(mode="after")
    def _check_corners(self) -> Self:
        if not 3 <= len(self.x) == len(self.y) <= MAX_CORNERS:
            raise ValueError(f"x and y need a number each for 3 to {MAX_CORNERS:,} corners")
        return self


class MinDensity(FittedMethod):
    """With `shoulders` it is mindensity2."""

    positions = ("gate_range",)
    kind: Literal["mindensity"] = "mindensity"
    gate_range: Range | None = None
    adjust: Adjust = 2
    num_peaks: Count | None = None
    shoulders: bool = False


class Quantile(FittedMethod):
    kind: Literal["quantile"] = "quantile"
    probs: float = Field(0.999, ge=0, le=1)


class Tail(FittedMethod):
    kind: Literal["tail"] = "tail"
    tol: Finite = Field(0.01, gt=0)
    auto_tol: bool = False
    bias: Finite = 0
    side: Literal["right", "left"] = "right"
    adjust: Adjust = 1
    num_peaks: Count = 1
    ref_peak: Count = 1
    standardize: bool = False

    @property
    def direction(self) -> int:
        return 1 if self.side == "right" else -1


class Singlet(FittedMethod):
    dimensions = (2,)
    kind: Literal["singlet"] = "singlet"
    prediction_level: Level = 0.99
    maxit: int = Field(5, ge=1, le=1000)
    wider_gate: bool = False


class MixtureCut(FittedMethod):
    """flowClust on one channel: a cut above the lowest `neg` components."""

    positions = ("cutpoint_min", "cutpoint_max")
    kind: Literal["mixture_cut"] = "mixture_cut"
    K: Count | None = None
    neg: Count | None = None
    pos: int | None = Field(None, ge=0, le=MAX_COMPONENTS)
    cutpoint_method: Literal["boundary", "min_density", "quantile"] | None = None
    quantile: Level = 0.99
    cutpoint_min: Finite | None = None
    cutpoint_max: Finite | None = None

    @property
    def components(self) -> int:
        if self.neg is not None and self.pos is not None:
            return self.neg + self.pos
        return self.K or (self.neg or 1) + (1 if self.pos is None else self.pos)

    @property
    def by_quantile(self) -> bool:
        return self.cutpoint_method == "quantile" or (self.pos == 0 and not self.cutpoint_method)

    @model_validator(mode="after")
    def _check_components(self) -> Self:
        if not self.by_quantile and (self.neg or 1) >= self.components:
            raise ValueError("K must exceed neg, so that there is a positive component")
        return self


class MixtureEllipse(FittedMethod):
    """flowClust on two channels: an ellipse around one component, or a corner beyond it."""

    dimensions = (2,)
    positions = ("target",)
    kind: Literal["mixture_ellipse"] = "mixture_ellipse"
    K: Count = 2
    target: tuple[Finite, Finite] | None = None
    quantile: Level = 0.9
    transitional: bool = False
    translation: float = Field(0.25, ge=-100, le=100)
    transitional_angle: float | None = Field(None, ge=0, le=6.2832)


class Reference(Frozen):
    """refGate: reuses the gates named, wherever in the tree they were fitted."""

    kind: Literal["reference"] = "reference"
    gates: tuple[str, ...]


class Formula(Frozen):
    """boolGate: the gates named, each with its join as in `shapes.Boolean`."""

    kind: Literal["formula"] = "formula"
    gates: tuple[str, ...]
    joins: tuple[str, ...]


Fitted = Boundary | Drawn | MinDensity | Quantile | Tail | Singlet | MixtureCut | MixtureEllipse
Method = Annotated[Fitted | Reference | Formula, Field(discriminator="kind")]

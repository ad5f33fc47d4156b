"""A gating template: the rules by which each sample's gates are placed."""

from collections.abc import Callable, Collection, Iterable, Mapping
from typing import Self

from pydantic import Field

from cytotopics.cells.gating.gate_paths import GatePath, end_of_chain, find_population
from cytotopics.cells.gating.opencyto.gate_methods import FittedMethod, Method, Reference
from cytotopics.cells.gating.opencyto.rescaling import Rescaling
from cytotopics.errors import InputError, Problems, listing
from cytotopics.frozen import Frozen
from cytotopics.notices import Notice, remark


class Controls(Frozen):
    """The tubes that give a gate its cut: samples with one of `values` in `column`, or `files`."""

    column: str = ""
    values: tuple[str, ...] = ()
    files: tuple[str, ...] = ()


class Rule(Frozen):
    """How to place one gate.

    With `group_by` but not `pooled`, a group shares a cut on its standardised values.
    """

    name: str
    path: GatePath
    parent: str | None
    dims: tuple[str, ...]
    method: Method
    signs: str  # "+" keeps what is above the cut or inside, "-" the rest; a quadrant has two
    wanted: str  # the sides of a cut that the template goes on to use: "+", "-" or "+-"
    helper: bool = False  # it exists only to give a quadrant one of its cuts
    pooled: bool = False  # one gate serves the cohort,
    group_by: tuple[str, ...] = ()  # or each group of samples that agree in these columns
    controls: Controls | None = None
    drawn_in_r: bool = Field(default=False, exclude=True)  # on a scale that the row does not give

    @property
    def needs(self) -> tuple[str, ...]:
        """The gates without which it cannot be placed."""
        sources = () if isinstance(self.method, FittedMethod) else self.method.gates
        return (self.parent, *sources) if self.parent else sources


class Template(Frozen):
    """Rules, each after those it depends on, and what was odd about their table."""

    rules: tuple[Rule, ...]
    warnings: tuple[Notice, ...] = Field(default=(), exclude=True)  # quotes the file, so not stored

    @property
    def channels(self) -> tuple[str, ...]:
        """The channels that the gates lie on; before `bind`, as the template spells them."""
        return tuple(sorted({dim for rule in self.rules for dim in rule.dims}))

    @property
    def group_columns(self) -> tuple[str, ...]:
        """The columns of the sample table that `groupBy` names."""
        return tuple(sorted({column for rule in self.rules for column in rule.group_by}))

    def population(self, name: str | None) -> str:
        """The gate whose cells go on: the one named, or else the end of the only chain."""
        names = {rule.path: rule.name for rule in self.rules}
        if name is not None:
            return find_population(name, names)
        return end_of_chain([rule.path for rule in self.rules if not rule.helper], names)

    def bind(
        self,
        find: Callable[[str], str],
        population: str | None = None,
        unscaled: Collection[str] = (),
    ) -> Self:
        """The same template with every dimension resolved to the channel that `find` gives.

        A gate that does not fit the channels is left out, if `population` can do without it. One
        that was drawn in R does not fit the `unscaled` ones, whose scale the study did not choose.
        """
        problems, found, bound = Problems(), {}, dict[str, Rule]()
        for dim in self.channels:
            gate = next(rule.name for rule in self.rules if dim in rule.dims)
            with problems.catch(f"gate '{gate}'"):
                found[dim] = find(dim)
        for rule in self.rules:
            if all(dim in found for dim in rule.dims) and all(each in bound for each in rule.needs):
                with problems.catch(f"gate '{rule.name}'"):
                    own = rule.model_copy(update={"dims": tuple(map(found.get, rule.dims))})
                    _check_dims(own, bound, unscaled)
                    bound[rule.name] = own
        if population not in bound:
            problems.raise_any()
        lost = [rule.name for rule in self.rules if rule.name not in bound]
        warnings = (*self.warnings, *left_out(lost, problems.found))
        return self.model_copy(update={"rules": tuple(bound.values()), "warnings": warnings})

    def on(self, scales: Mapping[str, Rescaling]) -> Self:
        """The bound template, with its numbers moved to the fitted scales of these channels."""
        return self._with_methods(lambda method, dims: method.on([*map(scales.get, dims)]))

    def as_first(self) -> Self:
        """With gates placed as the step's first version placed them."""
        return self._with_methods(lambda method, _: method.model_copy(update={"as_first": True}))

    def anonymous(self) -> Self:
        """Without the names of the controls that serve the cohort, whose cut is in the guide."""
        rules = [
            rule.model_copy(update={"controls": Controls()})
            if rule.controls and not rule.group_by
            else rule
            for rule in self.rules
        ]
        return self.model_copy(update={"rules": tuple(rules)})

    def _with_methods(
        self, change: Callable[[FittedMethod, tuple[str, ...]], FittedMethod]
    ) -> Self:
        rules = [
            rule.model_copy(update={"method": change(rule.method, rule.dims)})
            if isinstance(rule.method, FittedMethod)
            else rule
            for rule in self.rules
        ]
        return self.model_copy(update={"rules": tuple(rules)})


def left_out(gates: Iterable[str], faults: Collection[str]) -> tuple[Notice, ...]:
    """The warning for gates that cannot be placed, and that the chosen population does not need."""
    text = (
        "Left out of the template, since the chosen population can do without them: "
        f"{listing(dict.fromkeys(gates), 20)}. " + " ".join(f"In {fault}" for fault in faults)
    )
    return (remark(text),) if faults else ()


def _check_dims(rule: Rule, rules: dict[str, Rule], unscaled: Collection[str]) -> None:
    if rule.drawn_in_r and (unknown := [dim for dim in rule.dims if dim in unscaled]):
        raise InputError(
            f"the template does not say on which scale of {listing(unknown)} it was drawn. Give "
            "the transform that R used as [preprocess] transform or parameters."
        )
    if len(set(rule.dims)) < len(rule.dims):
        raise InputError(f"both dims are the channel '{rule.dims[0]}'. Name two channels.")
    if not isinstance(rule.method, Reference):
        return
    offered = [dim for name in rule.method.gates for dim in rules[name].dims]
    if sorted(offered) != sorted(rule.dims):
        raise InputError(
            f"it lies on {' and '.join(rule.dims)}, but the gates it refers to lie on "
            f"{' and '.join(offered)}. Correct dims or gating_args."
        )

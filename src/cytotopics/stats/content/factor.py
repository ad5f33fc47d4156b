"""The factor by which content may differ, and the comparisons along it."""

import numpy as np

from cytotopics.errors import InputError, suggestion
from cytotopics.notices import Notice
from cytotopics.stats.primary.plan import Comparison
from cytotopics.stats.primary.questions import questions_of
from cytotopics.stats.primary.regression import regression
from cytotopics.stats.primary.specimens import Specimens
from cytotopics.study.design import Design, Survival
from cytotopics.wording.explanations import explain


def comparisons_by(factor: str, specimens: Specimens, present: np.ndarray) -> list[Comparison]:
    """Those of the primary tests, among the `present` specimens."""
    is_outcome = any(each.name == factor for each in specimens.design.outcomes)
    wanted = (factor, "level") if is_outcome else ("", factor)
    return [
        Comparison(contrasts, regression(specimens, contrasts, present))
        for question in questions_of(specimens)
        if (question.outcome, question.name) == wanted
        for contrasts in question.comparisons
    ]


def require_factor(factor: str, design: Design, source: object) -> None:
    """Refuse a factor along which nothing can be compared."""
    if fault := _fault(factor, design):
        raise InputError(f"{source}: [topics] content: {fault}")


def _fault(factor: str, design: Design) -> str:
    outcomes = {each.name: each for each in design.outcomes}
    levels = {"time": design.visits, "condition": design.conditions}
    if factor in outcomes and len(levels.get(factor, ())) > 1:
        return f"'{factor}' is also the name of an outcome. Rename the outcome."
    if isinstance(outcomes.get(factor), Survival):
        return (
            f"'{factor}' is a time to event, which has no levels to compare. Name an outcome with "
            "a `column`, such as the response."
        )
    if factor not in outcomes and factor not in levels:
        known = suggestion(factor, [*levels, *outcomes])
        return f"'{factor}' is not time, condition or the name of an outcome. {known}".strip()
    if factor not in outcomes and len(levels[factor]) < 2:
        return (
            f"the study has only one {'visit' if factor == 'time' else factor}. Name its column "
            f"as `{factor}` under [samples], or choose another factor."
        )
    specimens = Specimens.of(design)
    models = [x.model for x in comparisons_by(factor, specimens, np.ones(len(specimens), bool))]
    reasons = [each for each in models if isinstance(each, Notice)]
    if len(reasons) < len(models):
        return ""
    why = explain(reasons[:1] or [Notice(kind="one_level")]).removeprefix("Not computed: ")
    return f"nothing can be compared by '{factor}', as {why} Choose another factor, or remove it."

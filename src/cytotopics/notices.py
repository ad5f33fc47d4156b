"""Warnings, as data. `wording.warnings` turns them into sentences."""

from collections.abc import Iterable, Mapping
from typing import Any, Literal

from cytotopics.frozen import Frozen


class Notice(Frozen):
    """Something that the user should know: what `kind` of thing, and its `facts` as plain JSON.

    `samples` or `file` is given if it concerns those alone, and not the results as a whole.
    """

    kind: str
    facts: dict[str, Any] = {}  # noqa: RUF012  (pydantic copies defaults)
    samples: tuple[str, ...] = ()
    file: str = ""
    panel: str = ""

    def about(self, panel: str) -> "Notice":
        return self.model_copy(update={"panel": panel}) if panel else self

    def seen_in(self, plots: Literal["qc", "gates"], gate: str | None = None) -> "Notice":
        """With the facts that say which plots show it."""
        facts = self.facts | {"plots": plots} | ({"gate": gate} if gate else {})
        return self.model_copy(update={"facts": facts})


def notice(kind: str, /, *, samples: Any = (), **facts: Any) -> Notice:
    return Notice(kind=kind, facts=facts, samples=tuple(samples))


def remark(text: str, *, samples: Iterable[str] = (), file: str = "") -> Notice:
    """A notice on the inputs. Like an `InputError`, it is worded where the input is read."""
    return Notice(kind="remark", facts={"text": text}, samples=tuple(samples), file=file)


def by_sample(remarks: Mapping[str, Iterable[str]]) -> list[Notice]:
    """Each distinct remark once, with all the samples that it is about."""
    samples: dict[str, list[str]] = {}
    for sample, texts in remarks.items():
        for text in texts:
            samples.setdefault(text, []).append(sample)
    return [remark(text, samples=names) for text, names in samples.items()]

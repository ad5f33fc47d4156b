"""What a step is, and what it has to work with."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any, ClassVar, Self, TypeVar

import pandas as pd
from pydantic import ConfigDict, Field

from cytotopics.cells.arrays import Cells
from cytotopics.cells.intake import Intake
from cytotopics.cells.panel.matching import Panel
from cytotopics.cells.sample import Sample, Samples
from cytotopics.frozen import Frozen
from cytotopics.runner.work import OnDisk, Work
from cytotopics.store.stored import Stored
from cytotopics.store.writer import Writer
from cytotopics.study.settings import PreprocessSettings

Result = TypeVar("Result", bound=Frozen)
Labels = Callable[[str], Mapping[str, pd.Categorical]]


def this_run(default: Any = None) -> Any:
    """A field of a step that holds something of this run's study, and stays out of the model."""
    return Field(default, exclude=True)


def learnt() -> Any:
    """A field of a step that is empty until `fit`."""
    return None


@dataclass(frozen=True)
class Bench:
    """The panel, the workers, and where one step's results go.

    `summary` goes to `run.json`, and `columns`, each by sample, to `tables/samples.csv`.
    """

    panel: Panel
    work: Work
    out: Writer
    step: "Step"
    summary: dict[str, Any] = field(default_factory=dict)
    columns: dict[str, dict[str, Any]] = field(default_factory=dict)

    @property
    def version(self) -> tuple[str, int]:
        return self.step.name, self.step.version

    def each(
        self,
        label: str,
        kind: type[Result],
        job: Callable[..., Result],
        samples: Samples,
        *args: Any,
    ) -> OnDisk[Result]:
        """`job(sample, *args)` for each sample, on the workers, unless that result is stored."""
        calls = {name: partial(job, sample, *args) for name, sample in samples.items()}
        return self.work.each(label, kind, calls, self.version)

    def once(self, kind: type[Result], job: Callable[..., Result], *args: Any) -> Result:
        """`job(bench, *args)`, here, unless that result is stored."""
        return self.work.once(kind, partial(job, self, *args), (self.version, args))

    def draws(
        self, label: str, samples: Samples, most: int | Mapping[str, int], seed: int, purpose: str
    ) -> dict[str, pd.DataFrame]:
        """Up to `most` cells of each sample, in the samples' order."""
        sizes = dict.fromkeys(samples, most) if isinstance(most, int) else most
        calls = {s: partial(each.draw, sizes[s], seed, purpose) for s, each in samples.items()}
        drawn = dict(self.work.map(label, calls))
        return {sample: drawn[sample] for sample in samples}


class Step(Frozen):
    """One thing that is done to every sample's cells. Its fields are what the model keeps of it.

    `run` calls `choose`, `admit`, `fit` and `apply`. `project` reads the step from the model, and
    calls `admit` and `apply`. A step overrides only what it needs.
    """

    model_config = ConfigDict(arbitrary_types_allowed=True)
    name: ClassVar[str]  # the type of its record in the model
    stage: ClassVar[str] = "preprocess"
    version: ClassVar[int] = 1  # in every cache key; raise it with any change to the results
    fitted_with: int = 0

    @classmethod
    def choose(cls, intake: Intake) -> Self:
        """The step as the study's settings and the files' headers decide it."""
        return cls()

    def admit(self, intake: Intake) -> Self:
        """Check the samples before any work starts, and give each what is its own."""
        return self

    def informed(self, results: Stored) -> Self:
        """A step of the `cluster` stage, in the light of what preprocessing found."""
        return self

    def fit(self, samples: Samples, bench: Bench) -> Self:
        """The step with what it has learnt from the cohort."""
        return self

    def apply(self, samples: Samples, bench: Bench) -> Samples:
        """Write the step's tables, and give the samples and cells that go on.

        Only a step of the `preprocess` stage may adjust their values.
        """
        return samples

    def resume(self, samples: Samples, results: Stored) -> Samples:
        """Give the samples again what `apply` gave them, other than adjustments.

        The cells that the `preprocess` stage left out are gone already.
        """
        return samples

    @property
    def adjusts(self) -> bool:
        """Whether `adjust` is to change the values that all later steps read."""
        return False

    @property
    def adjusts_by(self) -> tuple[str, ...]:
        """Channels that `adjust` must be given, whichever are being read."""
        return ()

    def adjust(self, sample: Sample, cells: Cells) -> Cells:
        """New values for a chunk of the sample's cells, (cells, `sample.channels`)."""
        return cells

    def labels(self, samples: Samples, bench: Bench) -> Labels:
        """Given a sample's name, the columns that the step adds to its file in `cells/`."""
        return lambda sample: {}

    def settings(self, given: PreprocessSettings) -> Iterable[str]:
        """The keys of [preprocess] that it still takes from a projected study."""
        return ()

    def needs(self, intake: Intake) -> Iterable[str]:
        """The channels that a projected file must have for it."""
        return ()

    def wants(self) -> Iterable[str]:
        """Further channels, which it reads if all the projected files have them."""
        return ()

    def reads(self) -> Iterable[Path]:
        """Files that it reads besides the samples'. They are fingerprinted, and never written."""
        return ()

    def describe(self, results: Stored) -> Iterable[str]:
        """Its sentences in the report's methods."""
        return ()

    def but(self, **changes: Any) -> Self:
        return self.model_copy(update=changes)

    def key(self) -> tuple[Any, ...]:
        return self.name, self.version, vars(self)

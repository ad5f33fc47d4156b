"""The step that leaves out samples with too few cells."""

from collections.abc import Iterator
from typing import Self

from cytotopics.cells.intake import Intake
from cytotopics.cells.sample import Samples
from cytotopics.cells.step import Bench, Step
from cytotopics.errors import InputError
from cytotopics.notices import notice
from cytotopics.store.stored import Stored
from cytotopics.wording.words import counted

TOO_FEW = "fewer than min_cells"


class DropSmallSamples(Step):
    name = "min_cells"
    fewest: int

    @classmethod
    def choose(cls, intake: Intake) -> Self:
        return cls(fewest=intake.settings.min_cells)

    def apply(self, samples: Samples, bench: Bench) -> Samples:
        cells = {name: sample.n_cells for name, sample in samples.items()}
        small = [name for name in samples if cells[name] < self.fewest]
        if len(small) == len(samples):
            raise InputError(
                f"No sample has {self.fewest} cells left; the largest has {max(cells.values())}. "
                "Check the gates and quality control, or lower [preprocess] min_cells."
            )
        if small:
            bench.out.notices.append(notice("too_few_cells", left_out=small, fewest=self.fewest))
        for name in small:
            bench.columns["cells"][name] = cells[name]
            bench.columns["reason"][name] = f"{cells[name]} cells, {TOO_FEW} ({self.fewest})"
        bench.summary["min_cells"] = self.fewest
        return {name: sample for name, sample in samples.items() if name not in small}

    def describe(self, results: Stored) -> Iterator[str]:
        if small := int((results.detail("sample_preprocess")["cells"] < self.fewest).sum()):
            yield f"We excluded {counted(small, 'sample')} with fewer than {self.fewest:,} cells."

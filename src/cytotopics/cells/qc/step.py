"""The step that removes events acquired while the instrument was unsteady."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Self

import pandas as pd

from cytotopics.cells.intake import Intake
from cytotopics.cells.qc.checks import check_quality
from cytotopics.cells.qc.result import CHECKS, TRACE_VERSION, QcResult
from cytotopics.cells.sample import Sample, Samples
from cytotopics.cells.step import Bench, Step
from cytotopics.frozen import pack_flags
from cytotopics.notices import by_sample
from cytotopics.runner.work import OnDisk
from cytotopics.store.stored import Stored
from cytotopics.wording.words import percent, series

_SPOKEN = {"flow_rate": "flow rate", "signal": "signal stability", "range": "dynamic range"}


class CheckQuality(Step):
    name = "qc"
    enabled: bool

    @classmethod
    def choose(cls, intake: Intake) -> Self:
        return cls(enabled=intake.settings.qc)

    def apply(self, samples: Samples, bench: Bench) -> Samples:
        panel = bench.panel
        bench.summary.update(mass_cytometry=panel.mass_cytometry, qc=self.enabled)
        if self.enabled:
            samples = _checked(samples, bench)
        bench.columns["events_after_qc"] = {name: each.n_cells for name, each in samples.items()}
        return samples

    def describe(self, results: Stored) -> Iterator[str]:
        if not results.record["summary"]["preprocess"]["qc"]:
            return
        qc = results.table("qc")
        files, ran = qc["sample"].nunique(), qc["check"][qc["skipped"] == ""].value_counts()
        checks = [
            name if ran[check] == files else f"{name} (in {ran[check]} of {files} files)"
            for check, name in _SPOKEN.items()
            if check in ran
        ]
        if not checks:
            yield "No quality check could be applied to these files."
            return
        events, kept = results.table("samples")[["events", "events_after_qc"]].sum()
        lost = percent(1 - kept / events) if kept < events else "none"
        yield (
            f"Events were checked for {series(checks)} by a method adapted from flowAI (Monaco "
            f"et al. 2016), which removed {lost} of them."
        )


def _check(sample: Sample, time_channel: str | None, mass_cytometry: bool) -> QcResult:
    return check_quality(sample.file, time_channel, mass_cytometry)


def check_files(samples: Samples, bench: Bench) -> OnDisk[QcResult]:
    """The stored jobs, which look at whole files, whichever step asks first."""
    instrument = bench.panel.time_channel, bench.panel.mass_cytometry
    calls = {n: partial(_check, replace(x, kept=None), *instrument) for n, x in samples.items()}
    version = (CheckQuality.name, CheckQuality.version), TRACE_VERSION
    return bench.work.each("quality control", QcResult, calls, version)


def _checked(samples: Samples, bench: Bench) -> Samples:
    rows, traces, warnings, passed = [], [], {}, {}
    for name, qc in check_files(samples, bench).items():
        rows += [(name, check, qc.removed[check], qc.skipped.get(check, "")) for check in CHECKS]
        about = {"sample": name, "step_assumed": not samples[name].file.time_step}
        traces.append(about | qc.trace.model_dump(exclude={"removed"}) | qc.trace.removed)
        warnings[name] = qc.warnings
        passed[name] = replace(samples[name], kept=pack_flags(qc.keep & samples[name].flags()))
    bench.out.table("qc", pd.DataFrame(rows, columns=["sample", "check", "removed", "skipped"]))
    bench.out.detail("qc_traces", pd.DataFrame(traces))
    bench.out.notices += [each.seen_in("qc") for each in by_sample(warnings)]
    return passed

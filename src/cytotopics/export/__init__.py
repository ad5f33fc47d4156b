"""Results in the formats of FlowJo, scanpy and Excel."""

from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Literal

from cytotopics.errors import InputError, disk_faults
from cytotopics.export.h5ad import write_h5ad
from cytotopics.export.labelled_fcs import write_fcs_files
from cytotopics.export.xlsx import write_workbook
from cytotopics.store.folder import open_results
from cytotopics.store.layout import panel_folder

_WRITERS = {"fcs": write_fcs_files, "h5ad": write_h5ad, "xlsx": write_workbook}


def export_results(folder: Path, kind: Literal["fcs", "h5ad", "xlsx"], out: Path) -> None:
    """Write `out`, whole or not at all. It must be new, or for many files an empty folder.

    The cells of several panels have other markers, so each panel's are written apart.
    """
    results = open_results(folder)
    of_files = [x for x in results.panels if "preprocess" in results.of_panel(x).record["summary"]]
    apart = of_files if kind != "xlsx" else []
    with disk_faults(out):
        if out.exists() and not (
            (kind == "fcs" or apart) and out.is_dir() and not any(out.iterdir())
        ):
            raise InputError(f"{out} exists, and nothing is overwritten. Name another with --out.")
        out = out.absolute()
        out.parent.mkdir(parents=True, exist_ok=True)
        with TemporaryDirectory(prefix=".cytotopics-", dir=out.parent) as scratch:
            draft = Path(scratch) / "export"
            if not apart:
                _WRITERS[kind](results, draft)
            for panel in apart:
                draft.mkdir(exist_ok=True)
                name = panel_folder(panel) + ".h5ad" * (kind == "h5ad")
                _WRITERS[kind](results.of_panel(panel), draft / name)
            if out.exists():
                out.rmdir()
            draft.rename(out)

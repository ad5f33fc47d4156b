"""Store the results of each study in `cohort/`. Run it once, when a format version is new."""

import json
import shutil
import tempfile
from pathlib import Path

import cytotopics

HERE = Path(__file__).absolute().parent
COHORT = HERE / "cohort"


def keep(results):
    """The page and the figures are large, and are drawn from the rest."""
    record = results.run
    target = HERE / f"version_{record['format_version']}" / results.folder.name
    left_out = shutil.ignore_patterns(".cytotopics", "report.html", "figures")
    shutil.copytree(results.folder, target, ignore=left_out)
    record["files"] = {n: key for n, key in record["files"].items() if (target / n).exists()}
    text = json.dumps(record, indent=1).replace(f"{HERE}/", "")
    (target / "run.json").write_text(text.replace(f"{results.folder.parent}/", ""))


with tempfile.TemporaryDirectory() as scratch:
    for name in ("counts", "template", "workspace", "panels"):
        keep(cytotopics.run(COHORT / f"{name}.toml", Path(scratch, name)))
    for name in ("controls", "scaled"):
        keep(cytotopics.run(COHORT / f"{name}.toml", Path(scratch, name), until="stats"))
    trained = cytotopics.run(COHORT / "batches.toml", Path(scratch, "batches"), until="stats")
    keep(trained)
    new = Path(scratch, "projected")
    keep(cytotopics.project(trained.folder, COHORT / "projected.toml", new, until="stats"))

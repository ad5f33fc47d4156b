import os
import shutil
import subprocess
import sys
from pathlib import Path

import cytotopics


def test_a_run_needs_neither_the_installation_nor_home_to_be_writable(lab, tmp_path):
    """Permissions do not bind root, so a file stands wherever a cache folder would be made."""
    package, home = tmp_path / "site" / "cytotopics", tmp_path / "home"
    source = Path(cytotopics.__file__).parent
    shutil.copytree(source, package, ignore=shutil.ignore_patterns("__pycache__"))
    for blocked in (
        home,
        *(init.with_name("__pycache__") for init in package.rglob("__init__.py")),
    ):
        blocked.touch()
    settings = {k: v for k, v in os.environ.items() if not k.startswith(("NUMBA", "XDG"))}
    settings |= {"HOME": str(home), "PYTHONPATH": str(package.parent)}
    words = ["run", lab.study, "--out", lab.out, "--until", "preprocess"]
    subprocess.run([sys.executable, "-m", "cytotopics", *words], env=settings, check=True)
    assert cytotopics.load(lab.out).samples.equals(lab.run("preprocess", tmp_path / "here").samples)


def test_a_run_to_labels_imports_no_library_that_only_later_stages_need(lab):
    lab.write(cluster="")
    code = (
        "import sys, cytotopics; "
        "cytotopics.run(*sys.argv[1:], until='cluster', workers=1, quiet=True); print(*sys.modules)"
    )
    done = subprocess.run(
        [sys.executable, "-c", code, lab.study, lab.out], check=True, capture_output=True, text=True
    )
    loaded = set(done.stdout.split())
    slow = {"sklearn", "matplotlib", "clevercsv", "scipy.signal", "scipy.stats", "scipy.optimize"}
    assert "numba" in loaded and not loaded & slow

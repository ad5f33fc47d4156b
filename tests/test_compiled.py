import os
import shutil
import subprocess
import sys
from pathlib import Path
from unittest.mock import Mock

from numba import njit

import cytotopics
from cytotopics.pipeline import compiling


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


def test_the_kernels_that_are_compiled_ahead_are_those_that_a_run_calls(small_study, tmp_path):
    cytotopics.run(small_study, tmp_path / "out", quiet=True)
    for name, *types in compiling.FIRST_KERNELS + compiling.LATER_KERNELS:
        assert tuple(types) in compiling.find_kernel(name).signatures, name


def test_only_a_run_that_compiles_starts_a_process_to_compile_ahead(monkeypatch):
    started = Mock()
    monkeypatch.setattr("cytotopics.runner.helpers.MOST_HELPERS", 1)
    monkeypatch.setattr(compiling, "Helper", started)
    with compiling.compiling_ahead(1):
        (compiled := njit(lambda x: x))(1)
    with compiling.compiling_ahead(2):
        compiled(2)
        assert not started.called
        compiled(0.5)
        compiled(True)
    assert started.call_count == 1 and started.return_value.stop.called


def test_compiled_code_is_kept_under_a_name_of_its_source(tmp_path):
    """So a process that finds a kernel listed, but not yet written, cannot load an older one."""
    source = "from cytotopics.compiled import kernel\n@kernel()\ndef one(): return {}\nprint(one())"
    for number in "12":
        (tmp_path / "own.py").write_text(source.format(number))
        place = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "cache")}
        assert int(
            subprocess.check_output([sys.executable, tmp_path / "own.py"], env=place)
        ) == int(number)
    assert len(list(tmp_path.rglob("*.nbc"))) == 2

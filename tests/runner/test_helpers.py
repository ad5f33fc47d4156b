"""Helper processes do the same work as threads, and nothing is lost if they fail."""

import os
import platform
import subprocess
import sys
import threading
import time
from contextlib import contextmanager, suppress
from functools import partial

import psutil
import pytest

import cytotopics
from cytotopics.cells.event_files import open_events
from cytotopics.pipeline import run
from cytotopics.runner import helpers
from cytotopics.runner.executor import open_executor


@contextmanager
def started(workers, imports="os", get_ready=int):
    """As `start_helpers`, once the one helper is ready."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(helpers, "MOST_HELPERS", 1)
        with helpers.start_helpers(workers, imports, get_ready) as some:
            assert some.ready.acquire(timeout=300)
            some.ready.release()
            yield some


@pytest.fixture
def do():
    with started(2) as some, open_executor(2, None, some) as executor:
        yield lambda job: dict(executor.map({"": job}))[""]


def test_a_run_with_a_helper_gives_the_same_files(
    small_study, small_results, tmp_path, monkeypatch
):
    ask, failed, answered = helpers.Helper.ask, [], []

    def watched(helper, job):
        failed.append(job)
        answered.append(ask(helper, job))
        failed.pop()
        return answered[-1]

    monkeypatch.setattr(run, "start_helpers", started)
    monkeypatch.setattr(helpers.Helper, "ask", watched)
    cytotopics.run(small_study, tmp_path / "out", workers=2, quiet=True)
    assert len(answered) > 50 and not failed
    for folder in ("tables", "cells", "model", "figures"):
        for path in (small_results / folder).iterdir():
            assert (tmp_path / "out" / folder / path.name).read_bytes() == path.read_bytes(), path


def test_what_a_helper_cannot_do_is_done_here(do):
    helper = do(os.getpid)
    assert helper != os.getpid() == do(lambda: os.getpid())
    with pytest.raises(ValueError, match="seven"):
        do(partial(int, "seven"))
    assert do(partial(print, "not an answer")) is None
    assert do(os.getpid) == helper
    psutil.Process(helper).kill()
    assert do(os.getpid) == os.getpid()


def test_each_job_gets_its_own_answer_whatever_their_sizes():
    jobs = {size: partial(bytes.upper, b"x" * size) for size in range(0, 3_000_000, 70_001)}
    with started(2) as some, open_executor(2, None, some) as executor:
        assert dict(executor.map(jobs)) == {size: b"X" * size for size in jobs}


def test_a_table_of_events_stays_where_it_was_parsed(do, tmp_path):
    (tmp_path / "events.csv").write_text("CD3,CD4\n1,2\n")
    table = open_events(tmp_path / "events.csv")
    assert do(partial(getattr, table, "parsed")) is table.parsed


def test_helpers_end_with_a_run_that_is_killed():
    code = (
        "from cytotopics.runner.helpers import start_helpers\n"
        "with start_helpers(3, 'os'): print(flush=True); input()"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", code], **pipes) as process:
        process.stdout.readline()
        children = psutil.Process(process.pid).children()
        process.kill()
    assert len(children) == 2
    for _ in range(600):  # an orphan that nobody has waited for yet is a zombie
        with suppress(psutil.NoSuchProcess):
            left = psutil.wait_procs(children, timeout=0.1)[1]
            if all(child.status() == psutil.STATUS_ZOMBIE for child in left):
                return
    pytest.fail("A helper lives on.")


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="only glibc is told")
def test_freed_memory_is_reused_even_in_the_environment_of_a_dask_worker():
    code = """
import resource
from cytotopics.runner.helpers import keep_freed_memory
keep_freed_memory()
before = resource.getrusage(resource.RUSAGE_SELF).ru_minflt
for _ in range(100):
    b"x" * 1_000_000
print(resource.getrusage(resource.RUSAGE_SELF).ru_minflt - before)
"""
    dask = os.environ | {"MALLOC_TRIM_THRESHOLD_": "65536"}
    faults = int(subprocess.check_output([sys.executable, "-c", code], env=dask))
    assert faults < 2_000_000 / 4096


def test_a_long_job_that_no_helper_takes_is_done_where_ctrl_c_can_stop_it():
    with helpers.start_helpers(1, "os") as none, open_executor(1, None, none) as executor:
        assert executor.here.begin(threading.get_ident)() == threading.get_ident()


def test_an_interrupted_run_neither_waits_for_a_helpers_job_nor_does_it_again(tmp_path):
    job = partial(
        exec, f"import time; open({str(tmp_path / 'begun')!r}, 'a').write('x'); time.sleep(3600)"
    )
    with (
        pytest.raises(KeyboardInterrupt),
        started(2) as some,
        open_executor(2, None, some) as executor,
    ):
        executor.here.submit(job)
        while not (tmp_path / "begun").exists() or not (tmp_path / "begun").read_text():
            time.sleep(0.01)
        raise KeyboardInterrupt
    assert (tmp_path / "begun").read_text() == "x"

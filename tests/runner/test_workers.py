"""One seed gives one result, however the work is shared out or the inputs are ordered."""

import os
import socket
import sys
from functools import partial

import numpy as np
import pytest
from distributed import Client, LocalCluster, WorkerPlugin

import cytotopics
from cytotopics import InputError
from cytotopics.cells.event_files import open_events
from cytotopics.fcs.writer import write_fcs
from cytotopics.runner import executor
from cytotopics.runner.helpers import Helpers


def test_one_worker_agrees_with_two(small_study, small_results, tmp_path):
    alone = cytotopics.run(small_study, tmp_path / "out", until="cluster", workers=1, quiet=True)
    assert alone.counts.equals(cytotopics.load(small_results).counts)


def test_the_order_of_rows_columns_and_channels_changes_nothing(lab, tmp_path):
    lab.write(cluster="")
    ordered = lab.run(out=tmp_path / "ordered")
    rng = np.random.default_rng(0)
    for file in lab.samples["file"]:
        path = lab.folder / file
        keywords, events = (
            open_events(path).keywords,
            cytotopics.read_events(path),
        )
        channels = list(rng.permutation(events.columns))
        markers = [events.attrs["markers"][channel] for channel in channels]
        kept = {key: keywords[key] for key in ("$SPILLOVER", "$TIMESTEP")}
        write_fcs(path, events[channels], channels, markers, kept)
    lab.samples = lab.samples.iloc[::-1, ::-1]
    lab.write(cluster="")
    shuffled = lab.run()
    for table in ("counts", "sample_topics", "tests"):
        assert shuffled.tables[table].equals(ordered.tables[table])


def test_dask_agrees_although_a_worker_is_killed(small_study, small_results, tmp_path):
    victim = str(tmp_path / "victim")

    class KillOneWorker(WorkerPlugin):
        started = 0

        def transition(self, key, start, finish, **_):
            self.started += finish == "executing"
            if self.started == 10:
                try:
                    os.mkdir(victim)  # noqa: PTH102
                except FileExistsError:
                    return
                os._exit(9)

    options = {"host": "127.0.0.1", "dashboard_address": None, "local_directory": tmp_path}
    with LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster:
        with Client(cluster, set_as_default=False) as client:
            client.register_plugin(KillOneWorker())
        address = cluster.scheduler_address
        spread = cytotopics.run(
            small_study, tmp_path / "out", until="cluster", scheduler=address, quiet=True
        )
    assert (tmp_path / "victim").exists()
    assert spread.counts.equals(cytotopics.load(small_results).counts)


def test_many_jobs_go_to_a_cluster_in_bundles_and_each_gets_its_own_result():
    options = {"host": "127.0.0.1", "dashboard_address": None, "protocol": "tcp://"}
    with (
        LocalCluster(n_workers=1, threads_per_worker=1, processes=False, **options) as cluster,
        executor.open_executor(1, cluster.scheduler_address, Helpers(1)) as spread,
    ):
        found = dict(spread.map({str(n): partial(pow, n, 2) for n in range(701)}))
    assert found == {str(n): n**2 for n in range(701)}


def test_a_cluster_that_gives_up_is_not_reported_as_a_bug():
    options = {"host": "127.0.0.1", "dashboard_address": None, "protocol": "tcp://"}
    with (
        LocalCluster(n_workers=0, processes=False, **options) as cluster,
        pytest.raises(InputError, match="gave up"),
        executor.open_executor(1, cluster.scheduler_address, Helpers(1)) as spread,
    ):
        waiting = spread.cluster.submit(int)
        cluster.close()
        waiting.result(timeout=60)


def test_a_scheduler_that_does_not_answer_is_bad_input(lab, monkeypatch):
    monkeypatch.setattr(executor, "CONNECT_SECONDS", 0.2)
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        with pytest.raises(InputError, match="No Dask scheduler answers"):
            lab.run(scheduler=f"tcp://127.0.0.1:{silent.getsockname()[1]}")


def test_a_scheduler_without_the_extra_says_what_to_install(lab, monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    with pytest.raises(InputError, match="dask extra"):
        lab.run(scheduler="unused")

"""Real Dask clusters, on loopback only."""

import os
import socket
import time
from concurrent.futures import ThreadPoolExecutor

import dask
import pytest
from distributed import LocalCluster
from tiny_studies import TINY, Fatal, measured, run, tiny_grid, tiny_study

from cari_lib.studies import read_records, runner

LOOPBACK = {"host": "127.0.0.1", "protocol": "tcp://", "dashboard_address": "127.0.0.1:0"}


def cluster(workers, processes):
    return LocalCluster(
        n_workers=workers, threads_per_worker=1, processes=processes, memory_limit=0, **LOOPBACK
    )


@pytest.fixture(autouse=True)
def patience_for_a_busy_machine():
    with dask.config.set({"distributed.comm.timeouts.connect": "120s"}):
        yield


@pytest.mark.slow
def test_local_workers_give_the_results_of_one_process(tmp_path, unbroken, trained):
    records = run(tiny_study(), tmp_path, workers=2)
    assert not trained
    assert [record["key"] for record in records] == [record["key"] for record in unbroken]
    assert measured(read_records(tmp_path)) == measured(unbroken)


def test_a_scheduler_gives_the_results_of_one_process_and_stays_up(tmp_path, unbroken):
    with cluster(1, processes=False) as running:
        for fresh in (False, True):
            records = run(tiny_study(), tmp_path, scheduler=running.scheduler_address, fresh=fresh)
            assert measured(records) == measured(unbroken)
        assert running.scheduler.n_tasks >= 6


@pytest.mark.slow
@pytest.mark.parametrize("through", ["workers", "scheduler"])
def test_a_worker_killed_in_mid_study_changes_nothing(tmp_path, through):
    note, folder = tmp_path / "killed", tmp_path / "records"
    trials = tiny_study()
    trials[1:1] = tiny_grid([Fatal(**TINY, note=str(note))], seeds=2)
    expected = run(trials)
    if through == "workers":
        run(trials, folder, workers=2)
    else:
        with cluster(2, processes=True) as running:
            run(trials, folder, scheduler=running.scheduler_address)
    assert int(note.read_text()) != os.getpid()
    assert measured(read_records(folder)) == measured(expected)


def test_a_worker_s_error_is_raised_here():
    with cluster(1, processes=False) as running, pytest.raises(ValueError, match="unknown device"):
        run(tiny_study(), scheduler=running.scheduler_address, device="tpu")


def test_a_worker_with_other_data_stops_the_study_at_once(tmp_path, monkeypatch):
    measure, returned = runner.measure_stack, []

    def on_other_data(*arguments):
        monkeypatch.setattr("cari_lib.simulator.NOISE_MEAN", 0.4)
        for record in measure(*arguments):
            returned.append(record)
            yield record

    monkeypatch.setattr(runner, "measure_stack", on_other_data)
    with pytest.raises(RuntimeError, match="synthetic gave other data than when the study began"):
        run(tiny_study(), tmp_path)
    assert returned == read_records(tmp_path) == []


def test_an_unreachable_scheduler_is_named_unless_nothing_is_left_to_train(tmp_path):
    with socket.socket() as closed, dask.config.set({"distributed.comm.timeouts.connect": "0.5s"}):
        closed.bind(("127.0.0.1", 0))  # ours, and not listening
        address = f"tcp://127.0.0.1:{closed.getsockname()[1]}"
        with pytest.raises(ConnectionError, match=f"no Dask scheduler answers at {address}"):
            run(tiny_study(), tmp_path, scheduler=address)
        assert run(tiny_study(), tmp_path) == run(tiny_study(), tmp_path, scheduler=address)


@pytest.mark.slow
def test_a_scheduler_lost_in_mid_study_is_a_clear_error():
    with ThreadPoolExecutor(1) as pool:
        with cluster(0, processes=False) as running:
            study = pool.submit(run, tiny_study(), scheduler=running.scheduler_address)
            while not (running.scheduler.tasks or study.done()):
                time.sleep(0.05)
        with pytest.raises(ConnectionError, match="scheduler was lost.*again to resume"):
            study.result()

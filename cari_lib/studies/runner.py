"""Run the trials that a folder does not hold yet, in this process or on Dask."""

import warnings
from collections.abc import Generator, Sequence
from concurrent.futures import CancelledError
from contextlib import closing
from dataclasses import replace
from functools import partial
from pathlib import Path

from tqdm import tqdm

from cari_lib.datasets import REGISTERED
from cari_lib.datasets.source import Source
from cari_lib.helpers.checks import check_count
from cari_lib.helpers.devices import resolve_device
from cari_lib.studies.measuring import measure_stack
from cari_lib.studies.records import Record, read_records, sort_records, store_record
from cari_lib.studies.trials import Trial, make_keys
from cari_lib.training import plan_stacks


def run_study(
    trials: Sequence[Trial],
    folder: str | Path | None = None,
    *,
    device: str = "auto",
    workers: int = 0,
    scheduler: str | None = None,
    fresh: bool = False,
    progress: bool = True,
) -> list[Record]:
    """Return one record for each trial, in order, training those that `folder` lacks.

    `workers` starts that many local Dask processes, and `scheduler` is the address of a running
    cluster; with neither, all runs in this process. `fresh` retrains what is stored too.
    """
    if check_count("workers", workers, low=0) and scheduler:
        raise ValueError("give either workers or scheduler, not both")
    if not scheduler:  # a cluster's devices need not exist on this machine
        resolve_device(device)
    trials = [replace(trial) for trial in trials]  # so that users' code is read as it is now
    _require_own_names(trials)
    keys = make_keys(trials)
    records: dict[str, Record] = {}
    if folder is not None:
        Path(folder).mkdir(parents=True, exist_ok=True)
        stored = read_records(folder)
        records = {} if fresh else {record["key"]: record for record in stored}
    wanted = set(keys.values())
    missing = wanted - set(records)

    # Stacks are planned from the whole study, and an unfinished one is trained whole. A run thus
    # has the same neighbours, and the same rounding, however often the study was stopped.
    stacks = [s for s in plan_stacks(trials) if any(keys[trial] in missing for trial in s)]
    on_dask = bool(stacks and (workers or scheduler))
    results = _on_dask(stacks, device, workers, scheduler) if on_dask else _here(stacks, device)
    bar = tqdm(total=len(missing), unit="run", disable=not progress or not missing)
    with closing(results), bar:
        for record in results:
            if record["key"] not in wanted:
                raise RuntimeError(
                    f"a run of {record['method']} on {record['dataset']} came back from other data "
                    "or another revision than this process has. Give every worker the same "
                    "CARI_DATA and the same version of cari_lib."
                )
            if record["key"] in missing:
                if folder is not None:
                    store_record(Path(folder), record)
                records[record["key"]] = record
                missing.remove(record["key"])
                bar.update()
    ordered = [records[keys[trial]] for trial in trials]
    if folder is not None and stacks:
        sort_records(Path(folder), ordered)
    for failure in describe_failures(ordered):
        warnings.warn(failure, stacklevel=2)
    return ordered


def describe_failures(records: Sequence[Record]) -> list[str]:
    return [
        f"{r['method']} ({r['mode']}) on {r['dataset']}, seed {r['seed']}, failed: {r['failure']}"
        for r in records
        if r["failure"]
    ]


def _require_own_names(trials: Sequence[Trial]) -> None:
    """A record knows its method by name alone, so a subclass would pass for its parent."""
    owners: dict[str, type] = {}
    for kind in dict.fromkeys(type(trial.method) for trial in trials):
        if "name" not in vars(kind) or owners.setdefault(kind.name, kind) is not kind:
            raise ValueError(
                f"the class {kind.__name__} needs a `name` that no other method has, "
                "or its runs would be taken for that method's"
            )


def _here(stacks: list[list[Trial]], device: str) -> Generator[Record, None, None]:
    for stack in stacks:
        yield from measure_stack(stack, device)


def _measure_whole(stack: list[Trial], device: str, sources: dict[str, Source]) -> list[Record]:
    REGISTERED.update(sources)
    return list(measure_stack(stack, device))


def _on_dask(
    stacks: list[list[Trial]], device: str, workers: int, scheduler: str | None
) -> Generator[Record, None, None]:
    """Only this process writes records. Dask resends the stack of a worker that is lost.

    Runs return with their stack. Sending them sooner would save no work after a crash, since an
    unfinished stack is trained whole.
    """
    from distributed import Client, as_completed

    local = {
        "n_workers": workers,
        "threads_per_worker": 1,
        "host": "127.0.0.1",
        "dashboard_address": "127.0.0.1:0",
        "memory_limit": 0,
    }
    try:
        client = Client(scheduler) if scheduler else Client(**local)
    except OSError as error:
        if not scheduler:
            raise
        raise ConnectionError(
            f"no Dask scheduler answers at {scheduler} ({error}). Check the address, or leave "
            "it out to train on this machine."
        ) from None
    with client:
        names = {stack[0].dataset for stack in stacks}
        sources = {name: source for name, source in REGISTERED.items() if name in names}
        measure = partial(_measure_whole, device=device, sources=sources)
        futures = client.map(measure, stacks, pure=False)
        try:
            for future in as_completed(futures):
                yield from future.result()
        except CancelledError as error:
            raise ConnectionError(
                "the Dask scheduler was lost, or cancelled the study. Stored runs are kept, so "
                "start the study again to resume."
            ) from error

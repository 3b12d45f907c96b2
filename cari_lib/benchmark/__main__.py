"""Time the stacked trainer against the plain loop, and the estimators on large tables."""

import argparse
import json
import platform
import statistics
import time
from collections.abc import Callable

import numpy as np
import torch
from torch.utils.flop_counter import FlopCounterMode

from cari_lib.attacks import NORMS
from cari_lib.benchmark.estimators import measure_both_sizes
from cari_lib.datasets.dataset import Dataset, Rows, Schema
from cari_lib.helpers.devices import describe_device, keep_freed_memory, one_thread, resolve_device
from cari_lib.methods import CSG, CaRI
from cari_lib.reference import PlainCaRI, PlainCSG, train_plain, train_plain_csg
from cari_lib.training import Run, train

COAT_ROWS, COAT = 3712, Schema(features=47, id_counts=(), classes=2)
LEARNING_RATES, SEEDS = (1e-2, 3e-3, 1e-3, 3e-4), range(5)  # one stack of the book's search
MNIST_ROWS, MNIST = 1024, Schema(features=784, id_counts=(), classes=2)  # a tenth of a real epoch


def make_data(rows: int, schema: Schema = COAT) -> Dataset:
    generator = np.random.default_rng(0)
    shape = rows + 64, schema.features
    features = (generator.random(shape, np.float32) < 0.17).astype(np.float32)
    labels = (features[:, :8].sum(axis=1) + generator.normal(size=len(features)) > 2).astype(int)
    table = Rows(features, np.zeros((len(labels), 0), int), labels)
    # The plain loop does not validate at all, so the trainer gets only a token validation split.
    return Dataset("made-up", schema, table[:rows], table[rows:], {})


def make_runs(data: Dataset, epochs: int, norm: str = "2") -> list[Run]:
    return [
        Run(
            CaRI(learning_rate=rate, beta=0.1, norm=norm, max_epochs=epochs, patience=epochs),
            data,
            seed,
        )
        for seed in SEEDS
        for rate in LEARNING_RATES
    ]


def make_csg_runs(data: Dataset, epochs: int) -> list[Run]:
    return [Run(CSG(max_epochs=epochs), data, seed) for seed in SEEDS]


def seconds(work: Callable[[], object], device: torch.device) -> float:
    """On the CPU this is the process's own time, which leaves out waiting for a busy core."""
    clock = time.process_time if device.type == "cpu" else time.perf_counter
    started = clock()
    work()
    if device.type == "cuda":
        torch.cuda.synchronize(device)
    return clock() - started


def microseconds_per_row(runs: list[Run], device: torch.device, plain: bool = False) -> float:
    def plain_loop() -> None:
        for run in runs:
            method, data = run.method, run.data
            if isinstance(method, CSG):
                train_plain_csg(PlainCSG(method, MNIST).to(device), data, method.max_epochs)
            else:
                assert isinstance(method, CaRI)
                train_plain(PlainCaRI(method, COAT).to(device), data.train, method.max_epochs)

    work = plain_loop if plain else lambda: train(runs, device=device, progress=False)
    return 1e6 * seconds(work, device) / sum(r.method.max_epochs * len(r.data.train) for r in runs)


def matmul_rate(device: torch.device) -> float:
    """Floating-point operations a second, in the best of 20 large products."""
    size = 768 if device.type == "cpu" else 8192
    matrix = torch.randn(size, size, device=device)
    return 2 * size**3 / min(seconds(lambda: matrix @ matrix, device) for _ in range(20))


def operations_per_row(run: Run) -> float:
    """What the trainer spends in matrix products, counted as it runs."""

    def product(_: torch.Size, left: torch.Size, right: torch.Size, **__: object) -> int:
        return 2 * left.numel() * right[-1]

    in_place = {torch.ops.aten.baddbmm_: product}  # the one product that the counter does not know
    with FlopCounterMode(display=False, custom_mapping=in_place) as counter:
        train([run], device="cpu", progress=False)
    return counter.get_total_flops() / len(run.data.train)


def compare(device: torch.device, norm: str, rounds: int, epochs: int) -> dict[str, float]:
    coat, mnist = make_data(COAT_ROWS), make_data(MNIST_ROWS, MNIST)
    figures = race(make_runs(coat, epochs, norm), make_runs(coat, 1, norm), device, rounds)
    figures |= race(make_csg_runs(mnist, epochs), make_csg_runs(mnist, 1), device, rounds)
    rate = matmul_rate(device) / 1e9
    for name in ("cari", "csg"):
        limit = figures[f"{name}_kflop_per_row"] / rate
        figures[f"{name}_share_of_limit"] = limit / figures[f"{name}_stacked_us_per_row"]
    return dict(sorted(figures.items())) | {"matmul_gflops": rate}


def race(
    runs: list[Run], warm_up: list[Run], device: torch.device, rounds: int
) -> dict[str, float]:
    microseconds_per_row(warm_up[:1], device, plain=True)
    microseconds_per_row(warm_up, device)
    # The two take turns, so that a change in the machine's load falls on both.
    pairs = [
        (microseconds_per_row(runs, device, plain=True), microseconds_per_row(runs, device))
        for _ in range(rounds)
    ]
    plain, stacked = map(statistics.median, zip(*pairs, strict=True))
    name = runs[0].method.name
    return {
        f"{name}_speedup": plain / stacked,
        f"{name}_plain_us_per_row": plain,
        f"{name}_stacked_us_per_row": stacked,
        f"{name}_kflop_per_row": operations_per_row(warm_up[0]) / 1e3,
    }


def scaling(device: torch.device) -> dict[str, float]:
    """The cost of a row in one epoch of four runs, as the data grow."""
    return {
        f"cari_us_per_row_at_{rows}": microseconds_per_row(
            make_runs(make_data(rows), 1)[:4], device
        )
        for rows in (100_000, 1_000_000)
    }


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(prog="python -m cari_lib.benchmark", description=__doc__)
    parser.add_argument("--json", action="store_true", help="print one JSON object")
    parser.add_argument("--device", default="cpu", help="cpu (the default) or cuda")
    parser.add_argument("--norm", default="2", choices=NORMS, help="the attack's norm")
    parser.add_argument("--rounds", type=int, default=3, help="timings to take the median of")
    parser.add_argument("--epochs", type=int, default=5, help="epochs in each timing")
    parser.add_argument(
        "--scaling", action="store_true", help="also time the trainer on 100,000 and 1,000,000 rows"
    )
    parser.add_argument("--only", choices=("trainer", "estimators"), help="run one part alone")
    parser.add_argument(
        "--rows", type=int, default=100_000, help="the estimators fit these, and ten times as many"
    )
    options = parser.parse_args(arguments)
    if min(options.rounds, options.epochs) < 1:
        parser.error("--rounds and --epochs must be at least 1")
    if options.rows < 100:
        parser.error("--rows must be at least 100")
    try:
        device = resolve_device(options.device)
    except ValueError as error:
        parser.error(str(error))
    figures: dict[str, float] = {}
    if options.only != "trainer":  # first, as a child's peak memory starts from its parent's
        figures |= measure_both_sizes(options.rows, str(device))
    if options.only != "estimators":
        keep_freed_memory()  # for the plain loop too
        with one_thread():
            figures |= compare(device, options.norm, options.rounds, options.epochs)
            figures |= scaling(device) if options.scaling else {}
    report: dict[str, object] = {name: round(value, 3) for name, value in figures.items()}
    report |= {
        "device": describe_device(device),
        "machine": platform.machine(),
        "torch": torch.__version__,
    }
    lines = (f"{name:42}{value}" for name, value in report.items())
    print(json.dumps(report) if options.json else "\n".join(lines))


if __name__ == "__main__":
    main()

"""The trainer against the plain loop, on made-up rows of Coat's and of MNIST's size."""

import statistics
import time
from collections.abc import Callable
from functools import partial

import numpy as np
import torch
from torch.utils.flop_counter import FlopCounterMode

from cari_lib.datasets.dataset import Dataset, Rows, Schema
from cari_lib.methods import CSG, Batch, CaRI, Model, PlainCaRI, PlainCSG
from cari_lib.methods.method import Terms
from cari_lib.reference import ByAutograd, train_plain
from cari_lib.training import Run, train, train_stack
from cari_lib.training.compiling import Graphs

COAT_ROWS, COAT = 3712, Schema(features=47)
LEARNING_RATES, SEEDS = (1e-2, 3e-3, 1e-3, 3e-4), range(5)  # one stack of the book's search
MNIST_ROWS, MNIST = 1024, Schema(features=784)  # a tenth of a real epoch


class WithOwnTerm(PlainCaRI):
    """Half a nat of free information in each unit, and a group lasso on the columns."""

    def kl(self, mean: torch.Tensor, log_std: torch.Tensor, y: torch.Tensor) -> torch.Tensor:
        distance = (mean - self.prior_means[y]).square()
        by_unit = (0.5 * (distance + (2 * log_std).exp() - 1) - log_std).mean(dim=0)
        return by_unit.clamp(min=0.5).sum()

    def terms(self, batch: Batch) -> Terms:
        terms = super().terms(batch)
        terms["sparsity"] = self.trunk.weight.norm(dim=0).sum()
        return terms | {"loss": terms["loss"] + 0.01 * terms["sparsity"]}


class Edited(CaRI):
    name, model = "edited", WithOwnTerm


def make_data(rows: int, schema: Schema = COAT) -> Dataset:
    generator = np.random.default_rng(0)
    features = (generator.random((rows + 64, schema.features), np.float32) < 0.17).astype(
        np.float32
    )
    labels = (features[:, :8].sum(axis=1) + generator.normal(size=len(features)) > 2).astype(int)
    table = Rows.of(features, labels)
    # The plain loop does not validate at all, so the trainer gets only a token validation split.
    return Dataset("made-up", schema, table[:rows], table[rows:], {})


def make_runs(data: Dataset, epochs: int, norm: str = "2", kind: type[CaRI] = CaRI) -> list[Run]:
    method = partial(kind, beta=0.1, norm=norm, max_epochs=epochs, patience=epochs)
    return [Run(method(learning_rate=rate), data, s) for s in SEEDS for rate in LEARNING_RATES]


def seconds(work: Callable[[], object], device: torch.device) -> float:
    """On the CPU this is the process's own time, which leaves out waiting for a busy core."""
    clock = time.process_time if device.type == "cpu" else time.perf_counter
    started = clock()
    work()
    torch.ones(1, device=device).item()  # waits for the device
    return clock() - started


def plain_loop(runs: list[Run], kind: type[Model], device: torch.device) -> None:
    for run in runs:
        model = kind(run.method, run.data.schema).to(device)
        train_plain(model, run.data.train, run.method.max_epochs)


def race(
    name: str,
    loops: dict[str, Callable[[], object]],
    runs: list[Run],
    device: torch.device,
    rounds: int,
) -> dict[str, float]:
    """The loops take turns, so that a change in the machine's load falls on all of them."""
    rows = sum(run.method.max_epochs * len(run.data.train) for run in runs)
    times = [{path: seconds(work, device) for path, work in loops.items()} for _ in range(rounds)]
    figures = {}
    for path in loops:
        cost = statistics.median(each[path] for each in times)
        figures[f"{name}_{path}_us_per_row"] = 1e6 * cost / rows
        if not path.startswith("plain"):
            title = name if path == "stacked" else f"{name}_{path}"
            figures[f"{title}_speedup"] = statistics.median(t["plain"] / t[path] for t in times)
    return figures | {f"{name}_kflop_per_row": operations_per_row(runs[0]) / 1e3}


def operations_per_row(run: Run) -> float:
    """What the trainer spends in matrix products, counted as it runs."""
    with FlopCounterMode(display=False) as counter:
        (fit,) = train([run], device="cpu", progress=False)
    return counter.get_total_flops() / (fit.epochs * len(run.data.train))


def time_trainer(
    device: torch.device, norm: str, rounds: int, epochs: int, compile: bool = True
) -> dict[str, float]:
    coat, mnist, figures = make_data(COAT_ROWS), make_data(MNIST_ROWS, MNIST), {}
    cari, csg = (
        make_runs(coat, epochs, norm),
        [Run(CSG(max_epochs=epochs), mnist, s) for s in SEEDS],
    )

    def trainer(runs: list[Run], name: str = "") -> Callable[[], object]:
        """With a name it compiles, once for all stacks, as a long study does."""
        graphs = Graphs() if name and compile else None

        def work() -> list[object]:
            return list(train_stack(runs, device, graphs=graphs))

        started = time.perf_counter()
        work()
        if graphs is not None and not all(graphs.values()):
            raise RuntimeError(f"{name} could not be compiled; pass --no-compile")
        if graphs is not None:
            figures[f"{name}_compile_seconds"] = time.perf_counter() - started
        return work

    loops: dict[str, Callable[[], object]] = {
        "plain": partial(plain_loop, cari, ByAutograd, device),
        "stacked": trainer(cari, "cari"),
        "eager": trainer(cari),
        "own_term": trainer(make_runs(coat, epochs, norm, Edited), "cari_own_term"),
        "plain_closed_form": partial(plain_loop, cari, PlainCaRI, device),
    }
    figures |= race("cari", loops, cari, device, rounds)
    loops = {
        "plain": partial(plain_loop, csg, PlainCSG, device),
        "stacked": trainer(csg, "csg"),
        "eager": trainer(csg),
    }
    figures |= race("csg", loops, csg, device, rounds)
    rate = matmul_rate(device) / 1e9
    for name in ("cari", "csg"):
        limit = figures[f"{name}_kflop_per_row"] / rate
        figures[f"{name}_share_of_limit"] = limit / figures[f"{name}_stacked_us_per_row"]
    return dict(sorted(figures.items())) | {"matmul_gflops": rate}


def matmul_rate(device: torch.device) -> float:
    """Floating-point operations a second, in the best of 20 large products."""
    size = 768 if device.type == "cpu" else 8192
    matrix = torch.randn(size, size, device=device)
    return 2 * size**3 / min(seconds(lambda: matrix @ matrix, device) for _ in range(20))


def scaling(device: torch.device) -> dict[str, float]:
    """The cost of a row in one epoch of four runs, as the data grow."""
    figures = {}
    for rows in (100_000, 1_000_000):
        work = partial(train, make_runs(make_data(rows), 1)[:4], device=device, progress=False)
        figures[f"cari_us_per_row_at_{rows}"] = 1e6 * seconds(work, device) / (4 * rows)
    return figures

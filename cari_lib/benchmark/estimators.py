"""The estimators' time, memory and AUC on large tables, for `python -m cari_lib.benchmark`."""

import multiprocessing
import sys
import time
from concurrent.futures import ProcessPoolExecutor

import numpy as np
from scipy.special import expit
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.metrics import roc_auc_score

from cari_lib.tabular.estimators.cari import CaRIClassifier
from cari_lib.tabular.estimators.csg import CSGClassifier

COLUMNS, TEST_ROWS = 50, 20_000


def make_table(rows: int, seed: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Unscaled float64 columns, of which eight matter; the labels; and their true probabilities."""
    generator = np.random.default_rng(seed)
    table = generator.standard_normal((rows, COLUMNS))
    a, b, c, d, e, f, g, h = table.T[:8]
    logit = 1.5 * np.sin(2 * a) + b * c + 0.7 * (d**2 - 1) + np.tanh(e + f) + np.cos(2 * g) * h
    table *= np.logspace(-3, 3, COLUMNS)
    truth = expit(logit)
    return table, (generator.random(rows) < truth).astype(int), truth


def measure(rows: int, device: str, boosting: bool) -> dict[str, float]:
    """Fit each classifier at its defaults. The memory is the process's peak, table and all."""
    import resource  # not on Windows, where the rest of the benchmark still runs

    (X, y, _), (X_test, y_test, truth) = make_table(rows, seed=0), make_table(TEST_ROWS, seed=1)
    models = {
        "cari_classifier": CaRIClassifier(device=device),
        "csg_classifier": CSGClassifier(device=device),
    }
    if boosting:
        models["boosting"] = HistGradientBoostingClassifier(random_state=0)
    figures = {}
    for name, model in models.items():
        started, cpu_started = time.perf_counter(), time.process_time()
        model.fit(X, y)
        figures[f"{name}_seconds"] = time.perf_counter() - started
        figures[f"{name}_cpu_seconds"] = time.process_time() - cpu_started
        figures[f"{name}_auc"] = roc_auc_score(y_test, model.predict_proba(X_test)[:, 1])
    unit = 1 if sys.platform == "darwin" else 1024
    figures["peak_gigabytes"] = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / 1e9
    best = {"best_possible_auc": roc_auc_score(y_test, truth)}
    return {f"{name}_at_{rows}": value for name, value in figures.items()} | best


def measure_both_sizes(rows: int, device: str) -> dict[str, float]:
    """`rows`, and ten times as many, each in a fresh process so that its peak is its own."""
    context = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(1, context, max_tasks_per_child=1) as pool:
        small = pool.submit(measure, rows, device, boosting=True).result()
        return small | pool.submit(measure, 10 * rows, device, boosting=False).result()

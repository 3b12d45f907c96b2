"""Time the trainer against the plain loop, and the estimators on large tables."""

import argparse
import json
import platform

import torch

from cari_lib.attacks import NORMS
from cari_lib.benchmark.estimators import measure_both_sizes
from cari_lib.benchmark.trainer import scaling, time_trainer
from cari_lib.helpers.devices import describe_device, keep_freed_memory, one_thread, resolve_device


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
    parser.add_argument(
        "--no-compile", dest="compile", action="store_false", help="time every loop uncompiled"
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
        with one_thread():
            figures |= time_trainer(
                device, options.norm, options.rounds, options.epochs, options.compile
            )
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
    keep_freed_memory()  # as in a study's own worker, and for the plain loop too
    main()

"""Studies that take a moment, importable by subprocesses and Dask workers too."""

import multiprocessing
import os
import signal
import subprocess
import sys
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from types import SimpleNamespace
from typing import ClassVar

from cari_lib.methods import Base, CaRI
from cari_lib.robustness import Attack
from cari_lib.studies import Scoring, grid, run_study
from cari_lib.studies.baselines import Majority
from cari_lib.studies.trials import Job

TINY = {"hidden_size": 6, "code_size": 4, "batch_size": 32, "max_epochs": 3}
SCORING = Scoring((Attack(0.3, steps=2),))
CIRCUMSTANCES = ("commit", "finished", "seconds")


def tiny_grid(methods, seeds=1, scoring=SCORING, variant="", **options):
    return grid("synthetic", methods, seeds, scoring, variant, **{"rows": 80} | options)


def tiny_study():
    """Three stacks. In the first two, half of the runs finish early."""
    methods = [
        method(**TINY | {"max_epochs": epochs}, beta=beta, learning_rate=0.01 * epochs)
        for method, beta in ((Base, 0.0), (CaRI, 0.3))
        for epochs in (2, 4)
    ]
    return tiny_grid([*methods, Majority()], seeds=2)


def run(trials, folder=None, **how):
    return run_study(trials, folder, **{"device": "cpu", "progress": False} | how)


def key_of(trial, digest):
    """The key of the trial's record on data with that digest."""
    return Job.key.func(SimpleNamespace(identity=trial.describe(), digest=digest))


def measured(records):
    """The records in a fixed order, without what differs between two runs of one trial."""
    ordered = sorted(records, key=lambda record: record["key"])
    return [{name: r[name] for name in r if name not in CIRCUMSTANCES} for r in ordered]


@contextmanager
def python_process(code, *arguments):
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    command = [sys.executable, "-c", code, *map(str, arguments)]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(command, env=environment, text=True, **pipes) as process:
        try:
            yield process
        finally:
            process.kill()


@dataclass(frozen=True, kw_only=True)
class Fatal(Base):
    """Kills the first worker process that trains it, which leaves its id in the file `note`."""

    name: ClassVar[str] = "fatal"
    note: str = ""

    def backbone(self, schema):
        note = Path(self.note)
        if multiprocessing.parent_process() and not note.exists():
            note.write_text(str(os.getpid()))
            os.kill(os.getpid(), signal.SIGKILL)
        return super().backbone(schema)

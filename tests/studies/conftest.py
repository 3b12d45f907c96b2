import pytest
from tiny_studies import run, tiny_study

from cari_lib.studies import runner


@pytest.fixture(scope="session")
def unbroken():
    """The records of the tiny study, run in this process and never stopped."""
    return run(tiny_study())


@pytest.fixture
def trained(monkeypatch):
    """Collects every trial that is trained in this process."""
    trials, measure = [], runner.measure_stack

    def spy(stack, *how):
        trials.extend(job.trial for job in stack)
        return measure(stack, *how)

    monkeypatch.setattr(runner, "measure_stack", spy)
    return trials

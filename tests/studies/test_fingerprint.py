"""A fingerprint moves when the code's behaviour can, and only then."""

import subprocess
import sys

import pytest

from cari_lib.helpers.fingerprint import fingerprint

CELL = """
import functools
import numpy as np
import torch

WEIGHT = 0.5
OPTIONS = {"norms": {"a", "b", "c"}, "centre": np.zeros(2000)}
SCALE = torch.ones(2000)
data = "unrelated"

@functools.cache
def power():
    return 2

def penalty(z):
    return sum(value ** power() for value in z) if len(z) < 9 else penalty(z[:8])

class Net(torch.nn.Module):
    width = 8
    def forward(self, x):
        return super().forward(x).relu()

def make(offset):
    def loss(model, x, y, *, alpha=0.1):
        # a comment
        return WEIGHT * penalty(x.data) + offset + Net()(x) * SCALE + len(OPTIONS)
    return loss

loss = make(3)
"""


def of_cell(text):
    names = {"__name__": "__main__"}
    exec(text, names)
    return fingerprint(names["loss"])


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("WEIGHT = 0.5", "WEIGHT = 0.6"),
        ('"c"', '"d"'),
        ("np.zeros(2000)", "np.eye(2000)[1000]"),  # where a repr would show dots
        ("torch.ones(2000)", "torch.ones(2000).index_fill(0, torch.tensor(1000), 2)"),
        ("return 2", "return 3"),
        ("value **", "value *"),
        ("width = 8", "width = 9"),
        ("relu", "tanh"),
        ("alpha=0.1", "alpha=0.2"),
        ("make(3)", "make(4)"),
        ("+ offset", "- offset"),
    ],
)
def test_an_edit_to_anything_that_the_loss_reads_counts(old, new):
    assert CELL.count(old) == 1 and of_cell(CELL.replace(old, new)) != of_cell(CELL)


@pytest.mark.parametrize(
    ("old", "new"), [("# a comment", "# another\n\n"), ("unrelated", "changed"), ("0.5", "(.5)")]
)
def test_comments_layout_and_unread_names_do_not(old, new):
    assert of_cell(CELL.replace(old, new)) == of_cell(CELL)


def test_a_helper_in_the_users_own_module_counts(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    found = set()
    for body in ("1", "22"):
        (tmp_path / "my_helpers.py").write_text(f"def penalty(): return {body}")
        monkeypatch.delitem(sys.modules, "my_helpers", raising=False)
        found.add(of_cell("import my_helpers\ndef loss(): return my_helpers.penalty()"))
    assert len(found) == 2


@pytest.mark.slow
def test_another_process_agrees():
    code = f"{CELL}\nfrom cari_lib.helpers.fingerprint import fingerprint\nprint(fingerprint(loss))"
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)
    assert done.stdout.strip() == of_cell(CELL)

"""Models with random weights to attack, and their logits by no other route than calling them."""

import copy
import itertools
from dataclasses import replace

import numpy as np
import torch
from small_problems import make_data
from torch import nn

from cari_lib import Run
from cari_lib.datasets import Dataset, Rows, Schema
from cari_lib.training import Fit

GROUPS = ((2, 3, 4), (5,))


def table(classes=2, id_counts=()):
    """Two numbers, a one-hot block of three and a flag."""
    data = make_data(classes, id_counts, rows=120)

    def recode(rows):
        x = rows.features
        parts = x[:, :2], np.eye(3)[x[:, 2:5].argmax(axis=1)], x[:, 5:] > 0
        return Rows(np.hstack(parts).astype(np.float32), rows.ids, rows.labels)

    train_rows, validation, test = map(recode, data.splits.values())
    return Dataset("table", Schema(6, id_counts, classes), train_rows, validation, {"iid": test})


def untrained(method, data, seed=0, gain=3):
    """Random weights, large enough to bend, and test rows that carry the model's own labels."""
    run, rows = Run(method, data, seed), data.tests["iid"]
    fit = Fit(run, run.build().requires_grad_(False).eval())
    for parameter in fit.networks.parameters():
        parameter *= gain
    *_, last = (part for part in fit.networks.head.modules() if isinstance(part, nn.Linear))
    last.bias -= logits_of(fit, rows).mean(dim=0)[-len(last.bias) :]
    return fit, replace(rows, labels=logits_of(fit, rows).argmax(dim=1).numpy())


def opaque(fit):
    """The same network, which a hook keeps from being read as layers."""
    model = copy.deepcopy(fit.networks)
    model.head.register_forward_hook(lambda *_: None)
    return replace(fit, networks=model)


@torch.no_grad()
def logits_of(fit, rows, space="input"):
    x, ids = torch.tensor(rows.features).float(), torch.tensor(rows.ids) if rows.ids.size else None
    return (fit.networks.head(x) if space == "code" else fit.networks(x, ids)).double()


def excess(logits, labels):
    """Each class's logit less the true class's."""
    return logits - logits.gather(1, torch.tensor(labels)[:, None])


def margins(logits, labels):
    return -excess(logits, labels).scatter(1, torch.tensor(labels)[:, None], -torch.inf).amax(dim=1)


def close(actual, expected, atol=1e-4):
    torch.testing.assert_close(torch.as_tensor(actual), expected, atol=atol, rtol=1e-4)


def variants(rows, id_counts, changes):
    """Every valid way to change at most `changes` categories, and which rows it is open to."""
    for block, flag, *ids in itertools.product(np.eye(3), (0, 1), *map(range, id_counts)):
        x = rows.features.copy()
        x[:, 2:5], x[:, 5] = block, flag
        new_ids = np.tile(np.array(ids, int), (len(rows), 1))
        changed = [(x != rows.features)[:, group].any(axis=1) for group in map(list, GROUPS)]
        count = np.sum([*changed, *(new_ids != rows.ids).T], axis=0)
        yield Rows(x, new_ids, rows.labels), torch.tensor(count <= changes)

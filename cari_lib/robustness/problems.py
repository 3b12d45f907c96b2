"""From a model, some rows and a threat model to the layers and the region to examine."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from cari_lib.datasets.dataset import Rows, Schema
from cari_lib.methods.method import Networks
from cari_lib.robustness.chain import Layer, embeddings, encoder_layers, finish, head_layers
from cari_lib.robustness.region import Category, Region
from cari_lib.robustness.threat import Attack


class Problem(NamedTuple):
    layers: list[Layer]
    region: Region
    examples: Callable[[Tensor, Tensor], Rows]  # what a move and a choice make of the rows


def on_code(networks: Networks, rows: Rows, attack: Attack, reference: Rows) -> Problem:
    layers, z = head_layers(networks), _codes(networks, rows)
    unit = torch.eye(z.shape[1]).to(z)
    if attack.relative:
        unit = code_unit(_codes(networks, reference), attack.relative)
    region = Region(layers[0].affine(z), unit @ layers[0].weight.T, attack.beta, attack.norm)

    def examples(move: Tensor, choice: Tensor) -> Rows:
        return Rows((z + move @ unit).cpu().numpy(), rows.ids[:, :0], rows.labels)

    return Problem(layers, region, examples)


def code_unit(z: Tensor, relative: str) -> Tensor:
    """The matrix that turns a move in the ball into a perturbation of codes like `z`."""
    centred = z - z.mean(dim=0)
    covariance = centred.T @ centred / len(z)
    if relative == "spread":
        return covariance.diagonal().mean().sqrt() * torch.eye(z.shape[1]).to(z)
    variances, axes = torch.linalg.eigh(covariance)
    return axes * variances.clamp_min(0).sqrt() @ axes.T


def on_input(
    networks: Networks, schema: Schema, rows: Rows, attack: Attack, reference: Rows
) -> Problem:
    attack.check_columns(schema)
    encoder = encoder_layers(networks)
    weight = encoder[0].weight.T
    tables = embeddings(networks, schema.id_counts)
    features = torch.tensor(rows.features).to(weight)
    ids = torch.tensor(rows.ids, device=weight.device).long()
    vectors = [table[column] for table, column in zip(tables, ids.T, strict=True)]
    start = encoder[0].affine(torch.cat([features, *vectors], dim=1))
    _require_same_codes(encoder[-1].activate(finish(encoder, start[:256])), networks, rows[:256])

    still = {*attack.frozen, *(column for group in attack.groups for column in group)}
    moving = [column for column in range(schema.features) if column not in still]
    groups = [list(g) for g in attack.groups if attack.changes and not {*g} & {*attack.frozen}]
    free_ids = [c for c in range(len(tables)) if attack.changes and c not in attack.frozen_ids]
    if (attack.changes and not groups + free_ids) or (
        attack.beta and not (moving or attack.changes)
    ):
        raise ValueError(
            "this attack leaves nothing to change: beta needs a feature that is not frozen or in a "
            "group, and changes needs a group or an id column that is not frozen"
        )
    values = [np.unique(reference.features[:, group], axis=0) for group in groups]
    categories = [
        Category(torch.tensor(seen).to(weight) @ weight[group], features[:, group] @ weight[group])
        for group, seen in zip(groups, values, strict=True)
    ]
    id_weights = weight.split([schema.features, *(table.shape[1] for table in tables)])[1:]
    categories += [
        Category(tables[c] @ id_weights[c], vectors[c] @ id_weights[c]) for c in free_ids
    ]
    room = _room(features, attack)[:, :, moving] if attack.bounds else None
    changes = min(attack.changes, len(categories))
    region = Region(start, weight[moving], attack.beta, attack.norm, room, (*categories,), changes)

    def examples(move: Tensor, choice: Tensor) -> Rows:
        x, new_ids = rows.features.astype(float), rows.ids.copy()
        x[:, moving] += move.cpu().numpy()
        chosen = choice.T.cpu().numpy()
        for group, seen, value in zip(groups, values, chosen, strict=False):
            x[:, group] = np.where(value[:, None] < 0, x[:, group], seen[value])
        for column, value in zip(free_ids, chosen[len(groups) :], strict=True):
            new_ids[:, column] = np.where(value < 0, new_ids[:, column], value)
        return Rows(x, new_ids, rows.labels)

    return Problem(encoder + head_layers(networks), region, examples)


def _room(features: Tensor, attack: Attack) -> Tensor:
    """A value that is out of bounds already may stay where it is, but go no further out."""
    room = features.new_full((2, *features.shape), torch.inf)
    for column, low, high in attack.bounds:
        if low is not None:
            room[0, :, column] = features[:, column] - low
        if high is not None:
            room[1, :, column] = high - features[:, column]
    return room.clamp_min(0)


@torch.no_grad()
def _codes(networks: Networks, rows: Rows) -> Tensor:
    return torch.cat(networks.represent_rows(rows)[0], dim=2)[0].T.double()


def _require_same_codes(unrolled: Tensor, networks: Networks, rows: Rows) -> None:
    """A subclass may encode in its own way, and a certificate of another network is worthless."""
    real = _codes(networks, rows)
    if real.shape != unrolled.shape or (real - unrolled).norm() > 1e-3 * real.norm() + 1e-5:
        raise ValueError(
            f"{type(networks).__name__} does not encode as Base or CE does, so its input "
            "cannot be attacked; use space='code'"
        )

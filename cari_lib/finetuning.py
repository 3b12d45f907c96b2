"""Train CSG or one of its baselines end to end on images, backbone and all.

The objectives stay as they are. A method's networks take a flattened image for x, once the backbone
stands before their first layer and an image decoder replaces their last. Images are read from disk
a batch at a time.
"""

import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Generator, Tensor, nn
from torch.utils.checkpoint import checkpoint
from tqdm import tqdm

from cari_lib.datasets.albums import Split
from cari_lib.datasets.backbone import Backbone, normalise
from cari_lib.datasets.dataset import Schema
from cari_lib.datasets.images import SIDE, Picture
from cari_lib.helpers.checks import check_count
from cari_lib.helpers.devices import resolve_device
from cari_lib.methods import CE, Autoencoder
from cari_lib.methods.ce import Classifier
from cari_lib.training.metrics import score_logits

CHANNELS = (32, 32, 16, 8, 3)  # of the decoder, each at twice the side of the last
ENLARGEMENT = 2 ** (len(CHANNELS) - 1)
IMAGES_AT_ONCE = 2  # on a CPU; the backbone's activations take 85 MB for each
SMALLEST_CROP, GREY_SHARE = 0.7, 0.1


class ImageEncoder(nn.Module):
    """From 1 x pixel values x rows to 1 x features x rows."""

    def __init__(self, backbone: Backbone, side: int) -> None:
        super().__init__()
        self.backbone, self.side = backbone, side

    def forward(self, x: Tensor) -> Tensor:
        images = x[0].T.unflatten(1, (3, self.side, self.side))
        if x.device.type != "cpu":
            return self.backbone(images).T[None]
        # Computing the activations again costs a third more time, and saves gigabytes.
        parts = images.split(IMAGES_AT_ONCE)
        return torch.cat([checkpoint(self.backbone, p, use_reentrant=False) for p in parts]).T[None]


class ImageDecoder(nn.Module):
    """From 1 x hidden units x rows to 1 x pixel values x rows."""

    def __init__(self, inputs: int, side: int) -> None:
        super().__init__()
        first = CHANNELS[0], side // ENLARGEMENT, side // ENLARGEMENT
        self.layers = nn.Sequential(nn.Linear(inputs, math.prod(first)), nn.Unflatten(1, first))
        for before, after in zip(CHANNELS, CHANNELS[1:], strict=False):
            self.layers.extend([nn.ReLU(), nn.ConvTranspose2d(before, after, 4, 2, padding=1)])

    def forward(self, hidden: Tensor) -> Tensor:
        return self.layers(hidden[0].T).flatten(1).T[None]


class Finetuned(NamedTuple):
    networks: Classifier  # after the last epoch
    history: dict[str, list[float]]  # each epoch's mean loss and terms


def image_networks(method: CE, backbone: Backbone, classes: int, side: int) -> Classifier:
    """Draws the first weights from PyTorch's global generator."""
    if check_count("side", side) % ENLARGEMENT:
        raise ValueError(f"side must be a multiple of {ENLARGEMENT}, not {side}")
    schema = Schema(backbone.width, (), classes)
    networks: Any = method.build([method], schema, [torch.default_generator])
    networks.trunk = nn.Sequential(ImageEncoder(backbone, side), networks.trunk)
    if isinstance(method, Autoencoder):
        networks.output = ImageDecoder(method.hidden_size, side)
    # As the CSG authors do on PACS, batch normalisation keeps ImageNet's statistics.
    return networks.requires_grad_().eval()


def finetune(
    method: CE,
    split: Split,
    backbone: Backbone,
    seed: int = 0,
    *,
    side: int = SIDE,
    device: str = "auto",
    progress: bool = True,
) -> Finetuned:
    """Train by Adam for all `max_epochs`. This changes `backbone`, which joins the networks."""
    where = resolve_device(device)
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(check_count("seed", seed, low=0))
        networks = image_networks(method, backbone, len(split.album.classes), side).to(where)
    optimiser = torch.optim.Adam(
        networks.parameters(), method.learning_rate, weight_decay=method.weight_decay, fused=True
    )
    generator, history = Generator().manual_seed(seed), dict[str, list[float]]()
    for epoch in tqdm(range(method.max_epochs), method.name, unit="epoch", disable=not progress):
        steps = []
        for pictures, labels in _batches(method, split, generator):
            x = augment(read_images(pictures, side, where), generator).flatten(1).T[None]
            noise = torch.randn(1, networks.noise_size, len(pictures), generator=generator)
            terms = networks.terms(x, labels.to(where)[None], noise.to(where))
            terms["loss"].backward()
            optimiser.step()
            optimiser.zero_grad()
            steps.append(torch.cat(list(terms.values())).detach())
        for name, mean in zip(terms, torch.stack(steps).mean(dim=0).tolist(), strict=True):
            if not math.isfinite(mean):
                raise FloatingPointError(
                    f"{method.name}: {name} was not finite in epoch {epoch + 1}"
                )
            history.setdefault(name, []).append(mean)
    return Finetuned(networks.requires_grad_(False), history)


def _batches(
    method: CE, split: Split, generator: Generator
) -> Iterator[tuple[list[Picture], Tensor]]:
    """One epoch. A method that adapts also gets as many target images, and none of their labels."""

    def shuffled(places: np.ndarray) -> np.ndarray:
        return places[torch.randperm(len(places), generator=generator).numpy()]

    order = shuffled(split.train)
    partners = np.concatenate([shuffled(split.test) for _ in order[:: len(split.test)]])
    for first in range(0, len(order), method.batch_size)[: method.steps_per_epoch]:
        source = order[first : first + method.batch_size]
        target = partners[first : first + len(source) * method.adapts]
        yield split.pictures(np.r_[source, target]), torch.tensor(split.album.labels[source])


def read_images(pictures: Sequence[Picture], side: int, device: torch.device) -> Tensor:
    return normalise(torch.from_numpy(np.stack([p.pixels(side) for p in pictures])).to(device))


def augment(images: Tensor, generator: Generator) -> Tensor:
    """Crop each image to a random square, mirror half of them, and drain a few of colour."""
    area, across, down, mirror, grey = torch.rand(5, len(images), generator=generator).to(images)
    size, zero = (SMALLEST_CROP + (1 - SMALLEST_CROP) * area).sqrt(), torch.zeros_like(area)
    across, down = ((2 * place - 1) * (1 - size) for place in (across, down))
    maps = torch.stack([size.where(mirror < 0.5, -size), zero, across, zero, size, down], dim=1)
    grid = F.affine_grid(maps.view(-1, 2, 3), list(images.shape), align_corners=False)
    images = F.grid_sample(images, grid, padding_mode="border", align_corners=False)
    return images.mean(dim=1, keepdim=True).where(grey.view(-1, 1, 1, 1) < GREY_SHARE, images)


def score_images(
    networks: Classifier, split: Split, places: np.ndarray, side: int = SIDE
) -> dict[str, float]:
    """What `evaluate` gives for rows, for the images at these places."""
    device, logits = next(networks.parameters()).device, []
    for first in range(0, len(places), networks.shared.batch_size):
        pictures = split.pictures(places[first : first + networks.shared.batch_size])
        x = read_images(pictures, side, device).flatten(1).T[None]
        logits.append(networks.head(networks.encode(x)[2]).cpu())
    return score_logits(torch.cat(logits, dim=2), torch.tensor(split.album.labels[places])[None])

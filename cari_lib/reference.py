"""The loop that one would write for a single model, which the benchmark times the trainer by."""

import torch
from torch import Tensor, nn

from cari_lib.attacks import plain_pgd
from cari_lib.datasets.dataset import AdaptationDataset, Dataset, Rows
from cari_lib.methods import Model, PlainCaRI, PlainCSG
from cari_lib.training.batches import as_tensor, columns
from cari_lib.training.optimiser import stock_optimiser

__all__ = ["PlainCSG", "PlainCaRI", "plain_pgd", "train_plain", "train_plain_csg"]


class ByAutograd(PlainCaRI):
    """CaRI with PGD as it is usually written, and not in closed form."""

    def attack(self, head: nn.Module, z: Tensor, y: Tensor, sign: int) -> Tensor:
        beta, norm, steps = self.settings.beta, self.settings.norm, self.settings.attack_steps
        return z + plain_pgd(head, z, y, beta=beta, norm=norm, steps=steps, sign=sign)


def train_plain(model: Model, rows: Rows, epochs: int, target: Tensor | None = None) -> None:
    """Train with the method's own stock optimiser for `epochs` passes, with no validation."""
    settings, device = model.settings, model.steps.device
    table = {name: as_tensor(name, part, device) for name, part in columns(rows, settings).items()}
    optimiser = stock_optimiser(model.parameters(), settings.learning_rate, settings.update())
    for _ in range(epochs):
        for chosen in torch.randperm(len(rows), device=device).split(settings.batch_size):
            batch = {name: values[chosen] for name, values in table.items()}
            if target is not None:
                batch["target"] = target[torch.randint_like(chosen, len(target))]
            optimiser.zero_grad()
            model.loss(**batch).backward()
            optimiser.step()


def train_plain_csg(model: PlainCSG, data: Dataset, epochs: int) -> None:
    """The same on a data set, from which CSG-DA takes its target rows."""
    target = None
    if model.settings.adapts:
        if not isinstance(data, AdaptationDataset):
            raise ValueError(f"{model.settings.name} needs an AdaptationDataset, with target rows")
        target = as_tensor("target", data.target, model.steps.device)
    train_plain(model, data.train, epochs, target)

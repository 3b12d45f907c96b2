"""A method from a function."""

import inspect
from collections.abc import Callable
from dataclasses import field, make_dataclass
from typing import Any

from torch import Tensor, nn

from cari_lib.methods.method import Method
from cari_lib.methods.user import UserLoss
from cari_lib.studies.names import check_method_name


class EncoderAndHead(nn.Module):
    """The default model, which has the sizes of `Base`."""

    def __init__(self, inputs: int, classes: int) -> None:
        super().__init__()
        self.encoder = nn.Sequential(nn.Linear(inputs, 64), nn.ELU(), nn.Linear(64, 64))
        self.head = nn.Sequential(nn.Linear(64, 64), nn.ELU(), nn.Linear(64, classes))

    def forward(self, x: Tensor) -> Tensor:
        return self.head(self.encoder(x))


def register_loss(
    name: str,
    loss: Callable[..., Tensor],
    model: Callable[[int, int], nn.Module] = EncoderAndHead,
) -> type[Method]:
    """Make a method from `loss(model, x, y, **settings)`, and return its class of settings.

    x is rows x columns, and the loss returns one number. Its other parameters need defaults, and
    become settings beside `learning_rate` and the rest; one named `environment` instead gets each
    row's environment. `model(inputs, classes)` makes a module from x to logits. If that has an
    `encoder` and a `head`, predictions come from these two, and the encoder's output is the code.
    """
    check_method_name(name)
    if isinstance(model, nn.Module) or not callable(model):
        raise TypeError(
            "model must be a class or function that makes a module from (inputs, classes), "
            "so that every run starts afresh"
        )
    parameters = list(inspect.signature(loss).parameters.values())
    if len(parameters) < 3:
        raise TypeError(f"the loss of {name!r} must take (model, x, y)")
    settings = {p.name: p.default for p in parameters[3:] if p.name != "environment"}
    for setting, default in settings.items():
        if default is inspect.Parameter.empty:
            raise TypeError(f"the loss of {name!r} needs a default for its parameter {setting!r}")
        if hasattr(UserLoss, setting) or setting in ("name", "loss", "model"):
            raise ValueError(f"every method has a {setting!r}; give the loss's own another name")
    kind = make_dataclass(
        "".join(filter(str.isalnum, name.title())) or "Loss",
        [(setting, Any, field(default=default)) for setting, default in settings.items()],
        bases=(UserLoss,),
        namespace={
            "name": name,
            "loss": staticmethod(loss),
            "model": staticmethod(model),
            "reads_environment": any(p.name == "environment" for p in parameters[3:]),
        },
        frozen=True,
        kw_only=True,
    )
    kind.__module__ = "__main__"  # so Dask sends the class itself, not its name
    return kind

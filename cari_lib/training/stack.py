"""Training steps for ordinary modules: one after another, or all at once under `vmap`."""

import copy
import random
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.func import functional_call, vmap

from cari_lib.helpers.devices import seeded
from cari_lib.helpers.fingerprint import fingerprint
from cari_lib.methods.method import Batch, Model, Terms, Update, copy_of, predicting
from cari_lib.training.batches import GLOBALS, Tensors, stream_seed
from cari_lib.training.optimiser import StackOptimiser, stock_optimiser

Job = Callable[[Model, Batch], Any]  # what to ask of each model, on its own batch


def training_terms(model: Model, batch: Batch) -> Terms:
    augment = model.settings.augment
    target = None if batch.target is None else augment(batch.target)
    return model.terms(batch._replace(x=augment(batch.x), target=target))


def validation_logits(model: Model, batch: Batch) -> tuple[Tensor, Tensor]:
    logits, labels = model.validate(batch)
    return torch.stack(logits), labels


class OneByOne:
    """Models that are called directly, so that any code trains. The seed governs what it draws."""

    def __init__(self, models: Sequence[Model], update: Update, seed: int) -> None:
        self.models, self.update, self.seed, self.steps = list(models), update, seed, 0
        self.weights = [w for model in models for w in model.parameters() if w.requires_grad]
        self.optimiser = stock_optimiser(self.weights, models[0].settings.learning_rate, update)

    def train(self, batches: Iterable[Tensors]) -> Tensors:
        """A step on each batch. Returns the mean of each term, with one value a run."""
        history = []
        with seeded(stream_seed(self.seed, GLOBALS, self.steps), self.weights[0].device):
            for batch in batches:
                if self.steps == self.update.restart_at:
                    self.optimiser.state.clear()
                by_run = [self._backward(*pair) for pair in self._with_rows(batch)]
                self.optimiser.step()
                self.optimiser.zero_grad()
                self.steps += 1
                history.append({n: torch.stack([t[n].detach() for t in by_run]) for n in by_run[0]})
        return _means(history)

    def predict(self, job: Job, batch: Tensors) -> tuple[Tensor, ...]:
        with seeded(self.seed, self.weights[0].device), predicting(nn.ModuleList(self.models)):
            by_run = [job(*pair) for pair in self._with_rows(batch)]
        return tuple(map(torch.stack, zip(*by_run, strict=True)))

    def views(self, name: str) -> list[Tensor]:
        """The weights of that name, to change in place."""
        return [model.get_parameter(name).detach() for model in self.models]

    def _with_rows(self, batch: Tensors) -> Iterator[tuple[Model, Batch]]:
        for place, model in enumerate(self.models):
            yield model, Batch(**{name: values[place] for name, values in batch.items()})

    @torch.enable_grad()
    def _backward(self, model: Model, batch: Batch) -> Terms:
        terms = training_terms(model, batch)
        if not terms["loss"].requires_grad:
            raise TypeError(f"the loss of {model.settings.name!r} does not depend on the model")
        terms["loss"].backward()
        model.steps += 1
        return terms


class Stack:
    """Models of one shape, whose tensors become slices of tensors with a leading axis of runs.

    The first model's code runs for all. It finds each run's own numbers in its `settings`.
    """

    def __init__(self, models: Sequence[Model], update: Update, trained: list[str]) -> None:
        self.models, self.caller, self.steps = list(models), _Caller(models[0]), 0
        own = [_tensors(model) for model in models]
        self.trained = trained
        # Autograd gives a linear layer's gradient transposed, so its weight is held that way.
        linear = (m for m in models[0].modules() if isinstance(m, nn.Linear))
        wide = {id(layer.weight) for layer in linear if layer.out_features >= 16}
        self.transposed = {name for name in self.trained if id(own[0][name]) in wide}
        self.tied = len(own[0]) < len(_tensors(models[0], remove_duplicate=False))
        self.state = {
            name: torch.stack([self._turn(name, tensors[name].detach()) for tensors in own])
            for name in own[0]
        }
        self.varied = models[0].settings.varies_by_run
        for name in self.varied:
            values = [float(getattr(model.settings, name)) for model in models]
            self.state[name] = models[0].steps.new_tensor(values)
        self.update, self.differentiate = update, self.gradients
        rates = [model.settings.learning_rate for model in models]
        self.optimiser = StackOptimiser(self.weights, rates, update)
        self._share()

    @property
    def weights(self) -> list[Tensor]:
        return [self.state[name] for name in self.trained]

    def map(self, job: Job, state: Tensors, batch: Tensors) -> Any:
        def one_run(state: Tensors, batch: Tensors) -> Any:
            arguments = job, {name: state.pop(name) for name in self.varied}, Batch(**batch)
            return functional_call(self.caller, state, arguments, tie_weights=self.tied)

        state = {name: self._turn(name, tensor) for name, tensor in state.items()}
        if len(self.models) > 1:
            return vmap(one_run)(state, batch)
        # The last run to go on is twice as fast without `vmap`.
        found = one_run(
            *({name: t.squeeze(0) for name, t in part.items()} for part in (state, batch))
        )
        if isinstance(found, dict):
            return {name: value[None] for name, value in found.items()}
        return tuple(value[None] for value in found)

    @torch.enable_grad()
    def gradients(self, state: Tensors, batch: Tensors) -> tuple[list[Tensor], Terms]:
        weights = {name: state[name].detach().requires_grad_() for name in self.trained}
        terms = self.map(training_terms, state | weights, batch)
        found = torch.autograd.grad(terms["loss"].sum(), [*weights.values()])
        return [each.contiguous() for each in found], {k: v.detach() for k, v in terms.items()}

    def train(self, batches: Iterable[Tensors]) -> Tensors:
        """A step on each batch. Returns the mean of each term, with one value a run."""
        history = []
        for batch in batches:
            if self.steps == self.update.restart_at:
                self.optimiser.restart()
            gradients, terms = self.differentiate(self.state, batch)
            self.optimiser.step(gradients)
            self.steps += 1
            self.state["model.steps"] += 1
            history.append(terms)
        return _means(history)

    def predict(self, job: Job, batch: Tensors) -> tuple[Tensor, ...]:
        with predicting(self.caller):
            return self.map(job, self.state, batch)

    def views(self, name: str) -> list[Tensor]:
        """The weights of that name, to change in place."""
        return [self._turn(f"model.{name}", self.state[f"model.{name}"])]

    def keep(self, places: Sequence[int]) -> None:
        """Go on with these runs only."""
        self.models = [self.models[place] for place in places]
        self.state = {name: tensor[list(places)] for name, tensor in self.state.items()}
        self.optimiser.keep(places, self.weights)
        self._share()

    def _share(self) -> None:
        for place, model in enumerate(self.models):
            for name, tensor in _tensors(model).items():
                tensor.data = self._turn(name, self.state[name][place])

    def _turn(self, name: str, tensor: Tensor) -> Tensor:
        return tensor.mT if name in self.transposed else tensor


class _Caller(nn.Module):
    def __init__(self, model: Model) -> None:
        super().__init__()
        self.model = copy_of(model)

    def forward(self, job: Job, numbers: Tensors, batch: Batch) -> Any:
        vars(self.model.settings).update(numbers)
        return job(self.model, batch)


def make_stack(models: Sequence[Model], update: Update, example: Tensors) -> Stack | None:
    """None if the models must train one by one, because `vmap` would refuse or change their code.

    That is so if they draw random numbers, branch on a tensor, keep anything outside their buffers,
    or differ in more than their tensors.
    """
    with seeded(0, models[0].steps.device):
        try:
            if any(plain_state(model) != plain_state(models[0]) for model in models[1:]):
                return None
            first = Batch(**{name: values[0] for name, values in example.items()})
            stack = Stack(models, update, _rehearse(models[0], first))
            few = {name: values[:2] for name, values in example.items()}
            state = {name: values[:2].clone() for name, values in stack.state.items()}
            stack.gradients(state, few)
            with predicting(stack.caller):
                stack.map(validation_logits, state, few)
        except Exception:  # a true fault comes up again when a model trains alone
            return None
    return stack


def plain_state(model: Model) -> list[Any]:
    """All that a model holds, but its settings and the values of its parameters and buffers."""
    shapes = [(name, tensor.shape, tensor.dtype) for name, tensor in _tensors(model).items()]
    return shapes + [
        (name, value.tolist() if isinstance(value, Tensor | np.ndarray) else copy.copy(value))
        for part in model.modules()
        for name, value in vars(part).items()
        if name not in _MODULE_S_OWN and not (part is model and name == "settings")
        if not name.endswith("hooks") or value
    ]


_MODULE_S_OWN = {name for name in vars(nn.Module()) if not name.endswith("hooks")}


def _rehearse(model: Model, batch: Batch) -> list[str]:
    """The weights that the loss reaches, which are those that PyTorch's optimisers would move."""
    model = copy_of(model)
    buffers = list(model.buffers())

    def traces() -> list[Any]:
        draws = random.getstate(), np.random.get_state()[1].tolist(), np.random.get_state()[2:]  # type: ignore[index]
        same = [new is old for new, old in zip(model.buffers(), buffers, strict=True)]
        return [draws, same, plain_state(model), fingerprint(type(model.settings))]

    before = traces()
    with torch.enable_grad():
        training_terms(model, batch)["loss"].backward()
    if traces() != before:
        raise ValueError("the loss leaves a trace outside the model's buffers")
    return [name for name, tensor in _tensors(model).items() if tensor.grad is not None]


def _tensors(model: Model, **how: Any) -> Tensors:
    return dict([*model.named_parameters("model", **how), *model.named_buffers("model", **how)])


def _means(history: Sequence[Terms]) -> Tensors:
    names = dict.fromkeys(name for terms in history for name in terms)
    return {n: torch.stack([terms[n] for terms in history if n in terms]).mean(0) for n in names}

"""From a method and rows to weights."""

from cari_lib.training.loop import Fit, plan_stacks, train, train_stack
from cari_lib.training.stack import Run

__all__ = ["Fit", "Run", "plan_stacks", "train", "train_stack"]

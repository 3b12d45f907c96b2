"""From a method and rows to weights."""

from cari_lib.training.batches import Run
from cari_lib.training.loop import Fit, plan_stacks, train, train_stack
from cari_lib.training.metrics import score_logits

__all__ = ["Fit", "Run", "plan_stacks", "score_logits", "train", "train_stack"]

"""CaRI and CSG for one model, in ordinary PyTorch.

The chapters teach from these files, the tests hold the stacked trainer equal to them, and the
benchmark times against them. They stay plain: modules, autograd and the stock optimisers.
"""

from cari_lib.reference.cari import PlainCaRI, plain_pgd, train_plain
from cari_lib.reference.cari import two_layers as two_layers
from cari_lib.reference.csg import PlainCSG, train_plain_csg

__all__ = ["PlainCSG", "PlainCaRI", "plain_pgd", "train_plain", "train_plain_csg"]

"""The methods. Each is a frozen dataclass of settings, whose `model` is a module with its loss."""

from cari_lib.methods.adaptation import CDAN, DAN, DANN, MDD
from cari_lib.methods.cari import IB, RCVAE, Base, CaRI, PlainCaRI
from cari_lib.methods.causal import Causal, Contrast, Oracle, PlainContrast
from cari_lib.methods.ce import CE
from cari_lib.methods.cnbb import CNBB
from cari_lib.methods.csg import CSG, CSGDA, Autoencoder, CSGInd, PlainCSG, bound_terms
from cari_lib.methods.invariance import IRM, GroupDRO, VREx
from cari_lib.methods.method import Batch, Method, Model, Terms

# By name, in the order of every table and figure.
METHODS: dict[str, type[Method]] = {
    method.name: method
    for family in (
        (Base, IB, RCVAE, CaRI),
        (CE, CNBB, Autoencoder, CSG, CSGInd, DANN, DAN, CDAN, MDD, CSGDA),
        (IRM, VREx, GroupDRO, Causal, Contrast, Oracle),
    )
    for method in family
}
# The classifiers without a network come first.
LABELS = {
    "majority": "Majority class",
    "logistic": "Logistic regression",
    "boosting": "Gradient boosting",
}
LABELS |= {name: method.label for name, method in METHODS.items()}

__all__ = [
    "CDAN", "CE", "CNBB", "CSG", "CSGDA", "DAN", "DANN", "IB", "IRM", "LABELS", "MDD", "METHODS",
    "RCVAE", "Autoencoder", "Base", "Batch", "CSGInd", "CaRI", "Causal", "Contrast", "GroupDRO",
    "Method", "Model", "Oracle", "PlainCSG", "PlainCaRI", "PlainContrast", "Terms",
    "VREx", "bound_terms",
]  # fmt: skip

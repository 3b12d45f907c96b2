"""The library under the book *Causal Representation Learning*."""

from importlib import import_module
from typing import Any

# Imported on first use, so that the exact theory tools load without PyTorch.
_MODULES = {
    "Attack": "evaluation",
    "Autoencoder": "methods",
    "Base": "methods",
    "CDAN": "methods",
    "CE": "methods",
    "CNBB": "methods",
    "CSG": "methods",
    "CSGDA": "methods",
    "CSGInd": "methods",
    "CaRI": "methods",
    "DAN": "methods",
    "DANN": "methods",
    "IB": "methods",
    "MDD": "methods",
    "RCVAE": "methods",
    "Run": "training",
    "encode": "evaluation",
    "evaluate": "evaluation",
    "load_dataset": "datasets",
    "load_reported": "reported",
    "load_results": "results",
    "train": "training",
}

__all__ = list(_MODULES)


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'cari_lib' has no attribute {name!r}")
    return getattr(import_module(f"cari_lib.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return __all__

"""Exact tools for the theory chapters. They need NumPy only, and measure information in nats."""

from cari_lib.theory.examples import four_bit_model, four_bit_twin, noisy_copy
from cari_lib.theory.finite import FiniteModel, Joint
from cari_lib.theory.information import entropy, kl_divergence, mutual_information

__all__ = [
    "FiniteModel",
    "Joint",
    "entropy",
    "four_bit_model",
    "four_bit_twin",
    "kl_divergence",
    "mutual_information",
    "noisy_copy",
]

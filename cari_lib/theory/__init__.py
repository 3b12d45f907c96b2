"""Exact tools for the theory chapters. They need NumPy only, and measure information in nats."""

from cari_lib.theory.bottleneck import BottleneckCurve, bottleneck_curve
from cari_lib.theory.encoders import Encoders, enumerate_encoders, sufficient_statistic
from cari_lib.theory.examples import four_bit_model, four_bit_twin, noisy_copy
from cari_lib.theory.finite import FiniteModel, Joint
from cari_lib.theory.information import entropy, kl_divergence, mutual_information

__all__ = [
    "BottleneckCurve",
    "Encoders",
    "FiniteModel",
    "Joint",
    "bottleneck_curve",
    "entropy",
    "enumerate_encoders",
    "four_bit_model",
    "four_bit_twin",
    "kl_divergence",
    "mutual_information",
    "noisy_copy",
    "sufficient_statistic",
]

"""The methods. Each is a frozen dataclass of settings that builds its own networks."""

from cari_lib.methods.cari import IB, RCVAE, Base, CaRI
from cari_lib.methods.method import Method

__all__ = ["IB", "RCVAE", "Base", "CaRI", "Method"]

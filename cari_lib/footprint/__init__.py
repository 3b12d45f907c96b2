"""The directions in which a label moves its effects, and their removal."""

from cari_lib.footprint.estimate import Footprint, find_footprint

__all__ = ["Footprint", "find_footprint"]

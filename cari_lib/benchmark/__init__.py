"""Timings: `python -m cari_lib.benchmark`."""

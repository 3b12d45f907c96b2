"""Exact tools for checking theorems. They need NumPy only and know nothing of training."""

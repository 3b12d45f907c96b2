"""Checks of arguments, devices, and files."""

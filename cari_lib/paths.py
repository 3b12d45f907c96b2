"""Where the published numbers and the stored results are."""

from pathlib import Path

__all__: list[str] = []

PACKAGE_DIR = Path(__file__).resolve().parent

# A wheel carries the folder inside the package; a checkout has it beside the package.
DATA_DIR = PACKAGE_DIR / "data" if (PACKAGE_DIR / "data").is_dir() else PACKAGE_DIR.parent / "data"

"""Where the published numbers and the stored results are, and writing a file in one step."""

import os
from pathlib import Path

PACKAGE_DIR = Path(__file__).resolve().parents[1]

# A wheel carries the folder inside the package; a checkout has it beside the package.
DATA_DIR = PACKAGE_DIR / "data" if (PACKAGE_DIR / "data").is_dir() else PACKAGE_DIR.parent / "data"


def write_whole(path: Path, content: bytes, partial: Path) -> None:
    """Write to `partial` and rename it, so a reader or a crash finds the old file or the new."""
    try:
        with partial.open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)

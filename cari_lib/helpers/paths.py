"""Where the published numbers and the stored results are, and writing a file in one step."""

import os
import secrets
from pathlib import Path

PACKAGE_DIR = Path(__file__).resolve().parents[1]

# A wheel carries the folder inside the package; a checkout has it beside the package.
DATA_DIR = PACKAGE_DIR / "data" if (PACKAGE_DIR / "data").is_dir() else PACKAGE_DIR.parent / "data"


def write_whole(path: Path, content: bytes) -> None:
    """Write beside `path` and rename, so a reader or a crash finds the old file or the new."""
    path = path.resolve()  # a link stays a link
    partial = path.with_name(f".{secrets.token_hex(8)}{path.suffix}.partial")
    try:
        with partial.open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)

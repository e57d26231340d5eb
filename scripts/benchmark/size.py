"""How much an installation takes on disk."""

import subprocess
import sys
import tempfile
import venv
from pathlib import Path


def installed_megabytes() -> float:
    """All files of a new environment after `pip install .`, with their bytecode, and without pip itself."""
    with tempfile.TemporaryDirectory() as folder:
        venv.create(folder, symlinks=True)
        pip = [sys.executable, "-m", "pip", "--python", f"{folder}/bin/python"]
        subprocess.run([*pip, "install", "--quiet", Path(__file__).parents[2]], check=True)
        return sum(path.lstat().st_size for path in Path(folder).rglob("*")) / 1e6

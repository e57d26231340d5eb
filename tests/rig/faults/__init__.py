"""The fault harness: sessions work while things break around them, and afterwards nothing may be missing."""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from rig.faults import sandbox


def run(*, declarations, kills, seed, timeout=None):
    """Returns the run's figures. `problems` lists every promise that jth broke."""
    with tempfile.TemporaryDirectory(prefix="jth-faults-") as root:
        done = subprocess.run(
            [*sandbox.UNSHARE, sys.executable, "-m", __name__, root, str(declarations), str(kills), str(seed)],
            env={"HOME": f"{root}/home", "PATH": os.environ["PATH"], "PYTHONPATH": str(Path(__file__).parents[2])},
            cwd="/",
            stdout=subprocess.PIPE,
            check=True,
            timeout=timeout,
        )
    return json.loads(done.stdout)

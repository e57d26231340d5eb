"""A throw-away home with one project in it, for the scripts in this folder."""

import json
import os
import shutil
import subprocess
import sysconfig
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

JTH = str(Path(sysconfig.get_path("scripts"), "jth"))
_PERSONAL = ("JTH_", "EMBEDDING_", "CODEX_", "CLAUDE_", "UV_TOOL_", "XDG_", "PYTHONDONTWRITEBYTECODE")


@contextmanager
def scratch_project(name: str) -> Iterator[Path]:
    """Move this process into the project. Afterwards, stop all that jth started and remove its files."""
    home = Path(tempfile.mkdtemp(prefix="jth-")).resolve()
    for variable in os.environ.keys() - without_personal_settings().keys():
        del os.environ[variable]
    os.environ.setdefault("HF_HOME", str(Path(__file__).resolve().parents[1] / ".cache" / "huggingface"))
    os.environ["HOME"] = str(home)
    (home / name).mkdir()
    os.chdir(home / name)
    try:
        yield home / name
    finally:
        os.chdir("/")
        subprocess.run([JTH, "db", "stop"], stdout=subprocess.DEVNULL, check=True)
        remove_home(home)


def without_personal_settings() -> dict[str, str]:
    return {name: value for name, value in os.environ.items() if not name.startswith(_PERSONAL)}


def remove_home(home: Path) -> None:
    shutil.rmtree((home / ".jth" / "pg").resolve(), ignore_errors=True)  # root's lies outside the home
    shutil.rmtree(home)


def jth(*arguments: str, stdin: str = "") -> dict:
    done = subprocess.run([JTH, *arguments], input=stdin, stdout=subprocess.PIPE, encoding="utf-8", check=True)
    return json.loads(done.stdout or "{}")

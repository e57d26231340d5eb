"""Installs the committed jth in every supported way, each into a fresh home, and runs its main job there.

    .venv/bin/python scripts/check_installs.py python3.11 python3.15

It needs `git`, `uv` and the network. As root it does everything twice, the second time as `nobody`, who must be able
to run those programs. It prints a row for each way, and exits 1 if any failed.
"""

import argparse
import itertools
import json
import os
import pwd
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from play_example import TRANSCRIPT, stop_event

from scratch import remove_home, without_personal_settings

ROOT = Path(__file__).resolve().parents[1]
SOURCES = ("wheel", "sdist", "git")
INSTALLERS = ("pip", "uv")


class FailedError(Exception):
    pass


class Person:
    """An account with a fresh home. Downloads, the model among them, are cached beside that home."""

    def __init__(self, account: pwd.struct_passwd, folder: Path) -> None:
        self.home = folder / "home"
        self.project = self.home / "shop"
        self._as = {"user": account.pw_uid, "group": account.pw_gid, "extra_groups": []} if os.geteuid() == 0 else {}
        self._environment = without_personal_settings() | {
            "HOME": str(self.home),
            "XDG_CACHE_HOME": str(folder / "cache"),
            "HF_HOME": str(folder / "cache" / "huggingface"),
        }
        for command in (["mkdir", "-m", "700", self.home], ["git", "init", "--quiet", self.project]):
            self.run(*command, cwd=folder)

    def run(self, *command: object, stdin: str = "", cwd: Path | None = None) -> str:
        options = {"input": stdin, "cwd": cwd or self.project, "env": self._environment, **self._as}
        done = subprocess.run(list(map(str, command)), capture_output=True, encoding="utf-8", **options)
        if done.returncode:
            raise FailedError(f"{' '.join(map(str, command))}: {(done.stderr or done.stdout)[-2000:]}")
        return done.stdout


def build(folder: Path, account: pwd.struct_passwd) -> dict[str, str]:
    """What to tell an installer, for each kind of source."""
    subprocess.run(["git", "clone", "--quiet", "--no-hardlinks", ROOT, clone := folder / "jth"], check=True)
    subprocess.run(["uv", "build", "--quiet", "--out-dir", folder, clone], check=True)
    for path in (folder, *folder.rglob("*")):
        os.chown(path, account.pw_uid, -1, follow_symlinks=False)
    [wheel], [sdist] = folder.glob("*.whl"), folder.glob("*.tar.gz")
    return {"wheel": str(wheel), "sdist": str(sdist), "git": f"git+{clone.as_uri()}"}


def install(person: Person, installer: str, python: str, source: str) -> tuple[Path, int]:
    """Returns the `jth` command, and the bytes that were in its environment before."""
    if installer == "uv":
        person.run("uv", "tool", "install", "--compile-bytecode", "--python", python, source)
        return person.home / ".local/bin/jth", 0
    person.run(python, "-m", "venv", venv := person.home / "venv")
    before = on_disk(venv)
    person.run(venv / "bin/pip", "install", source)
    return venv / "bin/jth", before


def main_job(person: Person, jth: Path) -> None:
    def call(*arguments: str) -> dict:
        return json.loads(person.run(jth, *arguments))

    def hook(event: dict) -> str:
        """By the command line that `init` wrote, as a host runs it."""
        installed = json.loads((person.project / ".codex/hooks.json").read_text())["hooks"][event["hook_event_name"]]
        return person.run("sh", "-c", installed[0]["hooks"][0]["command"], stdin=json.dumps(event))

    def expect(what: str, holds: object, seen: object) -> None:
        if not holds:
            raise FailedError(f"{what}: {seen}")

    expect("init", (connected := call("init", "--yes", "--host", "codex"))["embedder"]["ready"], connected)
    transcript = shutil.copy(TRANSCRIPT, person.home)
    hook(stop_event() | {"transcript_path": transcript})
    expect("the Stop hook", (status := call("memo", "work"))["counts"]["complete"] == 1, status)
    prompt = {"hook_event_name": "UserPromptSubmit", "session_id": "next", "prompt": "Which port do the tests need?"}
    expect("the prompt hook", "port 6432" in (context := hook(prompt)), context)
    found = call("memo", "search", "安装依赖用什么工具？")
    expect("search by meaning", any("pnpm" in hit["content"] for hit in found["results"]), found)
    for command in (["doctor"], ["memo", "doctor"]):
        call(*command)
    person.run(jth, "mcp")


def on_disk(*folders: Path) -> int:
    """As `du` counts: whole blocks, and a file with several hard links once."""
    found = (path.lstat() for folder in folders for path in folder.rglob("*"))
    return sum({(each.st_dev, each.st_ino): each.st_blocks * 512 for each in found}.values())


def check(person: Person, installer: str, python: str, source: str) -> str:
    jth = None
    try:
        jth, before = install(person, installer, python, source)
        main_job(person, jth)
        environment, cluster = jth.resolve().parents[1], person.home / ".jth/pg"
        programs = on_disk(environment, *cluster.glob("[0-9]*")) - before
        return f"ok | {programs / 1e6:.0f} | {on_disk(cluster / 'data') / 1e6:.0f}"
    except FailedError as error:
        print(error, file=sys.stderr)
        return "FAILED | |"
    finally:
        if jth:
            person.run(jth, "db", "stop")
        remove_home(person.home)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("pythons", nargs="+", metavar="PYTHON")
    parser.add_argument("--source", choices=SOURCES, action="append", help="only this; repeatable")
    parser.add_argument("--installer", choices=INSTALLERS, action="append", help="only this; repeatable")
    options = parser.parse_args()
    accounts = [pwd.getpwuid(os.geteuid()), *([pwd.getpwnam("nobody")] if os.geteuid() == 0 else [])]
    ways = list(itertools.product(options.pythons, options.installer or INSTALLERS, options.source or SOURCES))

    print("| Account | Python | Installer | Source | Main job | Installed MB | Database MB |\n" + "|---" * 7 + "|")
    outcomes = []
    for account in accounts:
        with tempfile.TemporaryDirectory(prefix="jth-") as scratch:
            sources = build(folder := Path(scratch).resolve(), account)
            for python, installer, source in ways:
                version = subprocess.check_output([python, "--version"], text=True).split()[1]
                outcomes.append(check(Person(account, folder), installer, python, sources[source]))
                print(f"| {account.pw_name} | {version} | {installer} | {source} | {outcomes[-1]} |", flush=True)
    sys.exit(not all(outcome.startswith("ok") for outcome in outcomes))


if __name__ == "__main__":
    main()

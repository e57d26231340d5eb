"""Fuzz jth's parsers with atheris (`pip install atheris`), each against its promises in tests/rig/promises.py."""

import subprocess
import sys
import tempfile
from pathlib import Path

import atheris
import click

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests"))

PARSERS = {
    "jth": ["block", "jsonl", "masking", "text", "times"],
    "jth.hosts": ["claude.transcript", "codex.transcript", "transcripts"],
    "jth.memo": ["checks", "claims", "declaration", "drafts", "evidence", "quotes"],
    "jth.search": ["frames", "terms"],
}

with atheris.instrument_imports(include=[f"{package}.{name}" for package in PARSERS for name in PARSERS[package]]):
    import jth.hosts.claude.transcript
    import jth.hosts.codex.transcript  # noqa: F401  (jth imports these two on demand, too late to be instrumented)
    from rig import promises

TARGETS = {promise.__name__.removeprefix("of_"): promise for promise in promises.EXAMPLES}


@click.command(help=__doc__, context_settings={"show_default": True})
@click.option("--seconds", default=40, help="For each parser.")
@click.option("--seed", default=1)
@click.option("--only", type=click.Choice(list(TARGETS)), help="Fuzz one parser.")
@click.option("--corpus", type=click.Path(file_okay=False, path_type=Path), hidden=True)
def main(seconds: int, seed: int, only: str | None, corpus: Path | None) -> None:
    if only and corpus:
        fuzz(only, corpus, seconds, seed)
    failures = 0
    for name in [only] if only else TARGETS:
        with tempfile.TemporaryDirectory() as folder:  # libFuzzer ends its process, so each gets its own
            options = [f"--seconds={seconds}", f"--seed={seed}", f"--only={name}", f"--corpus={folder}"]
            done = subprocess.run(
                [sys.executable, __file__, *options], capture_output=True, text=True, errors="replace"
            )
        failures += bool(done.returncode)
        summary = [line for line in done.stderr.splitlines() if "\tDONE" in line]
        print(name, done.stdout + done.stderr[-2_000:] if done.returncode else summary[0], flush=True)
    sys.exit(bool(failures))


def fuzz(name: str, corpus: Path, seconds: int, seed: int) -> None:
    """A failing input is left in the current folder."""
    promise = TARGETS[name]
    for number, example in enumerate(promises.EXAMPLES[promise]):
        (corpus / str(number)).write_text(example, encoding="utf-8")
    options = [
        f"-max_total_time={seconds}",
        f"-seed={seed}",
        "-max_len=2048",
        "-len_control=0",
        "-timeout=20",
        str(corpus),
    ]
    atheris.Setup([name, *options], lambda data: promise(data.decode(errors="surrogateescape")))
    atheris.Fuzz()


main()

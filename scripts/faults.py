"""A long run of the fault harness. It needs Linux, and the `test` extra."""

import json
import sys
from pathlib import Path

import click

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests"))

from rig import faults


@click.command(help=__doc__, context_settings={"show_default": True})
@click.option("--declarations", default=10_000)
@click.option("--kills", default=200)
@click.option("--seed", default=1)
def main(**plan: int) -> None:
    if not faults.sandbox.is_available():
        raise click.ClickException(f"This needs `ip`, and leave to run `{' '.join(faults.sandbox.UNSHARE)}`.")
    figures = faults.run(**plan)
    print(json.dumps(figures, indent=2))
    sys.exit(bool(figures["problems"]))


main()

"""Results as people see them on a terminal. A view is a function of one of these modules, asked for by its name."""

from rich.console import Console

from jth.cli.views import entries, installation, parts, payoff, upkeep


def show(name: str, result: parts.Result) -> None:
    modules = (entries, installation, parts, payoff, upkeep)
    view = next(getattr(module, name) for module in modules if hasattr(module, name))
    console = Console(highlight=False)
    for part in view(result):
        console.print(part)
    for warning in result.get("warnings", ()):
        Console(stderr=True).print(parts.plain(warning, "yellow"))

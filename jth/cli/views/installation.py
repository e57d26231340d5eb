"""The installation on a terminal: projects, hosts, and the doctors' findings."""

from rich.text import Text

from jth.cli.views.parts import Result, View, cell, grid, local_time, plain, table, tag


def projects(result: Result) -> View:
    rows = [
        (
            plain(each["id"]),
            f"{each['entries']:,}",
            cell(each["business_ids"]),
            cell(each["folders"] + each["remotes"]),
        )
        for each in result["results"]
    ]
    yield (
        table(("project", "entries", "businesses", "where"), rows)
        if rows
        else "No projects yet. Run `jth init` in one."
    )


def report(result: Result) -> View:
    rows = [
        (
            tag(check["status"]),
            check["name"],
            Text.assemble(plain(check["detail"]), plain(f"\n→ {check['mend']}" if check["mend"] else "", "cyan")),
        )
        for check in result["checks"]
    ]
    yield table(("", "check", "finding"), rows)


def host(result: Result) -> View:
    rows = [
        (event, cell(hook["installed"]), cell(hook["trusted"]), local_time(hook["last_fired_at"]) or "never")
        for event, hook in result["hooks"].items()
    ]
    yield table(("hook", "installed", "trusted", "last fired"), rows)
    yield f"Last capture: {local_time(result['last_capture_at']) or 'never'}."
    if result["outdated"]:
        yield Text(f"`jth install` would update {', '.join(result['outdated'])}.", "yellow")


def welcome(result: Result) -> View:
    database, embedder = result["database"], result["embedder"]
    where = "embedded" if database["managed"] else f"{database['database']} on {database['host']}"
    hooks = [
        (
            each["host"],
            "hooks, MCP server and skills installed"
            + {True: ", trusted", False: ", not trusted yet", None: ""}[each["trusted"]],
        )
        for each in result["hosts"]
    ]
    yield grid(
        [
            ("project", f"{result['project']} ({result['root']})"),
            ("database", f"{where}, PostgreSQL {database.get('postgresql')}"),
            ("embedder", embedder["model"] + ("" if embedder["ready"] else " (not ready)")),
            ("settings", result["settings_file"]),
            *hooks,
        ]
    )
    yield from (plain(note, "dim") for note in result["notes"])
    yield plain(f"\n{result['next']}", "bold")


def members(result: Result) -> View:
    rows = [
        (
            plain(each["name"]),
            cell(each["viewers"]),
            cell(each["businesses"]),
            cell("all" if each["all_projects"] else each["projects"]),
        )
        for each in result["results"]
    ]
    yield table(("member", "viewers", "businesses", "projects"), rows) if rows else "There are no members."
    yield plain(f"The administrator is the role {result['administrator']}.")

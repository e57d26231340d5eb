"""Projects in the database: naming a checkout's project, listing them, and renaming one."""

import msgspec

from jth import bindings, files
from jth.db import members, roles
from jth.db.connection import Connection, insert, scalar
from jth.errors import AccessError, InputError, NotFoundError
from jth.memo import counters, ids
from jth.memo.evidence import Origin
from jth.memo.store import Store
from jth.records import Project

# A project exists once it is connected, or once something is remembered for it.
_PROJECTS = """
    SELECT id, coalesce(p.business_ids, '{}') AS business_ids,
        ARRAY(
            SELECT substr(origin, 8) FROM jt_memo.project_origins
            WHERE project_id = known.id AND starts_with(origin, 'remote:') ORDER BY 1
        ) AS remotes,
        (
            SELECT coalesce(sum((
                SELECT entries FROM jt_memo.scope_totals WHERE scope_id = s.id ORDER BY recorded_at DESC LIMIT 1
            )), 0)::bigint
            FROM jt_memo.scopes s WHERE s.scope = 'project' AND known.id = ANY(s.project_ids)
        ) AS entries
    FROM (SELECT id FROM jt_memo.projects UNION SELECT unnest(project_ids) FROM jt_memo.scopes) known
    LEFT JOIN jt_memo.projects p USING (id) ORDER BY id
"""


def recognise(connection: Connection, origins: list[str]) -> str | None:
    found: str | None = scalar(
        connection,
        "SELECT project_id FROM unnest(%s::text[]) WITH ORDINALITY asked (origin, place)"
        " JOIN jt_memo.project_origins USING (origin) ORDER BY place LIMIT 1",
        [origins],
    )
    return found


def free_name(connection: Connection, name: str, salt: str) -> str:
    """The folder's name, unless an unrelated repository has it."""
    name = "".join(character for character in name if character.isprintable()).strip()[:90] or "project"
    candidate = name
    while scalar(connection, "SELECT 1 FROM jt_memo.project_origins WHERE project_id = %s", [candidate]):
        candidate = f"{name}-{files.digest(salt, candidate)[:6]}"
    return candidate


def register(connection: Connection, project: str, businesses: list[str], origins: list[str]) -> list[str]:
    """Record a project, and return all of its businesses. Its first origin is the checkout's own."""
    if connection.is_member and not scalar(connection, "SELECT jt_memo.has_all_projects()"):
        known = _as_given(connection, project, businesses)
    else:
        known = members.link_project(connection, project, businesses)
    own = [origin for place, origin in enumerate(origins) if place == 0 or origin.startswith("folder:")]
    connection.execute("DELETE FROM jt_memo.project_origins WHERE origin = ANY(%s)", [own])
    rows = [{"origin": origin, "project_id": project} for origin in origins]
    insert(connection, "project_origins", rows, skip_known=True)
    return known


def _as_given(connection: Connection, project: str, businesses: list[str]) -> list[str]:
    """A member's project and its businesses are the administrator's choice."""
    given: dict[str, list[str]] = dict(connection.execute("SELECT id, business_ids FROM jt_memo.projects").fetchall())
    if project not in given:
        raise AccessError(
            f"{project!r} is not among your projects ({', '.join(sorted(given)) or 'none'}). Choose one with "
            "--project, or ask the administrator to add it with `jth db member add`."
        )
    if unlinked := set(businesses) - set(given[project]):
        raise AccessError(
            f"Only the administrator can link {project!r} to the business {min(unlinked)!r}, with "
            "`jth db member add --business`."
        )
    return given[project]


def every(store: Store) -> list[Project]:
    connected = bindings.every(store.settings.profile.data_dir)
    with store.database.connection() as connection:
        return [
            Project(
                row.id, row.business_ids, row.remotes, [b.root for b in connected if b.project == row.id], row.entries
            )
            for row in connection.execute(_PROJECTS)
        ]


def rename(store: Store, old: str, new: str) -> Project:
    """Relabel a project everywhere. Its entries keep their ids, times and history."""
    new = ids.checked_name(new, "project")
    with store.database.writing() as (connection, _):
        roles.require_administrator(connection, "rename a project")
        names = {row.id for row in connection.execute(_PROJECTS)}
        if old not in names:
            raise NotFoundError(f"There is no project {old!r}. `jth project list` shows them.")
        if new in names:
            raise InputError(f"A project named {new!r} exists already, and projects are never merged.")
        origins = connection.execute("SELECT origin FROM jt_memo.project_origins WHERE project_id = %s", [old])
        checkouts = {row.origin.removeprefix("checkout:").partition("#")[0] for row in origins}
        parameters = {"old": old, "new": new}
        connection.execute("SET LOCAL statement_timeout = 0")
        connection.execute("UPDATE jt_memo.projects SET id = %(new)s WHERE id = %(old)s", parameters)
        for table in ("jt_memo.scopes", "jt_memo.entries", "jt_memo.members"):
            connection.execute(
                f"UPDATE {table} SET project_ids = ARRAY(SELECT name FROM"
                ' unnest(array_replace(project_ids, %(old)s, %(new)s)) name ORDER BY name COLLATE "C")'
                " WHERE %(old)s = ANY(project_ids)",
                parameters,
            )
        for table in ("jt_memo.sessions", "jt_memo.submissions", "jt_flow.checkpoints"):
            connection.execute(f"UPDATE {table} SET project_id = %(new)s WHERE project_id = %(old)s", parameters)
        counters.rename_project(connection, old, new)
        _rename_audiences(connection, old, new)
    profile = store.settings.profile
    for data_dir in profile.record_dirs():
        for binding in bindings.every(data_dir):
            # Under another settings file, the same name may be another database's project.
            if binding.project == old and (
                binding.settings_file == profile.settings_file or binding.checkout in checkouts
            ):
                binding.project = new
                binding.save(data_dir)
    return next(project for project in every(store) if project.id == new)


def _rename_audiences(connection: Connection, old: str, new: str) -> None:
    """An extraction can still add entries later, when it is run, retried or recovered."""
    for job_id, audience in connection.execute("SELECT id, audience FROM jt_memo.extractions").fetchall():
        origin = msgspec.convert(audience, Origin)
        if old in (projects := (origin.project, *origin.other_projects)):
            first, *others = (new if each == old else each for each in projects)
            renamed = msgspec.json.encode(origin._replace(project=first, other_projects=tuple(others))).decode()
            connection.execute("UPDATE jt_memo.extractions SET audience = %s::jsonb WHERE id = %s", [renamed, job_id])

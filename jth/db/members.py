"""The people who share a database: each is a role, with the projects that it may see."""

import re
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from typing import Any

import psycopg
from msgspec import Struct
from psycopg.conninfo import make_conninfo

from jth import files
from jth.db import roles, schema
from jth.db.connection import Connection, connect, scalar, translated_errors
from jth.errors import AccessError, InputError, NotFoundError
from jth.settings import Settings, save

# Short enough for `_viewer` to fit PostgreSQL's 63 bytes.
_NAME = re.compile(r"(?!pg_|public$|none$)[A-Za-z_][\w.@-]{0,55}", re.ASCII)
# What a member's connection shares with the administrator's. Certificates' paths are of this machine.
_SHARED_PARAMETERS = ("sslmode", "channel_binding", "target_session_attrs")
_MEMBERS = """
    SELECT role AS name, project_ids AS projects, ARRAY(
        SELECT DISTINCT unnest(business_ids) FROM jt_memo.projects
        WHERE all_projects OR id = ANY(project_ids) ORDER BY 1
    ) AS businesses, all_projects,
        ARRAY(SELECT role FROM jt_memo.viewers WHERE member = m.role ORDER BY 1) AS viewers, added_at
    FROM jt_memo.members m ORDER BY role
"""
_ADD = """
    INSERT INTO jt_memo.members AS m (role, project_ids, all_projects) VALUES (%s, %s, %s) ON CONFLICT (role) DO UPDATE
    SET project_ids = ARRAY(SELECT DISTINCT unnest(m.project_ids || excluded.project_ids) ORDER BY 1),
        all_projects = excluded.all_projects OR m.all_projects AND excluded.project_ids = '{}'
"""
# A role that this one can become, and that row security would not hold.
_WAY_AROUND = """
    SELECT rolname FROM pg_roles WHERE pg_has_role(%(role)s, oid, 'MEMBER') AND (
        rolsuper OR rolbypassrls OR rolcreaterole OR rolreplication OR rolname = %(owner)s
        OR rolname IN (
            'pg_write_all_data', 'pg_read_server_files', 'pg_write_server_files', 'pg_execute_server_program'
        )
        OR rolname IN (SELECT role FROM jt_memo.viewers)
    ) ORDER BY rolname <> %(role)s LIMIT 1
"""
_ENTANGLED_MEMBER = """
    SELECT role FROM jt_memo.members JOIN pg_roles r ON rolname = role
    WHERE role <> %(role)s::text
        AND (pg_has_role(%(role)s::name, r.oid, 'MEMBER') OR pg_has_role(r.oid, %(role)s::name, 'MEMBER'))
    LIMIT 1
"""


class Member(Struct):
    name: str
    projects: list[str]
    businesses: list[str]
    all_projects: bool
    viewers: list[str]
    added_at: datetime


class Added(Member):
    # Holds the member's JTH_DATABASE_URL, if the role has been given a password.
    settings_file: str | None


class Members(Struct):
    administrator: str | None
    results: list[Member]


def every(settings: Settings) -> Members:
    with _connected(settings) as connection:
        return Members(roles.administrator(connection), [Member(*row) for row in connection.execute(_MEMBERS)])


def add(
    settings: Settings, name: str, projects: list[str], businesses: list[str], *, all_projects: bool, rotate: bool
) -> Added:
    """A role that exists already keeps its password, unless `rotate`."""
    if not settings.database_url:
        raise InputError("The embedded server is one person's. Set JTH_DATABASE_URL to a server that the team shares.")
    if not _NAME.fullmatch(name):
        raise InputError(
            "A member's name is up to 56 letters, digits and `_.@-`, and not one that PostgreSQL reserves."
        )
    if businesses and not projects:
        raise InputError("A business is shared through a project. Name it with --project.")
    with _connected(settings) as connection, connection.transaction():
        roles.require_administrator(connection, "add members")
        if not (projects or all_projects or _row(connection, name)):
            raise InputError(f"Say what {name} shares: --project ID, or --all-projects.")
        exists = bool(scalar(connection, "SELECT true FROM pg_roles WHERE rolname = %s", [name]))
        if exists:
            _require_bound(connection, name)
        password = _give_password(connection, name, exists=exists) if rotate or not exists else None
        for project in projects:
            link_project(connection, project, businesses)
        connection.execute(_ADD, [name, sorted(set(projects)), all_projects])
        connection.execute(";".join(roles.writing(connection, name)))
        path = password and _write_settings(settings, connection, name, password)
        return Added(**_row(connection, name)._asdict(), settings_file=path)


def remove(settings: Settings, name: str, projects: list[str]) -> Member | dict[str, str]:
    """The role itself stays, since it belongs to the whole server and may serve another database."""
    with _connected(settings) as connection, connection.transaction():
        roles.require_administrator(connection, "remove members")
        if not (row := _row(connection, name)):
            raise NotFoundError(f"There is no member {name!r}. `jth db member list` shows them.")
        member = Member(*row)
        if not projects:
            connection.execute("DELETE FROM jt_memo.members WHERE role = %s", [name])
            for role in (name, *member.viewers):
                roles.revoke(connection, role)
            files.remove(_settings_path(settings, name))
            return {"removed": name}
        if member.all_projects:
            raise InputError(f"{name} shares every project. `jth db member add {name} --project ID` narrows that.")
        if unknown := set(projects) - set(member.projects):
            raise NotFoundError(f"{name} does not share {min(unknown)!r}. `jth db member list` shows their projects.")
        left = [project for project in member.projects if project not in projects]
        connection.execute("UPDATE jt_memo.members SET project_ids = %s WHERE role = %s", [left, name])
        return Member(*_row(connection, name))


def link_project(connection: Connection, project: str, businesses: list[str]) -> list[str]:
    """Record a project with these businesses, and return all that it has."""
    known: list[str] = scalar(
        connection,
        "INSERT INTO jt_memo.projects AS p (id, business_ids) VALUES (%s, %s) ON CONFLICT (id) DO UPDATE"
        " SET business_ids = ARRAY(SELECT DISTINCT unnest(p.business_ids || excluded.business_ids) ORDER BY 1)"
        " RETURNING business_ids",
        [project, sorted(set(businesses))],
    )
    return known


def readmit(settings: Settings) -> None:
    """After a restore, which brings no grants along."""
    with _connected(settings) as connection, connection.transaction():
        roles.grant_again(connection)


@contextmanager
def _connected(settings: Settings) -> Iterator[Connection]:
    with translated_errors(), connect(settings) as connection:
        schema.require_current(schema.revision(connection))
        yield connection


def _row(connection: Connection, name: str) -> Any:
    return next((row for row in connection.execute(_MEMBERS) if row.name == name), None)


def _require_bound(connection: Connection, name: str) -> None:
    if other := scalar(connection, _WAY_AROUND, {"role": name, "owner": roles.administrator(connection)}):
        subject = name if other == name else f"{name} can act as {other}, which"
        raise InputError(
            f"The role {subject} is a viewer, or has rights that get around row security. Choose a new name."
        )
    if other := scalar(connection, _ENTANGLED_MEMBER, {"role": name}):
        raise InputError(f"One of {name} and the member {other} can act as the other. Revoke that grant first.")


def _give_password(connection: Connection, name: str, *, exists: bool) -> str:
    password = secrets.token_urlsafe(24)
    try:
        connection.execute(roles.login(connection, name, password, exists=exists))
    except psycopg.errors.InsufficientPrivilege:
        raise AccessError(
            f"This database role may not {'change' if exists else 'create'} the role {name}. Have the server's "
            "administrator give it a login, then run this again" + (" without --rotate." if exists else ".")
        ) from None
    return password


def _settings_path(settings: Settings, name: str) -> str:
    return settings.profile.path("members", f"{files.digest(settings.database_url)[:8]}-{name}.env")


def _write_settings(settings: Settings, connection: Connection, name: str, password: str) -> str:
    info, given = connection.info, connection.parameters
    place = {"host": given.get("host", info.host), "port": given.get("port", info.port), "dbname": info.dbname}
    shared = {key: given[key] for key in _SHARED_PARAMETERS if key in given}
    path = _settings_path(settings, name)
    save(path, {"JTH_DATABASE_URL": make_conninfo(user=name, password=password, **place, **shared)})
    return path

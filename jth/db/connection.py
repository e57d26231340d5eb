"""Connections, transactions and the one place where driver errors become jth's."""

import select
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from functools import cached_property
from typing import Any

import msgspec
import psycopg
from pgvector.psycopg.halfvec import register_halfvec_info
from psycopg.conninfo import conninfo_to_dict
from psycopg.rows import namedtuple_row
from psycopg.types import TypeInfo

from jth.db import schema
from jth.errors import AccessError, DatabaseError, InputError, RevisionError
from jth.masking import MASK
from jth.settings import Settings

_MAX_CONNECTIONS = 12
HISTORY_LOCK = 0x6A74_6801  # jt_memo.take_turn() takes it too
_TUNING = {
    # A backend that is still in a query keeps a killed server from restarting, hence the time-out.
    "statement_timeout": "30s",
    "idle_in_transaction_session_timeout": "60s",
    "jit": "off",
    "work_mem": "32MB",
    "max_parallel_workers_per_gather": "0",
    "random_page_cost": "1.1",
    "max_parallel_maintenance_workers": "0",
    "hnsw.iterative_scan": "relaxed_order",
}
_TUNE_SESSION = "SET TimeZone = 'UTC';" + "".join(f"SET {name} = '{value}';" for name, value in _TUNING.items())
_TUNE_TRANSACTION = "".join(f"SET LOCAL {name} = '{value}';" for name, value in _TUNING.items())
_GREETING = """
    SELECT pg_backend_pid() AS pid, t.oid, t.typarray, row_security_active('jt_memo.entries') AS is_member,
        jt_memo.person()
    FROM (SELECT) one LEFT JOIN pg_type t ON t.oid = to_regtype('halfvec')
"""
_SET_LIMITS = """
    SELECT set_config('statement_timeout', %s, false) AS time, set_config('maintenance_work_mem', %s, false) AS memory
"""
_ASK_TO_JOIN = "On a shared database, its administrator gives access with `jth db member add`."


class Connection(psycopg.Connection[Any]):
    # Whether row security binds its role. Known for the connections of a `Database`.
    is_member = False
    parameters: dict[str, Any]
    where: str

    @cached_property
    def is_pooled(self) -> bool:
        """Whether the server's session may change between transactions. A pooler makes up the process id."""
        return bool(scalar(self, "SELECT pg_backend_pid()") != self.info.backend_pid)

    def twin(self) -> "Connection":
        return connect_to(self.parameters, self.where)


class Database:
    """A small pool. psycopg_pool would retry in the background and hide why a server is unreachable."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._idle: list[Connection] = []
        self._slots = threading.Semaphore(_MAX_CONNECTIONS)
        # A server that others may share is migrated only when its owner says so.
        self._may_migrate = not settings.database_url
        self._migrating = threading.Lock()

    @contextmanager
    def connection(self) -> Iterator[Connection]:
        """A connection in autocommit mode."""
        if not self._slots.acquire(timeout=30):
            raise DatabaseError("The database is not answering: every connection to it is busy.")
        try:
            with translated_errors():
                connection = self._take()
                try:
                    yield connection
                except RevisionError:  # so that reading stops too
                    connection.close()
                    self.close()
                    raise
                finally:
                    if connection.pgconn.transaction_status == psycopg.pq.TransactionStatus.IDLE:
                        self._idle.append(connection)
                    else:
                        connection.close()
        finally:
            self._slots.release()

    @contextmanager
    def snapshot(self, as_of: datetime | None = None) -> Iterator[Connection]:
        """A read-only transaction in which every statement sees the same data."""
        with self.connection() as connection:
            if as_of:
                # Wait out any writer that has stamped but not committed, or it would change the past.
                connection.execute("SELECT pg_advisory_xact_lock_shared(%s)", [HISTORY_LOCK])
            # Planning the definition of state anew for each lookup would cost more than running it.
            connection.execute(
                "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY; SET LOCAL plan_cache_mode = force_generic_plan;"
                + _TUNE_TRANSACTION * connection.is_pooled
            )
            try:
                yield connection
            except InputError:
                connection.commit()
                raise
            connection.commit()  # a rollback would make psycopg forget its prepared statements

    @contextmanager
    def writing(self) -> Iterator[tuple[Connection, datetime]]:
        with self.connection() as connection, stamped_transaction(connection) as now:
            yield connection, now

    def close(self) -> None:
        while self._idle:
            self._idle.pop().close()

    def _take(self) -> Connection:
        while True:
            try:
                connection = self._idle.pop()
            except IndexError:
                return self._open()
            # An idle connection has nothing to read unless its server has said goodbye or died.
            watch = select.poll()
            watch.register(connection.fileno(), select.POLLIN)
            if not watch.poll(0):
                return connection
            connection.close()

    def _open(self) -> Connection:
        try:
            return self._open_current()
        except RevisionError:
            with self._migrating:
                if self._may_migrate:
                    from jth.db.migrate import migrate

                    self._may_migrate = False  # each attempt takes a backup, so a failing one must not loop
                    migrate(self._settings)
            return self._open_current()

    def _open_current(self) -> Connection:
        connection = connect(self._settings)
        try:
            schema.require_current(schema.revision(connection))
            [found] = connection.execute(_GREETING)
            if found.oid is None:
                raise DatabaseError("The `vector` extension is not on this database role's search_path.")
            if found.is_member and not found.person:
                raise DatabaseError(f"The role {connection.info.user} is not a member. {_ASK_TO_JOIN}")
            register_halfvec_info(connection, TypeInfo("halfvec", found.oid, found.typarray))
            connection.is_member = found.is_member
            connection.is_pooled = found.pid != connection.info.backend_pid
            if connection.is_pooled:
                connection.execute("SET TimeZone = 'UTC'")  # one of the few settings that PgBouncer carries along
            else:
                connection.execute(_TUNE_SESSION)
                connection.prepare_threshold = 1
        except BaseException:
            connection.close()
            raise
        return connection


@contextmanager
def stamped_transaction(connection: Connection) -> Iterator[datetime]:
    """A transaction that adds to history. Writers take turns, and stamp only once it is theirs."""
    is_outermost = connection.pgconn.transaction_status == psycopg.pq.TransactionStatus.IDLE
    with connection.transaction():
        if connection.is_pooled and is_outermost:
            connection.execute(_TUNE_TRANSACTION)
        if not connection.is_member:
            connection.execute("SELECT pg_advisory_xact_lock(%s)", [HISTORY_LOCK])
        clock = "jt_memo.take_turn()" if connection.is_member else "clock_timestamp()"
        # A newer jth may have migrated the database since this connection was opened.
        [(now, revision)] = connection.execute(f"SELECT {clock}, (SELECT version_num FROM jt_memo.alembic_version)")
        schema.require_current(revision)
        yield now


@contextmanager
def unhurried(connection: Connection) -> Iterator[None]:
    """No time limit and more memory, for upkeep that cannot run in a transaction, where SET LOCAL would do."""
    if connection.is_pooled:  # it has no settings outside a transaction
        yield
        return
    before = [scalar(connection, f"SHOW {name}") for name in ("statement_timeout", "maintenance_work_mem")]
    # A graph that outgrows its memory builds many times slower. Only what it needs is taken, about 1.4 KB a vector.
    spare = scalar(connection, "SELECT pg_size_bytes(current_setting('effective_cache_size')) / 2 >> 20")
    connection.execute(_SET_LIMITS, ["0", f"{min(max(spare, 64), 2048)}MB"])
    try:
        yield
    finally:
        if not connection.closed:
            connection.execute(_SET_LIMITS, before)


@contextmanager
def translated_errors() -> Iterator[None]:
    try:
        yield
    except psycopg.errors.InsufficientPrivilege as error:
        if error.diag.source_function == "ExecWithCheckOptions":  # row security, in whatever language
            raise AccessError(
                f"That is not among your projects, or is someone else's ({_first_line(error)}). "
                "`jth db member list` shows yours."
            ) from error
        raise DatabaseError(f"The database refused: {_first_line(error)}. {_ASK_TO_JOIN}") from error
    except psycopg.OperationalError as error:
        raise DatabaseError(f"The database failed: {_first_line(error)}. See `jth db status`.") from error
    except psycopg.errors.ReadOnlySqlTransaction as error:
        raise DatabaseError(f"The database is read-only: {_first_line(error)}.") from error


def scalar(connection: Connection, query: str, parameters: Any = None) -> Any:
    """The first column of the first row, or None."""
    row = connection.execute(query, parameters).fetchone()
    return row[0] if row else None


def insert(connection: Connection, table: str, rows: list[dict[str, Any]], *, skip_known: bool = False) -> None:
    """Insert rows that share their keys, in one statement. COPY is no faster, and row security forbids it."""
    if rows:
        columns = ", ".join(rows[0])
        connection.execute(
            f"INSERT INTO jt_memo.{table} ({columns}) SELECT {columns}"
            f" FROM json_populate_recordset(NULL::jt_memo.{table}, %s::json)"
            + (" ON CONFLICT DO NOTHING" if skip_known else ""),
            [msgspec.json.encode(rows).decode()],
        )


def connect(settings: Settings, *, create: bool = False) -> Connection:
    """A bare connection. A server that jth manages is started first, and with `create` also made."""
    where = "at JTH_DATABASE_URL" if settings.database_url else "that jth runs"
    return connect_to(server_parameters(settings, create=create), where)


def server_parameters(settings: Settings, *, create: bool = False) -> dict[str, Any]:
    if settings.database_url:
        return url_parameters(settings.database_url)
    from jth.db.server import Server

    return Server(settings).ready(create=create)


def connect_to(parameters: dict[str, Any], where: str) -> Connection:
    defaults: dict[str, Any] = {"connect_timeout": 5, "application_name": "jth", "client_encoding": "utf8"}
    try:
        connection = Connection.connect(
            autocommit=True, row_factory=namedtuple_row, prepare_threshold=None, **(defaults | parameters)
        )
    except psycopg.Error as error:
        reason = _first_line(error)
        if password := parameters.get("password"):
            reason = reason.replace(password, MASK)
        raise DatabaseError(f"Cannot connect to the database {where}: {reason}. See `jth db status`.") from None
    connection.parameters, connection.where = parameters, where
    return connection


def url_parameters(url: str, name: str = "JTH_DATABASE_URL") -> dict[str, Any]:
    try:
        parameters = conninfo_to_dict(url)
    except psycopg.Error:
        parameters = {}  # libpq's own message would quote the password
    host, port = (str(parameters.get(part, "")) for part in ("host", "port"))
    # An unescaped `@` or `/` in a password spills it into the host or the port, which messages do show.
    if not parameters or ("@" in host and host[0] not in "/@") or port.strip("0123456789,"):
        raise InputError(
            f"{name} is not a PostgreSQL URL. Write it as postgresql://USER:PASSWORD@HOST:PORT/DATABASE, "
            "with special characters in the password percent-encoded."
        )
    return parameters


def _first_line(error: psycopg.Error) -> str:
    return str(error).strip().partition("\n")[0].removeprefix("connection failed: ").rstrip(".")

"""Advisory locks that outlast a transaction, also behind a pooler."""

from collections.abc import Iterator
from contextlib import contextmanager

from jth.db.connection import Connection, scalar


@contextmanager
def holding(connection: Connection, *keys: int, wait: bool = False) -> Iterator[bool]:
    """Hold the lock of one key or two. Yields whether it was free; with `wait`, it waits until it is."""
    arguments = "%s::bigint" if len(keys) == 1 else "%s::int, %s::int"

    def take(holder: Connection, kind: str) -> bool:
        answer = scalar(holder, f"SELECT pg_{'' if wait else 'try_'}advisory_{kind}({arguments})", keys)
        return wait or bool(answer)

    if connection.is_pooled:
        # A pooler keeps a server's session for one transaction only, so a second connection stays in one.
        with connection.twin() as holder, holder.transaction():
            holder.execute("SET LOCAL idle_in_transaction_session_timeout = 0")
            is_held = take(holder, "xact_lock")
            holder.execute("SELECT")  # drops the last statement's snapshot, which an index build would wait for
            yield is_held
    elif take(connection, "lock"):
        try:
            yield True
        finally:
            if not connection.closed:
                connection.execute(f"SELECT pg_advisory_unlock({arguments})", keys)
    else:
        yield False

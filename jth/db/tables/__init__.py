"""The tables as they are today. Alembic drafts migrations from this, and a test holds it to their result."""

from jth.db.tables import audiences, counters, history, indexes, intake, queue, sessions
from jth.db.tables.columns import metadata

__all__ = ["audiences", "counters", "history", "indexes", "intake", "metadata", "queue", "sessions"]

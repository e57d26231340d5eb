"""The step of `jth init` that chooses a database and migrates it."""

from jth.cli.setup.draft import Draft
from jth.cli.setup.prompts import ask, choose, confirm, tell
from jth.db import migrate
from jth.db.cluster import Cluster
from jth.errors import DatabaseError, ForeignSchemaError, InputError
from jth.settings import Settings


def set_up(draft: Draft, *, asks: bool) -> None:
    current = _settings(draft)
    is_chosen = current.database_url or current.pg_data_dir or Cluster(current).exists()
    if not asks:
        draft.parsed()  # a bad embedder setting should fail before a cluster is made
    elif not is_chosen and choose("Database: jth's embedded PostgreSQL, or your own?", "embedded", "own") == "own":
        _ask_url(draft)
    while True:
        try:
            migrate.migrate(_settings(draft))
            return
        except (DatabaseError, InputError) as error:
            if not (asks and draft.values().get("JTH_DATABASE_URL")):
                raise
            tell(error)
            is_foreign = isinstance(error, ForeignSchemaError)
            if is_foreign and confirm("Create a separate database on that server?", default=True):
                _create_separate(draft)
            else:
                _ask_url(draft)


def _settings(draft: Draft) -> Settings:
    """The embedder is a later step's concern."""
    return draft.parsed(EMBEDDING_MODEL="none")


def _ask_url(draft: Draft) -> None:
    question = "PostgreSQL URL (hidden; leave it empty for the embedded server)"
    draft.answers["JTH_DATABASE_URL"] = ask(question, "", hidden=True)


def _create_separate(draft: Draft) -> None:
    try:
        draft.answers["JTH_DATABASE_URL"] = migrate.create_beside(_settings(draft), ask("Its name", "jth_memory"))
    except DatabaseError as error:
        tell(error)

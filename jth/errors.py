"""Expected failures. Each message names the cause and, where there is one, the command that mends it."""


class JthError(Exception):
    """The base of every error that jth raises on purpose."""


class InputError(JthError):
    """An argument, setting or file that jth cannot accept."""


class NotFoundError(InputError):
    """No entry, submission or project has that id."""


class DatabaseError(JthError):
    """The database cannot be reached, started or used."""


class RevisionError(DatabaseError):
    """The database is at an older or a newer revision than this jth."""


class AccessError(JthError):
    """On a shared database: another project's memory, or something that only the administrator may do."""


class ForeignSchemaError(DatabaseError):
    """The database holds a `jt_memo` schema that another program made."""


class EmbedderError(JthError):
    """The embedder gave no usable answer. Worth a few more attempts."""


class EmbedderDownError(EmbedderError):
    """The embedder is out for now, through no fault of the request."""

    def __init__(self, message: str, retry_after: float = 0.0) -> None:
        super().__init__(message)
        self.retry_after = retry_after


class EmbedderRejectedError(EmbedderError):
    """Waiting will not help: a bad key, an unknown model, a spent quota or a refused text."""

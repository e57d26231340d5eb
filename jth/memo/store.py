"""The database and the embedder that one set of settings names."""

from collections.abc import Callable
from contextlib import suppress

from jth import files, masking
from jth.db.connection import Database, url_parameters
from jth.embedding import open_embedder
from jth.errors import InputError
from jth.settings import Settings


class Store:
    def __init__(self, settings: Settings, meter: Callable[[int | None], None] | None = None) -> None:
        self.settings = settings
        masking.register(settings.embedding.api_key if settings.embedding else None)
        masking.register(settings.extraction.api_key if settings.extraction else None)
        with suppress(InputError):  # connecting reports it
            masking.register(settings.database_url and url_parameters(settings.database_url).get("password"))
        self.database = Database(settings)
        self.embedder = open_embedder(settings, meter)
        self.embedder_key = settings.embedding.key if settings.embedding else None
        self.settings_key = files.digest(settings.profile.settings_file)

    def close(self) -> None:
        self.database.close()
        if self.embedder:
            self.embedder.close()

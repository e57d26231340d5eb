"""The database and the embedder that one set of settings names."""

from jth import files
from jth.db.connection import Database
from jth.embedding import open_embedder
from jth.settings import Settings


class Store:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.database = Database(settings)
        self.embedder = open_embedder(settings)
        self.embedder_key = settings.embedding.key if settings.embedding else None
        self.settings_key = files.digest(settings.profile.settings_file)

    def close(self) -> None:
        self.database.close()
        if self.embedder:
            self.embedder.close()

"""Operations on checkpoints."""

from typing import Any

from jth.flow import checkpoints
from jth.memory.base import Operations
from jth.records import Resumption, SavedCheckpoint


class HandingOver(Operations):
    def checkpoint(self, fields: dict[str, Any]) -> SavedCheckpoint:
        """Save where the task stands: `goal`, the lists `done`, `next`, `decisions` and `verified`, and `close`."""
        with self._access() as (_, access):
            project, place = access.workplace()
        return checkpoints.save(self._store, project, place.folder, access.actor.session_id, fields)

    def resume(self) -> Resumption:
        with self._access() as (connection, access):
            project, place = access.workplace()
            return checkpoints.resume(connection, project, place.folder)

"""What the rest of jth needs from an embedder."""

import operator
import time
from collections.abc import Sequence
from concurrent.futures import Future
from typing import NamedTuple, Protocol

from jth.errors import EmbedderDownError, EmbedderError
from jth.settings import EmbeddingSettings

Vector = list[float]

# Stored spaces are recognised by this text's vector, so it can never change.
PROBE_TEXT = "jth probe: the quick build passes. 构建通过。"
QUERY_SECONDS = 3.0
_SAME_MODEL_SIMILARITY = 0.99


class Embedded(NamedTuple):
    """Unit vectors, with the vector that the same model gave the probe text."""

    probe: Vector
    vectors: list[Vector | EmbedderError]


class PendingQuery:
    """A query that another thread is embedding, so that the database can be asked meanwhile."""

    def __init__(self, future: Future[Embedded], seconds: float | None) -> None:
        self._future = future
        self._deadline = seconds and time.monotonic() + seconds

    def wait(self, seconds: float | None = None) -> bool:
        """Whether `result` would now return at once. Waits for that, but no longer than `seconds`."""
        left = self._deadline and max(self._deadline - time.monotonic(), 0)
        is_last_wait = seconds is None or (left is not None and left <= seconds)
        try:
            self._future.exception(left if is_last_wait else seconds)
        except TimeoutError:
            return is_last_wait
        return True

    def result(self) -> tuple[Vector, Vector]:
        """The probe's vector and the query's."""
        self.wait()
        if not self._future.done():
            self._future.cancel()
            raise EmbedderDownError(f"The embedder did not answer within {QUERY_SECONDS:g} s.")
        probe, (vector,) = self._future.result()
        if isinstance(vector, EmbedderError):
            raise vector
        return probe, vector


class Embedder(Protocol):
    settings: EmbeddingSettings

    def embed(self, texts: Sequence[str]) -> Embedded:
        """Embed for the index. A text that fails alone has its error in place of a vector."""

    def embed_query(self, query: str) -> PendingQuery:
        """Start on a query. Nothing is downloaded for it."""

    def warm(self) -> None:
        """Load what can be loaded without a request or a download."""

    @property
    def takes_prompts(self) -> bool:
        """Whether a hook's prompt may be embedded: only on this machine, and only if it is quick."""

    def close(self) -> None: ...


def similarity(first: Vector, second: Vector) -> float:
    return float(sum(map(operator.mul, first, second)))


def same_model(first_probe: Vector, second_probe: Vector) -> bool:
    same_width = len(first_probe) == len(second_probe)
    return same_width and similarity(first_probe, second_probe) >= _SAME_MODEL_SIMILARITY

"""What the rest of jth needs from an embedder."""

import operator
from collections.abc import Sequence
from typing import NamedTuple, Protocol

from jth.errors import EmbedderError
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


class Embedder(Protocol):
    settings: EmbeddingSettings

    def embed(self, texts: Sequence[str]) -> Embedded:
        """Embed for the index. A text that fails alone has its error in place of a vector."""

    def embed_query(self, query: str) -> tuple[Vector, Vector]:
        """The probe's vector and the query's, without keeping a search waiting."""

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

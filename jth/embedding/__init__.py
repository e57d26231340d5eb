"""Turning text into vectors: an OpenAI-compatible endpoint, or the local model."""

from collections.abc import Callable

from jth.embedding.base import Embedder
from jth.settings import Settings


def open_embedder(settings: Settings, meter: Callable[[int | None], None] | None = None) -> Embedder | None:
    """The embedder that the settings name. Nothing is loaded or requested until it is used."""
    if settings.embedding is None:
        return None
    if settings.embedding.base_url:
        from jth.embedding.http import HttpEmbedder

        return HttpEmbedder(settings.embedding, meter)
    from jth.embedding.local import LocalEmbedder

    return LocalEmbedder(settings.embedding, settings.profile)

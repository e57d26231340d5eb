"""The local model: fetched once, loaded on first use."""

import os
import threading
from collections.abc import Sequence
from contextlib import suppress
from typing import TYPE_CHECKING

from jth import files
from jth.embedding.base import PROBE_TEXT, Embedded, Vector
from jth.errors import EmbedderDownError
from jth.profile import Profile
from jth.settings import LOCAL_MODEL, EmbeddingSettings

if TYPE_CHECKING:
    from jth.embedding.encoder import Encoder

REVISION = "d6cffd338414d6a1c1f5decfad5fec62eebc90d5"
_FILES = ("config.json", "sentencepiece.bpe.model", "model.safetensors")


class LocalEmbedder:
    def __init__(self, settings: EmbeddingSettings, profile: Profile) -> None:
        self.settings = settings
        # A link into Hugging Face's cache. Hooks find the model by it, whatever HF_HOME their host has.
        self._folder = profile.path("models", REVISION)
        self._loading = threading.Lock()
        self._loaded: tuple[Encoder, Vector] | None = None

    def embed(self, texts: Sequence[str]) -> Embedded:
        self._fetch(download=True)
        encoder, probe = self._load()
        return Embedded(probe, list(encoder.encode(texts)))

    def embed_query(self, query: str) -> tuple[Vector, Vector]:
        self._fetch(download=False)
        encoder, probe = self._load()
        return probe, encoder.encode([query])[0]

    def warm(self) -> None:
        if self.is_downloaded():
            self._load()

    @property
    def takes_prompts(self) -> bool:
        return self._loaded is not None

    def close(self) -> None:
        self._loaded = None

    def is_downloaded(self) -> bool:
        try:
            self._fetch(download=False)
        except EmbedderDownError:
            return False
        return True

    def _load(self) -> tuple["Encoder", Vector]:
        with self._loading:
            if self._loaded is None:
                from jth.embedding.encoder import Encoder

                encoder = Encoder(self._folder)
                self._loaded = encoder, encoder.encode([PROBE_TEXT])[0]
            return self._loaded

    def _fetch(self, *, download: bool) -> None:
        if self._loaded or all(os.path.exists(os.path.join(self._folder, name)) for name in _FILES):
            return
        snapshot = fetch_model(download=download)
        files.private_dir(os.path.dirname(self._folder))
        files.remove(self._folder)
        with suppress(FileExistsError):
            os.symlink(snapshot, self._folder)


def fetch_model(*, download: bool = True) -> str:
    """The model's folder in Hugging Face's cache. On a terminal, a download shows a progress bar."""
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    import huggingface_hub as hub

    cached = [hub.try_to_load_from_cache(LOCAL_MODEL, name, revision=REVISION) for name in _FILES]
    if all(isinstance(path, str) for path in cached):
        return os.path.abspath(os.path.dirname(str(cached[0])))
    if not download:
        raise EmbedderDownError("The local model is not downloaded yet. `jth memo work` fetches it.")
    try:
        # With no network this fails at once, where a download would go on retrying for half a minute.
        hub.get_hf_file_metadata(hub.hf_hub_url(LOCAL_MODEL, _FILES[0], revision=REVISION), token=False)
        paths = [hub.hf_hub_download(LOCAL_MODEL, name, revision=REVISION, token=False) for name in _FILES]
    except Exception as error:  # the hub raises its own errors, its HTTP client's and the file system's
        reason = str(error).partition("\n")[0] or type(error).__name__
        raise EmbedderDownError(f"Cannot download the local model {LOCAL_MODEL}: {reason}") from error
    return os.path.abspath(os.path.dirname(paths[0]))

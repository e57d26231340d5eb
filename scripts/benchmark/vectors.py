"""The benchmarks' embedding models, behind a cache on disk, so that no run pays for a vector twice."""

import sqlite3
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, contextmanager
from functools import cached_property
from pathlib import Path

import numpy as np

from jth.embedding.encoder import Encoder
from jth.embedding.local import fetch_model
from jth.settings import LOCAL_MODEL

CACHE = Path(__file__).resolve().parents[2] / ".cache" / "bench"
MINILM = "Xenova/all-MiniLM-L6-v2"
MODELS = {"MiniLM": MINILM, "granite": LOCAL_MODEL}


def download() -> None:
    fetch_model()
    _minilm_files(local_files_only=False)


class Vectors:
    def __init__(self, model: str) -> None:
        self.model = model
        with self._disk() as disk:
            self._known = {text: np.frombuffer(blob, "float32") for text, blob in disk.execute("SELECT * FROM vectors")}
        self._parents: dict[str, tuple[str, str]] = {}

    def __getitem__(self, text: str) -> np.ndarray:
        text = text.replace("\n", " ")  # as mem0 sends it; neither tokenizer tells the two apart
        if parents := self._parents.get(text):
            blend = self[parents[0]] + self[parents[1]]
            return blend / np.linalg.norm(blend)
        if text not in self._known:
            self.prepare([text])
        return self._known[text]

    def prepare(self, texts: Iterable[str]) -> None:
        wanted = dict.fromkeys(text.replace("\n", " ") for text in texts)
        if new := [text for text in wanted if text not in self._known]:
            vectors = np.array(self._encode(new), "float32")
            self._known.update(zip(new, vectors, strict=True))
            with self._disk() as disk:
                rows = zip(new, map(bytes, vectors), strict=True)
                disk.executemany("INSERT OR REPLACE INTO vectors VALUES (?, ?)", rows)

    def blend(self, text: str, first: str, second: str) -> None:
        """Give a text the mean of two others' vectors, where the model would take too long."""
        self._parents[text.replace("\n", " ")] = first, second

    @contextmanager
    def _disk(self) -> Iterator[sqlite3.Connection]:
        """Opened for each use, since a connection must not cross a fork."""
        CACHE.mkdir(parents=True, exist_ok=True)
        with closing(sqlite3.connect(CACHE / f"{self.model.replace('/', '--')}.sqlite", 60)) as disk, disk:
            disk.execute("CREATE TABLE IF NOT EXISTS vectors (text TEXT PRIMARY KEY, vector BLOB)")
            yield disk

    @cached_property
    def _encode(self) -> Callable[[list[str]], list]:
        return _minilm() if self.model == MINILM else Encoder(fetch_model(download=False)).encode


def _minilm_files(*, local_files_only: bool) -> list[str]:
    from huggingface_hub import hf_hub_download

    names = ("tokenizer.json", "onnx/model_quantized.onnx")
    return [hf_hub_download(MINILM, name, token=False, local_files_only=local_files_only) for name in names]


def _minilm() -> Callable[[list[str]], list]:
    import onnxruntime
    from tokenizers import Tokenizer

    vocabulary, weights = _minilm_files(local_files_only=True)
    tokenizer = Tokenizer.from_file(vocabulary).compile()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(weights, options)

    def encode(text: str) -> np.ndarray:  # one at a time: in a batch, int8 scales would depend on the neighbours
        ids = np.array([tokenizer.encode(text, padding=None).ids])
        inputs = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
        mean = session.run(None, inputs)[0][0].mean(axis=0)
        return mean / np.linalg.norm(mean)

    return lambda texts: [encode(text) for text in texts]

"""The forward pass of an XLM-RoBERTa sentence encoder in numpy, so that jth needs no torch."""

import json
import math
import os
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import accumulate, pairwise
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from sentencepiece import SentencePieceProcessor

from jth.embedding import weights
from jth.embedding.base import Vector
from jth.embedding.threads import single_threaded_blas

Array = NDArray[np.float32]

_MAX_TOKENS = 512
_TOKENS_PER_PASS = 256
_THREADS = min(os.cpu_count() or 1, 4)
_START, _END, _UNKNOWN = 0, 2, 3
_FIRST_POSITION = 2
_WORDS = "embeddings.word_embeddings.weight"


class Encoder:
    def __init__(self, folder: str) -> None:
        config = json.loads(Path(folder, "config.json").read_bytes())
        self._layers: int = config["num_hidden_layers"]
        self._heads: int = config["num_attention_heads"]
        self._epsilon: float = config["layer_norm_eps"]
        self._tokenizer = SentencePieceProcessor(model_proto=Path(folder, "sentencepiece.bpe.model").read_bytes())
        tensors = weights.mapped(os.path.join(folder, "model.safetensors"))
        # The vocabulary is nine tenths of the file, so it stays on disk and is read a row at a time.
        self._words = tensors.pop(_WORDS)
        # A short query multiplies a quarter faster with inputs along the rows.
        self._weights = {
            name: weights.as_floats(bits.T if name.startswith("encoder.") else bits) for name, bits in tensors.items()
        }

    def encode(self, texts: Sequence[str]) -> list[Vector]:
        batches = list(self._batches(texts))
        with single_threaded_blas(), ThreadPoolExecutor(_THREADS, "encoder") as pool:
            passes = map(self._forward, batches) if len(batches) < 2 else pool.map(self._forward, batches)
            return [vector for vectors in passes for vector in vectors.tolist()]

    def _batches(self, texts: Sequence[str]) -> Iterator[list[list[int]]]:
        batch: list[list[int]] = []
        for text in texts:
            # XLM-RoBERTa's ids are SentencePiece's plus one, with an id of its own for the unknown piece.
            pieces = self._tokenizer.encode(text)[: _MAX_TOKENS - 2]
            batch.append([_START, *(piece + 1 if piece else _UNKNOWN for piece in pieces), _END])
            if sum(map(len, batch)) >= _TOKENS_PER_PASS:
                yield batch
                batch = []
        if batch:
            yield batch

    def _forward(self, batch: list[list[int]]) -> Array:
        """Texts are laid end to end rather than padded: only attention has to tell them apart."""
        bounds = list(pairwise(accumulate(map(len, batch), initial=0)))
        positions = [_FIRST_POSITION + index for tokens in batch for index in range(len(tokens))]
        state = weights.as_floats(self._words[[token for tokens in batch for token in tokens]])
        state += self._weights["embeddings.position_embeddings.weight"][positions]
        state += self._weights["embeddings.token_type_embeddings.weight"][0]
        state = self._normalise(state, "embeddings")
        for number in range(self._layers):
            layer = f"encoder.layer.{number}"
            keys, values = (self._linear(state, f"{layer}.attention.self.{name}") for name in ("key", "value"))
            asking = bounds
            if number == self._layers - 1:  # a text's vector is its first token's, so the rest can go
                state = state[[start for start, _ in bounds]]
                asking = list(pairwise(range(len(batch) + 1)))
            queries = self._linear(state, f"{layer}.attention.self.query")
            attended = np.concatenate(
                [
                    self._attend(queries[first:last], keys[start:end], values[start:end])
                    for (first, last), (start, end) in zip(asking, bounds, strict=True)
                ]
            )
            state = self._add(state, attended, f"{layer}.attention.output")
            widened = _gelu(self._linear(state, f"{layer}.intermediate.dense"))
            state = self._add(state, widened, f"{layer}.output")
        state /= np.linalg.norm(state, axis=1, keepdims=True)
        return state

    def _attend(self, queries: Array, keys: Array, values: Array) -> Array:
        query, key, value = (
            rows.reshape(len(rows), self._heads, -1).swapaxes(0, 1) for rows in (queries, keys, values)
        )
        shares = query / math.sqrt(key.shape[2]) @ key.swapaxes(1, 2)
        shares -= shares.max(axis=2, keepdims=True)
        np.exp(shares, out=shares)
        mixed: Array = shares @ value / shares.sum(axis=2, keepdims=True)
        return mixed.swapaxes(0, 1).reshape(queries.shape)

    def _add(self, state: Array, update: Array, name: str) -> Array:
        total = self._linear(update, f"{name}.dense")
        total += state
        return self._normalise(total, name)

    def _linear(self, rows: Array, name: str) -> Array:
        result = rows @ self._weights[f"{name}.weight"]
        result += self._weights[f"{name}.bias"]
        return result

    def _normalise(self, rows: Array, name: str) -> Array:
        """In place."""
        rows -= rows.mean(axis=1, keepdims=True)
        rows /= np.sqrt(np.vecdot(rows, rows)[:, None] / rows.shape[1] + self._epsilon)
        rows *= self._weights[f"{name}.LayerNorm.weight"]
        rows += self._weights[f"{name}.LayerNorm.bias"]
        return rows


def _gelu(rows: Array) -> Array:
    """0.5 x (1 + tanh(√(2/π) (x + 0.044715 x³))), since numpy has no erf. In one array, which halves its time."""
    result = rows * rows
    result *= 0.7978845608 * 0.044715
    result += 0.7978845608
    result *= rows
    np.tanh(result, out=result)
    result += 1
    result *= rows
    result *= 0.5
    return result

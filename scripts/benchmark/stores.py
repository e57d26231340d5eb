"""Filled stores of jth that use its default, local model."""

from collections.abc import Iterator
from contextlib import contextmanager

from benchmark.datasets import with_quote
from benchmark.endpoint import serving
from benchmark.systems import Jth
from benchmark.vectors import MODELS, Vectors


@contextmanager
def with_local_model(memories: list[dict], *, manages_server: bool = False) -> Iterator[tuple[Jth, list[str]]]:
    """The store and its entries' ids. They are embedded from the cache; a spliced one gets its parents' mean."""
    vectors = Vectors(MODELS["granite"])
    vectors.prepare(with_quote(each) for memory in memories for each in memory.get("parents", [memory]))
    for memory in memories:
        if "parents" in memory:
            vectors.blend(with_quote(memory), *map(with_quote, memory["parents"]))
    with serving(vectors) as endpoint:
        store = Jth(vectors, endpoint, quotes=True, manages_server=manages_server, EMBEDDING_BATCH_SIZE="100")
        ids = store.fill(memories).ids
    del vectors
    store.use_local_model()
    with store.in_use():
        yield store, ids

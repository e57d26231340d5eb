"""Drives jth or mem0 through its Python API, in its own interpreter: a JSON request and an answer on each line."""

import json
import sys
import time


class Jth:
    def __init__(self, settings: dict) -> None:
        import jth

        self._memory = jth.connect(settings["env_file"], background=False)

    def search(self, question: dict, *, expects_vectors: bool = True, **options: str) -> list[str]:
        found = self._memory.search(question["text"], project=question["scope"], limit=10, **options)
        if expects_vectors and found.warnings:
            raise RuntimeError(f"A lesser search must not be timed: {found.warnings}")
        return [hit.id for hit in found]


class Mem0:
    """With its defaults: pgvector with an HNSW index. `infer=False` stores a text as it is."""

    def __init__(self, settings: dict) -> None:
        from mem0 import Memory

        provider = {"api_key": "unused", "openai_base_url": settings["endpoint"]}
        store = {"connection_string": settings["database"], "embedding_model_dims": settings["width"]}
        self._memory = Memory.from_config(
            {
                "vector_store": {"provider": "pgvector", "config": store},
                "embedder": {"provider": "openai", "config": provider | {"model": settings["model"]}},
                "llm": {"provider": "openai", "config": provider},
                "history_db_path": settings["history"],
            }
        )

    def search(self, question: dict) -> list[str]:
        found = self._memory.search(question["text"], filters={"user_id": question["scope"]}, top_k=10)
        return [hit["id"] for hit in found["results"]]

    def add(self, memories: list[dict]) -> dict:
        embedder, waits = self._memory.embedding_model, []
        embed = embedder.embed

        def timed_embed(*arguments: str) -> list[float]:
            start = time.perf_counter()
            vector = embed(*arguments)
            waits.append(time.perf_counter() - start)
            return vector

        embedder.embed = timed_embed
        messages = [{"role": "user", "content": memory["text"]} for memory in memories]
        added = self._memory.add(messages, user_id=memories[0]["scope"], infer=False)["results"]
        embedder.embed = embed
        return {"ids": [each["id"] for each in added], "embedding_seconds": sum(waits)}


if __name__ == "__main__":
    system = {"jth": Jth, "mem0": Mem0}[sys.argv[1]](json.loads(sys.argv[2]))
    for line in sys.stdin:
        method, inputs, options = json.loads(line)
        answers = []
        for each in inputs:
            start = time.perf_counter()
            answers.append((getattr(system, method)(each, **options), time.perf_counter() - start))
        print(json.dumps(answers), flush=True)

"""The step of `jth init` that chooses an embedder and tries it."""

from contextlib import closing
from typing import Any

from jth import bindings, settings
from jth.cli.setup.draft import Draft
from jth.cli.setup.prompts import ask, choose, confirm, tell
from jth.embedding import open_embedder
from jth.errors import EmbedderDownError, EmbedderError, InputError

_URL, _MODEL, _KEY = "EMBEDDING_BASE_URL", "EMBEDDING_MODEL", "EMBEDDING_API_KEY"


def set_up(draft: Draft, *, asks: bool) -> dict[str, Any]:
    """Returns the embedder's model and whether it is ready."""
    values = draft.values()
    has_run = any(
        binding.has_memory and binding.settings_file == draft.profile.settings_file
        for binding in bindings.every(draft.profile.data_dir)
    )
    if asks and values.get(_URL) and not values.get(_MODEL):
        draft.answers[_MODEL] = ask("Embedding model")
    elif asks and not (has_run or values.get(_URL) or values.get(_MODEL)):
        _choose(draft, "Embeddings: a local model (220 MB), an OpenAI-compatible endpoint, or none?", "local")
    while True:
        try:
            return _probe(draft.parsed())
        except EmbedderDownError as error:
            if not (asks and draft.values().get(_URL)) or confirm(f"{error} Keep it anyway?", default=False):
                draft.warnings.append(f"{error} Search is by keyword for now; vectors follow by themselves.")
                return {"model": draft.values().get(_MODEL) or settings.LOCAL_MODEL, "ready": False}
        except (EmbedderError, InputError) as error:
            if not asks:
                raise
            tell(error)
        _choose(draft, "Try another endpoint or key, use the local model, or none?", "endpoint")


def _choose(draft: Draft, question: str, default: str) -> None:
    choice = choose(question, default, *sorted({"local", "endpoint", "none"} - {default}))
    values = draft.values()
    answers = {_URL: "", _MODEL: "none" if choice == "none" else "", _KEY: ""}
    if choice == "endpoint":
        shown_url = values.get(_URL) if "@" not in values.get(_URL, "") else None
        answers[_URL] = url = ask("Base URL, such as https://api.openai.com/v1", shown_url)
        answers[_MODEL] = ask("Embedding model", values.get(_MODEL))
        # A key is only ever kept for the endpoint that it was given for.
        kept = values.get(_KEY, "") if url == values.get(_URL, url) else ""
        answers[_KEY] = ask(
            f"API key (hidden; leave it empty {'to keep it' if kept else 'if there is none'})", kept, hidden=True
        )
    draft.answers |= {name: answer for name, answer in answers.items() if answer or name in values}


def _probe(chosen: settings.Settings) -> dict[str, Any]:
    embedder = open_embedder(chosen)
    if embedder is None:
        return {"model": "none", "ready": True}
    with closing(embedder):
        return {"model": embedder.settings.model, "ready": True, "dimensions": len(embedder.embed([]).probe)}

"""The client for an OpenAI-compatible chat endpoint, which only extraction uses."""

from typing import Any, NamedTuple

import httpx

from jth import masking
from jth.errors import InputError, JthError
from jth.hosts.transcripts import field, text_of
from jth.settings import ExtractionSettings, Settings
from jth.text import cut, storable


class ChatError(JthError):
    """The endpoint gave no answer. Only the person retries, since every attempt may cost money."""


class Answer(NamedTuple):
    text: str
    finish_reason: str | None
    usage: Any


def configured(settings: Settings) -> ExtractionSettings:
    if settings.extraction is None:
        raise InputError("Extraction needs JTH_EXTRACT_BASE_URL, an OpenAI-compatible root such as https://host/v1.")
    return settings.extraction


def complete(settings: ExtractionSettings, model: str, timeout_ms: int, instructions: str, content: str) -> Answer:
    """Only `model` and `messages` are sent: endpoints disagree about every other parameter."""
    messages = [{"role": "system", "content": instructions}, {"role": "user", "content": content}]
    reply = _request(settings, "POST", "/chat/completions", timeout_ms, {"model": model, "messages": messages})
    choices = field(reply, "choices")
    if not (isinstance(choices, list) and choices):
        raise ChatError("The extraction endpoint's answer has no `choices`.")
    reason = field(choices[0], "finish_reason")
    return Answer(
        storable(text_of(field(choices[0], "message", "content"))),
        reason and storable(str(reason)),
        field(reply, "usage"),
    )


def models(settings: ExtractionSettings) -> list[str]:
    listed = field(_request(settings, "GET", "/models", settings.timeout_ms), "data")
    return sorted(
        name for each in (listed if isinstance(listed, list) else ()) if isinstance(name := field(each, "id"), str)
    )


def _request(settings: ExtractionSettings, method: str, path: str, timeout_ms: int, body: Any = None) -> Any:
    headers = {"Authorization": f"Bearer {settings.api_key}"} if settings.api_key else None
    try:
        root = httpx.URL(settings.base_url)
        url = root.copy_with(path=root.path.rstrip("/") + path)
        response = httpx.request(method, url, json=body, headers=headers, timeout=timeout_ms / 1000)
        if response.is_success:
            return response.json()
        problem = f"answered {response.status_code}: {response.text[:2_000]}"
    except httpx.TimeoutException:
        problem = f"did not answer within {timeout_ms} ms"
    except (httpx.RequestError, httpx.InvalidURL, OSError, ValueError) as error:
        problem = f"cannot be used: {error}"
    problem = problem.replace(settings.api_key, masking.MASK) if settings.api_key else problem
    raise ChatError(f"The extraction endpoint {cut(' '.join(masking.mask(storable(problem)).split()), 300)}")

"""The client for OpenAI-compatible `/embeddings` endpoints, and their many dialects."""

import math
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from email.utils import parsedate_to_datetime
from functools import cached_property
from typing import TYPE_CHECKING

import msgspec

from jth.embedding.base import PROBE_TEXT, QUERY_SECONDS, Embedded, Vector, same_model
from jth.errors import EmbedderDownError, EmbedderError, EmbedderRejectedError
from jth.masking import MASK, mask
from jth.settings import EmbeddingSettings
from jth.text import cut, storable

if TYPE_CHECKING:
    import httpx

MAX_WIDTH = 16_000  # pgvector's limit
_MAX_RETRY_AFTER_SECONDS = 120.0


class _Row(msgspec.Struct):
    embedding: list[float]
    index: int = 0  # Gemini leaves a zero out


class _Answer(msgspec.Struct):
    data: list[_Row]
    # Read apart from the rows, so that an odd one cannot spoil good vectors.
    usage: msgspec.Raw = msgspec.Raw()


class _Usage(msgspec.Struct):
    total_tokens: int | None = None
    prompt_tokens: int | None = None


class _BatchError(Exception):
    """A failure that one input, or the number of inputs, may have caused."""

    def __init__(self, for_text: EmbedderError, for_provider: EmbedderError) -> None:
        self.for_text = for_text
        self.for_provider = for_provider


class HttpEmbedder:
    takes_prompts = False

    def __init__(self, settings: EmbeddingSettings, meter: Callable[[int | None], None] | None = None) -> None:
        """`meter` is told the tokens of each answer, or None where the provider does not state them."""
        self.settings = settings
        self._meter = meter
        self._sends_format = True
        self._sends_dimensions = settings.dimensions is not None
        self._queries = ThreadPoolExecutor(max_workers=8, thread_name_prefix="query")

    def embed(self, texts: Sequence[str]) -> Embedded:
        return self._embed(texts, self.settings.timeout)

    def embed_query(self, query: str) -> tuple[Vector, Vector]:
        # httpx's time-outs are for each read, so only a second thread can keep a deadline for the whole.
        pending = self._queries.submit(self._embed, [query], min(QUERY_SECONDS, self.settings.timeout))
        try:
            probe, (vector,) = pending.result(QUERY_SECONDS)
        except TimeoutError:
            pending.cancel()
            raise EmbedderDownError(f"The embedder did not answer within {QUERY_SECONDS:g} s.") from None
        if isinstance(vector, EmbedderError):
            raise vector
        return probe, vector

    def warm(self) -> None:
        """There is nothing to load, and a provider is only called when there is work."""

    def close(self) -> None:
        self._queries.shutdown(wait=False, cancel_futures=True)
        if "_client" in vars(self):
            self._client.close()

    @cached_property
    def _client(self) -> "httpx.Client":
        import httpx

        key = self.settings.api_key
        headers = {"Content-Type": "application/json"} | ({"Authorization": f"Bearer {key}"} if key else {})
        return httpx.Client(headers=headers)

    @cached_property
    def _url(self) -> "httpx.URL":
        import httpx

        root = httpx.URL(self.settings.base_url or "")
        return root.copy_with(path=root.path.rstrip("/") + "/embeddings")

    def _embed(self, texts: Sequence[str], timeout: float) -> Embedded:
        """The probe travels with the texts, since the model behind a name can change at any time."""
        size = self.settings.batch_size
        closing_probe = [PROBE_TEXT] if len(texts) >= max(size, 2) else []
        inputs = [PROBE_TEXT, *texts, *closing_probe]
        batches = [inputs[start : start + size] for start in range(0, len(inputs), size)]
        splits: list[int] = []
        answers = [answer for batch in batches for answer in self._split_until_answered(batch, timeout, splits)]
        if splits and not closing_probe:  # one request became several, and the model may change between any two
            closing_probe = [PROBE_TEXT]
            answers += self._split_until_answered(closing_probe, timeout, splits)
        probe, last = answers[0], answers[-1]
        assert isinstance(probe, list), "a failed probe raises"
        changed_width = any(isinstance(answer, list) and len(answer) != len(probe) for answer in answers)
        if changed_width or (closing_probe and isinstance(last, list) and not same_model(probe, last)):
            raise EmbedderError("The embedder's answers came from different models.")
        if self.settings.dimensions not in (None, len(probe)):
            raise EmbedderRejectedError(
                f"EMBEDDING_DIMENSIONS is {self.settings.dimensions}, but the model returns {len(probe)}. "
                "Correct or remove that setting."
            )
        return Embedded(probe, answers[1 : len(texts) + 1])

    def _split_until_answered(
        self, texts: list[str], timeout: float, splits: list[int]
    ) -> list[Vector | EmbedderError]:
        """`splits` gets the size of each batch that had to be halved."""
        try:
            return list(self._request(texts, timeout))
        except _BatchError as failure:
            if len(texts) > 1:
                splits.append(len(texts))
                halves = texts[: len(texts) // 2], texts[len(texts) // 2 :]
                return [answer for half in halves for answer in self._split_until_answered(half, timeout, splits)]
            if texts != [PROBE_TEXT]:
                return [failure.for_text]
            # Nothing is wrong with the probe, so the fault is the provider's or the settings'.
            if not (self._sends_dimensions and isinstance(failure.for_provider, EmbedderRejectedError)):
                raise failure.for_provider from None
        # vLLM refuses `dimensions` even at a model's own width. The width is checked either way.
        self._sends_dimensions = False
        try:
            return self._split_until_answered(texts, timeout, splits)
        except EmbedderError:
            self._sends_dimensions = True
            raise

    def _request(self, texts: list[str], timeout: float) -> list[Vector]:
        import httpx

        body: dict[str, object] = {"model": self.settings.model, "input": texts}
        if self._sends_format:
            body["encoding_format"] = "float"
        if self._sends_dimensions:
            body["dimensions"] = self.settings.dimensions
        try:
            # `post` would spend a seventh of a loopback call on merging URLs, parameters and cookies.
            content, limits = msgspec.json.encode(body), {"timeout": httpx.Timeout(timeout).as_dict()}
            request = httpx.Request("POST", self._url, headers=self._client.headers, content=content, extensions=limits)
            response = self._client.send(request)
        except (
            httpx.RequestError,
            httpx.InvalidURL,
            OSError,
            ValueError,
        ) as error:  # the last two: proxy or TLS settings
            reason = self._safe(str(error) or type(error).__name__)
            raise EmbedderDownError(f"Cannot reach the embedder at EMBEDDING_BASE_URL: {reason}.") from None
        if not response.is_success:
            if response.status_code in (400, 422) and "encoding_format" in body and "encoding_format" in response.text:
                self._sends_format = False  # Voyage refuses "float", and sends floats when it is not asked
                return self._request(texts, timeout)
            raise self._failure(response)
        answer = _Answer([])
        try:
            answer = msgspec.json.decode(response.content, type=_Answer)
            rows = answer.data
            rows.sort(key=lambda row: row.index)
            if len(rows) != len(texts) or (len(rows) > 1 and [r.index for r in rows] != [*range(len(rows))]):
                raise ValueError("its rows do not match the inputs")
            return [_unit(row.embedding) for row in rows]
        except ValueError as error:
            unusable = EmbedderError(f"The embedder's answer is unusable: {error}.")
            raise _BatchError(unusable, unusable) from None
        finally:
            if self._meter:
                self._meter(_tokens(answer.usage))

    def _failure(self, response: "httpx.Response") -> Exception:
        status = response.status_code
        message = f"The embedder answered {status}: {self._safe(response.text) or response.reason_phrase}"
        if status == 402 or "insufficient_quota" in response.text:
            return EmbedderRejectedError(f"{message} (its quota is spent)")
        if status == 401:
            return EmbedderRejectedError(f"{message} (check EMBEDDING_API_KEY)")
        if status in (400, 403, 413, 422):  # a firewall in front of the provider answers 403 to some texts
            advice = " (check EMBEDDING_API_KEY)" * (status == 403)
            return _BatchError(EmbedderRejectedError(message), EmbedderRejectedError(message + advice))
        if status in (500, 502, 504):  # 500 is llama.cpp's answer to a text that is too long
            return _BatchError(EmbedderError(message), EmbedderDownError(message))
        if status in (408, 409, 429) or status > 500:
            return EmbedderDownError(message, min(_retry_after(response), _MAX_RETRY_AFTER_SECONDS))
        return EmbedderRejectedError(f"{message} (check EMBEDDING_BASE_URL and EMBEDDING_MODEL)")

    def _safe(self, message: str) -> str:
        """Providers echo keys in their errors."""
        if self.settings.api_key:
            message = message.replace(self.settings.api_key, MASK)
        return cut(" ".join(mask(storable(message[:2_000])).split()), 300)


def _tokens(stated: msgspec.Raw) -> int | None:
    try:
        usage = msgspec.json.decode(stated, type=_Usage)
    except (ValueError, RecursionError):
        return None
    tokens = usage.total_tokens or usage.prompt_tokens
    # No text takes no tokens: a zero comes from a server that does not count.
    return tokens if tokens and 0 < tokens < 10**9 else None


def _unit(vector: Vector) -> Vector:
    length = math.hypot(*vector)
    if not 0 < length < math.inf:
        raise ValueError("a vector is empty, zero or not finite")
    if len(vector) > MAX_WIDTH:
        raise ValueError(f"a vector is wider than {MAX_WIDTH}")
    return vector if abs(length - 1) < 1e-5 else [value / length for value in vector]


def _retry_after(response: "httpx.Response") -> float:
    header = response.headers.get("retry-after", "0")
    try:
        if milliseconds := response.headers.get("retry-after-ms"):
            return float(milliseconds) / 1000
        return float(header) if header[:1].isdigit() else parsedate_to_datetime(header).timestamp() - time.time()
    except ValueError:
        return 0.0

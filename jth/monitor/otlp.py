"""Sending spans through the OpenTelemetry SDK. Importing this needs the `monitor` extra."""

import logging
import os
from collections.abc import Iterable
from contextlib import closing
from urllib.parse import urlsplit

import requests
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import ReadableSpan
from opentelemetry.sdk.trace.export import SpanExportResult
from opentelemetry.sdk.util.instrumentation import InstrumentationScope
from opentelemetry.trace import SpanContext, Status, StatusCode, TraceFlags
from opentelemetry.util.re import parse_env_headers

from jth.errors import JthError
from jth.monitor.destination import Destination
from jth.monitor.events import Span
from jth.version import __version__

_TIMEOUT_SECONDS = 3
_SCOPE = InstrumentationScope("jth", __version__)

# Or Python would print the SDK's complaints, which quote the whole address, on the terminal.
logging.getLogger("opentelemetry").addHandler(logging.NullHandler())


def headers_in_environment() -> dict[str, str]:
    value = os.environ.get("OTEL_EXPORTER_OTLP_TRACES_HEADERS") or os.environ.get("OTEL_EXPORTER_OTLP_HEADERS", "")
    return dict(parse_env_headers(value, liberal=True))


def send(destination: Destination, batches: Iterable[list[Span]]) -> int:
    """Returns how many spans were accepted, or raises at the first batch that is not."""
    sent, statuses = 0, list[int]()
    with closing(requests.Session()) as session:
        session.trust_env = urlsplit(destination.endpoint).hostname not in ("127.0.0.1", "::1", "localhost")  # proxies
        session.hooks["response"].append(lambda response, **_: statuses.append(response.status_code))
        exporter = OTLPSpanExporter(
            destination.endpoint, headers=destination.headers, timeout=_TIMEOUT_SECONDS, session=session
        )
        for spans in batches:
            statuses.clear()
            result = exporter.export([_readable(span) for span in spans])
            # The SDK takes a redirect, as to a login page, for success.
            if result is not SpanExportResult.SUCCESS or any(300 <= status < 400 for status in statuses):
                problem = f"answered {statuses[-1]}" if statuses else "cannot be reached"
                raise JthError(
                    f"The collector at {destination.shown} {problem}. Spans wait until it is back; "
                    + ("`jth monitor start` starts it." if destination.phoenix_port else "see `jth monitor status`.")
                )
            sent += len(spans)
    return sent


def _readable(span: Span) -> ReadableSpan:
    """Made whole instead of by a tracer, since its ids and times are given."""

    def context(span_id: str) -> SpanContext:
        return SpanContext(int(span.trace_id, 16), int(span_id, 16), False, TraceFlags(TraceFlags.SAMPLED))

    return ReadableSpan(
        span.name,
        context(span.id),
        context(span.parent_id) if span.parent_id else None,
        Resource({"service.name": "jth", "openinference.project.name": span.project}),
        span.attributes,
        status=Status(StatusCode.ERROR if span.failed else StatusCode.OK),
        start_time=round(span.start * 1e6) * 1000,
        end_time=round(span.end * 1e6) * 1000,
        instrumentation_scope=_SCOPE,
    )

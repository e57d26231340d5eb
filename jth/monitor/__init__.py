"""Traces of agents' turns: made from hooks' events and transcripts, and exported over OTLP."""

"""Bringing memory in and taking it out: notes, exports, past sessions and extraction."""

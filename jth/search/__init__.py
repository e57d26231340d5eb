"""Ranking: terms, the keyword and vector sides, and their fusion."""

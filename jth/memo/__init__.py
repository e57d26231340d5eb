"""Memory itself: intake, evidence, lifecycle, lookups and the embedding queue."""

"""The resident process, its client, and the hook entry. The last two import only the standard library."""

"""Task flow: how much process a request needs, the plan for the host's own tools, and checkpoints."""

"""The steps of `jth init`. It asks only what is missing, and touches the project last."""

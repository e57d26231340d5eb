"""The web panel: server-rendered pages over `Memory`, for one person on this machine."""

"""The log file: where tracebacks go instead of to the user."""

import logging
from logging.handlers import RotatingFileHandler

from jth import files
from jth.masking import mask
from jth.profile import Profile


class _MaskingFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return mask(super().format(record))


def start(profile: Profile) -> str:
    """Send jth's log records to the data folder, and return the file's path."""
    files.touch(path := profile.path("logs", "jth.log"))
    handler = RotatingFileHandler(path, maxBytes=2 << 20, backupCount=2, encoding="utf-8", errors="replace")
    handler.setFormatter(_MaskingFormatter("%(asctime)s %(process)d %(levelname)s %(message)s"))
    logger = logging.getLogger("jth")
    logger.addHandler(handler)
    logger.setLevel(logging.INFO)
    return path


def unexpected(error: BaseException, log_path: str) -> str:
    """What a user is told of a fault in jth itself. Its message may quote their data, so it stays in the log."""
    return f"Something failed unexpectedly ({type(error).__name__}). The details are in {log_path}."

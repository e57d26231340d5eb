"""The log file: where tracebacks go instead of to the user."""

import io
import logging
import os
from contextlib import suppress
from logging.handlers import RotatingFileHandler

from jth import files
from jth.masking import mask
from jth.profile import Profile

MAX_BYTES = 2 << 20


class _MaskingFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return mask(super().format(record))


class _SharedLog(RotatingFileHandler):
    """Opened anew for each record, since another process may have rotated it."""

    def emit(self, record: logging.LogRecord) -> None:
        super().emit(record)
        stream, self.stream = self.stream, None
        if stream:
            with suppress(OSError):
                stream.close()

    def handleError(self, record: logging.LogRecord) -> None:  # noqa: N802
        """The disk may be full. A complaint on stderr would reach the host, and would not be masked."""

    def _open(self) -> io.TextIOWrapper:
        files.touch(self.baseFilename)  # privately
        return super()._open()


def start(profile: Profile) -> str:
    """Send jth's log records to the data folder, and return the file's path."""
    path = profile.path("logs", "jth.log")
    handler = _SharedLog(path, maxBytes=MAX_BYTES, backupCount=2, encoding="utf-8", errors="replace", delay=True)
    handler.setFormatter(_MaskingFormatter("%(asctime)s %(process)d %(levelname)s %(message)s"))
    logger = logging.getLogger("jth")
    logger.addHandler(handler)
    logger.setLevel(logging.INFO)
    return path


def rotate_in_place(path: str) -> None:
    """For the log of a server, which keeps it open for appending: copy its end aside, and empty it."""
    with suppress(OSError), open(path, "r+b") as log:
        if log.seek(0, os.SEEK_END) > MAX_BYTES:
            log.seek(-MAX_BYTES, os.SEEK_END)
            end = log.read()
            log.truncate(0)
            files.write_durably(f"{path}.1", end)


def unexpected(error: BaseException, log_path: str) -> str:
    """What a user is told of a fault in jth itself. Its message may quote their data, so it stays in the log."""
    return f"Something failed unexpectedly ({type(error).__name__}). The details are in {log_path}."

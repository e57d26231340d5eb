"""Operations on the monitor. It is imported only when used, which keeps it off the first prompt's path."""

from collections.abc import Callable
from typing import TYPE_CHECKING

from jth.memory.base import Operations

if TYPE_CHECKING:
    from jth.monitor.control import MonitorStatus


class Monitoring(Operations):
    def start_monitor(
        self,
        endpoint: str | None = None,
        *,
        port: int | None = None,
        may_download: Callable[[str], bool] = lambda _: False,
    ) -> "MonitorStatus":
        """Export traces to an OTLP/HTTP endpoint, or else to a local Phoenix. `may_download` is told what it needs."""
        from jth.monitor import control

        self.require_person("monitor start")
        control.start(self._store.settings, endpoint, port, may_download)
        return self.monitor_status()

    def stop_monitor(self) -> "MonitorStatus":
        """Send what waits, switch off, and end the Phoenix that jth started. Its data stays."""
        from jth.monitor import control

        control.stop(self._store.settings)
        return self.monitor_status()

    def monitor_status(self) -> "MonitorStatus":
        from jth.monitor import control

        return control.status(self._store.settings)

    def flush_monitor(self) -> "MonitorStatus":
        """Send what waits now. Raises if the collector does not take it."""
        from jth.monitor import export

        sent = export.run(self._store.settings.profile)
        status = self.monitor_status()
        status.sent = sent
        return status

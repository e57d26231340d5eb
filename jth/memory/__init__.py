"""Every operation on memory, as one typed object. The command line, MCP and Python programs all call it."""

from typing import Self

from jth.memory.browsing import Browsing
from jth.memory.checking import Checking
from jth.memory.deciding import Deciding
from jth.memory.finding import Finding
from jth.memory.handing_over import HandingOver
from jth.memory.monitoring import Monitoring
from jth.memory.moving import Moving
from jth.memory.reporting import Reporting
from jth.memory.storing import Storing
from jth.memory.upkeep import Upkeep


class Memory(Storing, Finding, Deciding, Checking, HandingOver, Moving, Upkeep, Reporting, Monitoring, Browsing):
    """Get one from `jth.connect()`. It is safe to share between threads."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._store.close()

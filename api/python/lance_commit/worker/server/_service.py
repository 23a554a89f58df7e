"""What the routes share."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from ...protocol._http import Settings
from ...table import Table
from ._call import Target
from ._handles import Handles
from ._joining import Lanes
from ._options import Options
from ._proxy import Proxy

T = TypeVar("T")

_SHORT_THREADS = 64  # which mostly wait for storage and the daemon
_LONG_THREADS = 8  # each may hold a few hundred MB


class Service:
    """Each kind of work has threads of its own, so that large writes hold up no small ones."""

    def __init__(self, daemon: Settings, options: Options) -> None:
        self.handles = Handles(daemon)
        self.proxy = Proxy(daemon, options)
        self._short = ThreadPoolExecutor(_SHORT_THREADS, "short")
        self._long = ThreadPoolExecutor(_LONG_THREADS, "long")
        self.query_threads = ThreadPoolExecutor(options.max_queries, "query")
        self.lanes = Lanes(self.handles, self._short)

    async def run(self, work: Callable[[], T], *, is_long: bool = False) -> T:
        threads = self._long if is_long else self._short
        return await asyncio.get_running_loop().run_in_executor(threads, work)

    async def use(self, target: Target, work: Callable[[Table], T], *, is_long: bool = False) -> T:
        return await self.run(lambda: self.handles.use(target, work), is_long=is_long)

    async def aclose(self) -> None:
        await self.proxy.close()
        for threads in (self._short, self._long, self.query_threads):
            threads.shutdown(wait=False, cancel_futures=True)

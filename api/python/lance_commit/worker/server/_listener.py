"""The server's life: its socket, its thread, and the drain at the end."""

import asyncio
import contextlib
import logging
import os
import signal
import socket
import ssl
import threading
import warnings
from collections.abc import Iterator
from concurrent.futures import Future

import uvloop
from aiohttp import web

from ...errors import InvalidInputError, PolicyWarning
from ...protocol._http import Settings
from ._access import Access
from ._options import Options
from ._router import Router
from ._service import Service

_BACKLOG = 1024
_SWEEP_SECONDS = 60

_log = logging.getLogger(__package__)


def _load_certificate(options: Options) -> ssl.SSLContext:
    if not options.tls_certificate or not options.tls_key:
        raise InvalidInputError("--tls-certificate and --tls-key go together")
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    try:
        context.load_cert_chain(options.tls_certificate, options.tls_key, password="")
    except OSError as error:
        files = f"{options.tls_certificate} and {options.tls_key}"
        raise InvalidInputError(f"cannot serve TLS with {files}: {error}") from error
    return context


def _tls(options: Options) -> ssl.SSLContext | None:
    """Call this on the main thread. Each new connection gets the latest files that were usable."""
    if not options.tls_certificate and not options.tls_key:
        return None
    first = latest = _load_certificate(options)

    def reload(*_: object) -> None:
        nonlocal latest
        try:
            latest = _load_certificate(options)
            _log.info("reloaded the certificate")
        except InvalidInputError as error:
            _log.error("keeping the old certificate: %s", error)

    first.sni_callback = lambda connection, *_: setattr(connection, "context", latest)
    signal.signal(signal.SIGHUP, reload)
    return first


async def _listen(service: Service, options: Options) -> tuple[socket.socket, Access]:
    """The socket is not opened unless the address is allowed."""
    host, port = options.listen
    try:
        family, *_, address = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
        access = Access(service.proxy, options, str(address[0]))
        await access.check_start()
        return socket.create_server(address, family=family, backlog=_BACKLOG), access
    except OSError as error:
        raise InvalidInputError(f"cannot listen on {host}:{port}: {error}") from error


async def _serve(
    daemon: Settings,
    options: Options,
    tls: ssl.SSLContext | None,
    started: Future[str],
    stop: threading.Event,
) -> None:
    async with contextlib.aclosing(Service(daemon, options)) as service:
        listener, access = await _listen(service, options)
        router = Router(service, access, options)
        server = web.Server(router.answer, access_log=None)
        runner = web.ServerRunner(server, shutdown_timeout=1)
        await runner.setup()
        site = web.SockSite(runner, listener, ssl_context=tls, backlog=_BACKLOG)
        await site.start()
        host, port = listener.getsockname()[:2]
        host = f"[{host}]" if ":" in host else host
        started.set_result(f"{'https' if tls else 'http'}://{host}:{port}")
        while not await asyncio.to_thread(stop.wait, _SWEEP_SECONDS):
            service.handles.close_idle()

        # aiohttp's own shutdown would stop reading the bodies that are still arriving.
        drained = router.drain()
        await site.stop()
        try:
            await asyncio.wait_for(drained.wait(), options.drain_timeout)
        except TimeoutError:
            # A thread cannot be stopped, and to end at any moment is safe for the tables.
            _log.error("ending with requests unanswered after --drain-timeout")
            os._exit(1)
        await runner.cleanup()


@contextlib.contextmanager
def running(daemon: Settings, options: Options, stop: threading.Event) -> Iterator[str]:
    """Gives the server's URL once it takes requests. Call this on the main thread."""
    warnings.simplefilter("ignore", PolicyWarning)  # they go to the caller, in the reply
    logging.getLogger("pylance").setLevel(logging.WARNING)
    tls = _tls(options)
    started: Future[str] = Future()
    failures: list[Exception] = []

    def run() -> None:
        try:
            uvloop.run(_serve(daemon, options, tls, started, stop))
        except Exception as error:
            (failures.append if started.done() else started.set_exception)(error)
        finally:
            stop.set()

    thread = threading.Thread(target=run, name="server")
    thread.start()
    try:
        yield started.result()
    finally:
        stop.set()
        thread.join()
    for failure in failures:
        raise failure

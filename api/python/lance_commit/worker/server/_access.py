"""The daemon's rules for loopback, Host and Origin, for the worker's own address.

A daemon without tokens lets its callers do everything, and the worker must not open it to the
network or to web pages. The daemon may restart with other options, so it is asked again each second
in which the answer matters."""

import ipaddress
import time

from aiohttp import web

from ...errors import InvalidInputError, PermissionDeniedError, UnavailableError
from ._options import Options
from ._proxy import Proxy

_ANSWER_SECONDS = 1
_OF_LANCEDB = ".api.lancedb.com"  # it may send such a Host, which no web page can make lead here


def _name(authority: str) -> str:
    """Without the port, and without an IPv6 address's brackets."""
    is_ipv6 = authority.startswith("[")
    return authority.removeprefix("[").partition("]" if is_ipv6 else ":")[0].lower()


def _is_address(name: str) -> bool:
    try:
        ipaddress.ip_address(name)
    except ValueError:
        return False
    return True


class Access:
    def __init__(self, proxy: Proxy, options: Options, address: str) -> None:
        self._proxy = proxy
        self._allowed = {name.lower() for name in options.allow_host}
        is_local = ipaddress.ip_address(address).is_loopback
        self._needs_tokens = not is_local and not options.allow_anonymous
        self._has_tokens_until = 0.0

    async def _daemon_has_tokens(self) -> bool:
        if time.monotonic() < self._has_tokens_until:
            return True
        status = (await self._proxy.send("GET", "/v1/whoami", {})).status
        if status not in (200, 401):
            raise UnavailableError(f"lance-commitd answered {status} to /v1/whoami")
        if status == 401:
            self._has_tokens_until = time.monotonic() + _ANSWER_SECONDS
        return status == 401

    async def check_start(self) -> None:
        if self._needs_tokens and not await self._daemon_has_tokens():
            raise InvalidInputError(
                "the daemon has no tokens, so the worker listens on loopback only; give the daemon "
                "--token-file, or the worker --allow-anonymous"
            )

    async def check(self, request: web.BaseRequest) -> None:
        host, origin = request.headers.get("Host", ""), request.headers.get("Origin")
        if origin is not None:
            scheme, _, authority = origin.lower().partition("://")
            is_ours = authority == host.lower() or _name(authority) in self._allowed
            if scheme not in ("http", "https") or not is_ours:
                raise PermissionDeniedError(
                    f'a web page of the Origin "{origin}" may not use this worker; if that is a '
                    "proxy for it, start the worker with --allow-host and the proxy's name"
                )
        name = _name(host)
        is_known = name in self._allowed or name == "localhost" or name.endswith(_OF_LANCEDB)
        is_safe = (is_known or _is_address(name)) and not self._needs_tokens
        if is_safe or await self._daemon_has_tokens():
            return
        if self._needs_tokens:
            raise PermissionDeniedError(
                "the daemon has no tokens any more, and the worker lacks --allow-anonymous"
            )
        raise PermissionDeniedError(
            f'the worker of a daemon without tokens does not answer to the Host "{name}"; use its '
            "address, or start it with --allow-host and that name"
        )

"""What a request for a table says, besides its rows."""

import asyncio
import json
import re
from collections.abc import AsyncIterator
from typing import Any, NamedTuple
from urllib.parse import unquote_plus

from aiohttp import web

from ...errors import AuthenticationError, InvalidInputError
from ._arguments import Arguments
from ._options import Options
from ._refusals import RefusalError

_ARGUMENTS_BYTES_MAX = 4 << 20


class Target(NamedTuple):
    """A table as one caller sees it."""

    token: str | None
    table: str
    branch: str | None


def is_from_lancedb(request: web.BaseRequest) -> bool:
    """Its form of some routes differs from the Namespace protocol's."""
    return "x-lancedb-database" in request.headers and "x-request-id" in request.headers


def _token(request: web.BaseRequest) -> str | None:
    scheme, _, bearer = request.headers.get("Authorization", "").partition(" ")
    token = (bearer if scheme.lower() == "bearer" else request.headers.get("x-api-key", "")).strip()
    if not re.fullmatch(r"[ -~]*", token):
        raise AuthenticationError("the token has characters that are not ASCII")
    return token or None


def _table(request: web.BaseRequest, escaped: str) -> str:
    name, delimiter = unquote_plus(escaped), request.query.get("delimiter") or "$"
    if delimiter != "$" and "$" in name:
        raise InvalidInputError(f'a part of the name "{name}" has a $')
    return name.replace(delimiter, "$")


async def chunks(request: web.BaseRequest, limit: int, options: Options) -> AsyncIterator[bytes]:
    """The body as it arrives."""
    size, received = request.content_length or 0, 0
    if size <= limit and request.headers.get("Expect", "").lower() == "100-continue":
        await request.writer.write(b"HTTP/1.1 100 Continue\r\n\r\n")
        request.writer.output_size = 0  # or aiohttp takes the reply to have begun
    while size <= limit:
        try:
            async with asyncio.timeout(options.client_timeout):
                chunk = await request.content.readany()
        except TimeoutError:
            waited = f"{options.client_timeout:g} seconds (--client-timeout)"
            raise RefusalError("timeout", f"no more of the body came for {waited}") from None
        except (ConnectionError, web.RequestPayloadError) as error:
            raise InvalidInputError(f"the body is incomplete: {error}") from error
        if not chunk:
            return
        size = received = received + len(chunk)
        if size <= limit:
            yield chunk
    raise RefusalError("too_large", f"the body is over the limit of {limit:,} bytes")


class Call:
    def __init__(self, request: web.BaseRequest, escaped_id: str, options: Options) -> None:
        self.request = request
        self.options = options
        self.from_lancedb = is_from_lancedb(request)
        self.target = Target(_token(request), _table(request, escaped_id), None)
        self.content = b""  # of a JSON body, once it has been read
        self._choose_branch(request.query.get("branch"))

    def _choose_branch(self, branch: str | None) -> None:
        if branch and branch != "main":
            self.target = self.target._replace(branch=branch)

    def allow_parameters(self, *names: str) -> None:
        for name in self.request.query.keys() - {*names, "delimiter", "branch"}:
            raise InvalidInputError(f'the worker does not know the parameter "{name}" here')

    def flag(self, name: str) -> bool:
        value = self.request.query.get(name, "false").lower()
        if value not in ("true", "false"):
            raise InvalidInputError(f'{name}: expected true or false, not "{value}"')
        return value == "true"

    def choice(self, name: str, *choices: str) -> str:
        """The first is the default. The protocol allows both `exist_ok` and `ExistOk`."""
        value = self.request.query.get(name) or choices[0]
        for choice in choices:
            if choice.replace("_", "") == value.lower().replace("_", ""):
                return choice
        raise InvalidInputError(f'{name}: expected one of {", ".join(choices)}, not "{value}"')

    async def read(self) -> bytes:
        parts = chunks(self.request, _ARGUMENTS_BYTES_MAX, self.options)
        self.content = b"".join([part async for part in parts])
        return self.content

    async def arguments(self, *parameters: str) -> Arguments:
        """The JSON body, less the keys that any request may have."""
        self.allow_parameters(*parameters)
        try:
            values: Any = json.loads(await self.read() or b"{}")
        except (json.JSONDecodeError, UnicodeError, RecursionError) as error:
            raise InvalidInputError(f"the body is not JSON: {error}") from error
        arguments = Arguments(values)
        self._choose_branch(arguments.get("branch", str))
        if (named := "$".join(arguments.items("id", str))) not in ("", self.target.table):
            raise InvalidInputError(f'id: "{named}" is not the table in the path')
        arguments.take("identity")
        arguments.take("context")
        return arguments

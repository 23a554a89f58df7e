"""The options of `lance-commit worker` that concern its server."""

import argparse
import dataclasses
import os
import re
from collections.abc import Callable
from typing import Self

_UNITS = {"": 1, "k": 1 << 10, "m": 1 << 20, "g": 1 << 30, "t": 1 << 40}


@dataclasses.dataclass(frozen=True)
class Options:
    listen: tuple[str, int]
    tls_certificate: str | None
    tls_key: str | None
    allow_host: list[str]
    allow_anonymous: bool
    max_body: int
    max_requests: int
    max_queries: int
    query_timeout: float
    client_timeout: float
    drain_timeout: float

    @classmethod
    def of(cls, arguments: argparse.Namespace) -> Self:
        return cls(**{f.name: getattr(arguments, f.name) for f in dataclasses.fields(cls)})


def _address(text: str) -> tuple[str, int]:
    found = re.fullmatch(r"(?:\[(.+)\]|([^:]+)):(\d+)", text)
    if found is None or int(found[3]) > 65535:
        raise argparse.ArgumentTypeError(f"expected HOST:PORT, like 127.0.0.1:2334, not {text!r}")
    return found[1] or found[2], int(found[3])


def _size(text: str) -> int:
    found = re.fullmatch(r"([1-9]\d*) ?(?:([kmgt])(?:i?b)?)?", text.lower())
    if found is None:
        raise argparse.ArgumentTypeError(f"expected a size like 512M or 16G, not {text!r}")
    return int(found[1]) * _UNITS[found[2] or ""]


def _count(text: str) -> int:
    if not re.fullmatch(r"[1-9]\d*", text):
        raise argparse.ArgumentTypeError(f"expected a whole number above 0, not {text!r}")
    return int(text)


def _seconds(text: str) -> float:
    found = re.fullmatch(r"(\d+(?:\.\d+)?)s?", text)
    if found is None or float(found[1]) == 0:
        raise argparse.ArgumentTypeError(f"expected a number of seconds above 0, not {text!r}")
    return float(found[1])


_VALUES: list[tuple[str, str, Callable[[str], object], str | None, str]] = [
    ("listen", "HOST:PORT", _address, None, "Serve rows over HTTP here; port 0 takes a free one"),
    ("tls-certificate", "FILE", str, None, "Serve HTTPS with this PEM chain; SIGHUP reloads it"),
    ("tls-key", "FILE", str, None, "The certificate's private key"),
    ("max-body", "SIZE", _size, "16G", "The most rows in one request, as sent and as unpacked"),
    ("max-requests", "COUNT", _count, "1024", "Requests in hand at once; more get 429"),
    ("max-queries", "COUNT", _count, "16", "Queries that run at once; more wait their turn"),
    ("query-timeout", "SECONDS", _seconds, "60", "Time for a query, with the wait for its turn"),
    ("client-timeout", "SECONDS", _seconds, "60", "Time that a client may stall in a body"),
    ("drain-timeout", "SECONDS", _seconds, "60", "Time to finish requests after SIGTERM"),
]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group(
        "serving rows", "An option with a value can also be set as LANCE_COMMIT_WORKER_<NAME>."
    )
    for name, value, parse, default, summary in _VALUES:
        variable = "LANCE_COMMIT_WORKER_" + name.upper().replace("-", "_")
        group.add_argument(
            f"--{name}",
            metavar=value,
            type=parse,
            default=os.environ.get(variable) or default,
            help=f"{summary} (default: {default})" if default else summary,
        )
    group.add_argument(
        "--allow-host",
        metavar="NAME",
        action="append",
        default=os.environ.get("LANCE_COMMIT_WORKER_ALLOW_HOST", "").replace(",", " ").split(),
        help="Accept this name in Host and Origin; may be repeated",
    )
    group.add_argument(
        "--allow-anonymous",
        action="store_true",
        help="Serve other addresses than loopback although the daemon has no tokens",
    )

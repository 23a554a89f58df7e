"""The options that name a daemon, spelled as those of lance-commitd's client subcommands."""

import argparse
import functools
import os
import subprocess

from ..connection import Connection, connect
from ..errors import AuthenticationError, InvalidInputError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    def add(name: str, value: str, summary: str) -> None:
        variable = "LANCE_COMMITD_" + name.upper().replace("-", "_")
        default = os.environ.get(variable) or None
        parser.add_argument(
            f"--{name}", metavar=value, default=default, help=f"{summary} (or set {variable})"
        )

    add("url", "URL", "The daemon; its token is read from LANCE_COMMITD_TOKEN")
    add("ca-file", "FILE", "Trust these certificates for HTTPS")
    add("bearer-file", "FILE", "Read the token from this file, again for each request")
    add("bearer-command", "COMMAND", "Run this to print the token, again once it is refused")


def _printed_by(command: str) -> str:
    done = subprocess.run(command, shell=True, stdout=subprocess.PIPE, text=True, check=False)
    if done.returncode != 0:
        raise AuthenticationError(f"--bearer-command exited with {done.returncode}")
    return done.stdout


def connection(arguments: argparse.Namespace) -> Connection:
    command, file = arguments.bearer_command, arguments.bearer_file
    if command and file:
        raise InvalidInputError("--bearer-file and --bearer-command exclude each other")
    token = functools.partial(_printed_by, command) if command else None
    return connect(arguments.url, token, token_file=file, ca_file=arguments.ca_file)

"""pytest fixtures that run a throwaway lance-commitd. Installing the package registers them.

This module stands apart from `lance_commit` so that pytest starts without importing Lance."""

import importlib.util
import os
import select
import shutil
import subprocess
from collections.abc import Iterator
from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    from lance_commit import Connection

_PATIENCE_SECONDS = 60


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addini("lance_commitd_binary", "the daemon's program; default: the wheel's, or PATH's")
    parser.addini("lance_commitd_load", "a folder of schemas and policies for the daemon to load")


def _default_program() -> str:
    """The wheel's, which is not on PATH unless its environment is activated."""
    wheel = importlib.util.find_spec("lance_commitd")
    if wheel is None or wheel.origin is None:
        return "lance-commitd"
    return os.path.join(os.path.dirname(wheel.origin), "lance-commitd")


def _command(config: pytest.Config) -> list[str]:
    name = config.getini("lance_commitd_binary") or _default_program()
    binary = shutil.which(config.rootpath / name if os.sep in name else name)
    if binary is None:
        advice = "install its wheel, put it on PATH, or set lance_commitd_binary"
        pytest.fail(f"{name} was not found; {advice}", False)
    command = [str(binary), "serve", "--ephemeral", "--listen", "127.0.0.1:0"]
    if folder := config.getini("lance_commitd_load"):
        command += ["--load", str(config.rootpath / folder)]
    return command


@pytest.fixture
def lance_commitd_url(
    pytestconfig: pytest.Config, tmp_path_factory: pytest.TempPathFactory
) -> Iterator[str]:
    """The URL of a daemon on a warehouse of its own, which ends with the test."""
    folder = tmp_path_factory.mktemp("lance-commitd")
    # The developer's settings could point the daemon at a real warehouse.
    env = {key: value for key, value in os.environ.items() if not key.startswith("LANCE_COMMITD_")}
    with (
        (folder / "log").open("w") as log,
        subprocess.Popen(
            _command(pytestconfig),
            env=env | {"TMPDIR": str(folder)},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=log,
            text=True,
        ) as daemon,
    ):
        try:
            assert daemon.stdout is not None
            ready, _, _ = select.select([daemon.stdout], [], [], _PATIENCE_SECONDS)
            line = daemon.stdout.readline() if ready else ""
            if not line.startswith("listening on "):
                pytest.fail(f"lance-commitd did not start:\n{(folder / 'log').read_text()}", False)
            yield line.split()[-1]
        finally:
            daemon.terminate()
            try:
                daemon.wait(_PATIENCE_SECONDS)
            except subprocess.TimeoutExpired:
                daemon.kill()


@pytest.fixture
def lance_commitd(lance_commitd_url: str) -> Iterator["Connection"]:
    """A connection to that daemon."""
    import lance_commit

    with lance_commit.connect(lance_commitd_url) as connection:
        yield connection

"""Fixtures for single sign-on and for vended credentials."""

import json

import pytest

from support.provider import oidc_provider
from support.sts import ROLE, short_lived_sts


@pytest.fixture(scope="session")
def running_provider(node):
    with oidc_provider(node) as provider:
        yield provider


@pytest.fixture
def provider(running_provider):
    running_provider.reset()
    return running_provider


@pytest.fixture
def write_tokens(tmp_path):
    """Writes the test's token file, and gives the arguments that make a daemon read it."""

    def write(*entries):
        path = tmp_path / "tokens.json"
        path.write_text(json.dumps({"format_version": 1, "tokens": entries}))
        return ["--token-file", path]

    return write


@pytest.fixture
def sts(s3, monkeypatch):
    if s3.kind != "minio":
        pytest.skip("only MinIO enforces policies")
    with short_lived_sts(s3) as running:
        # The clients have no keys, and if they look for some, they must not leave this machine.
        for name in ("AWS_METADATA_ENDPOINT", "AWS_EC2_METADATA_SERVICE_ENDPOINT"):
            monkeypatch.setenv(name, running.url)
        yield running


@pytest.fixture
def start_vending(sts, start_daemon):
    started = []

    def start(*args, **options):
        started.append(start_daemon("--s3-vend-role", ROLE, *args, env=sts.env, **options))
        return started[-1]

    yield start
    for daemon in started:  # while its store is still there
        daemon.stop()

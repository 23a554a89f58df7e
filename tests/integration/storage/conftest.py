"""Fixtures for the tests of the S3 store, whose daemons reach S3 through a FaultProxy."""

import pytest

from support.proxy import FaultProxy


@pytest.fixture
def proxy(s3):
    with FaultProxy(s3.endpoint) as running:
        yield running


@pytest.fixture
def minio(s3):
    if s3.kind != "minio":
        pytest.skip("only MinIO checks signatures and knows virtual hosts")


@pytest.fixture
def env(s3, proxy, tmp_path):
    return s3.through(proxy.endpoint).env | {"HOME": str(tmp_path)}


@pytest.fixture
def refusal(cli, warehouse, env):
    """Starts a daemon that must not come up, and gives the one line that says why."""

    def run(*args, location=None, **variables):
        arguments = ["--warehouse", location or warehouse.location, "--listen", "127.0.0.1:0"]
        result = cli("serve", *arguments, "--storage-timeout", "8s", *args, env=env | variables)
        assert result.returncode != 0
        assert len(result.stderr.splitlines()) == 1, result.stderr
        assert env["AWS_SECRET_ACCESS_KEY"] not in result.stderr
        return result.stderr

    return run

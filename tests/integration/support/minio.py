"""An S3 server on loopback: MinIO if it is on PATH, else moto's."""

import base64
import contextlib
import dataclasses
import http.client
import os
import secrets
import shutil
import socket
import subprocess
import sys
import tempfile
import time
import warnings
from collections.abc import Iterator
from pathlib import Path

import pyarrow.fs

from support import proxy

KMS_KEY = "lake"  # MinIO encrypts with it when a request asks


@dataclasses.dataclass(frozen=True)
class S3Server:
    kind: str  # "minio" or "moto"
    endpoint: str
    access_key: str
    secret_key: str
    region: str = "us-east-1"
    bucket: str = "warehouse"  # exists from the start

    @property
    def env(self) -> dict[str, str]:
        """For the daemon."""
        return {
            "AWS_ENDPOINT_URL": self.endpoint,
            "AWS_ACCESS_KEY_ID": self.access_key,
            "AWS_SECRET_ACCESS_KEY": self.secret_key,
            "AWS_REGION": self.region,
            "AWS_EC2_METADATA_DISABLED": "true",
        }

    @property
    def storage_options(self) -> dict[str, str]:
        """For pylance and LanceDB."""
        return {
            "aws_endpoint": self.endpoint,
            "aws_access_key_id": self.access_key,
            "aws_secret_access_key": self.secret_key,
            "aws_region": self.region,
            "allow_http": "true",
        }

    def filesystem(self) -> pyarrow.fs.S3FileSystem:
        os.environ["AWS_EC2_METADATA_DISABLED"] = "true"
        return pyarrow.fs.S3FileSystem(
            access_key=self.access_key,
            secret_key=self.secret_key,
            region=self.region,
            endpoint_override=self.endpoint,
            allow_bucket_creation=True,
        )

    def through(self, endpoint: str) -> "S3Server":
        """The same server, reached through a proxy."""
        return dataclasses.replace(self, endpoint=endpoint)


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return int(probe.getsockname()[1])


def _becomes_ready(process: subprocess.Popen[bytes], port: int, path: str) -> bool:
    deadline = time.monotonic() + 120
    while process.poll() is None and time.monotonic() < deadline:
        connection = http.client.HTTPConnection("127.0.0.1", port, timeout=5)
        with contextlib.closing(connection), contextlib.suppress(OSError):
            connection.request("GET", path)
            if connection.getresponse().status == 200:
                return True
        time.sleep(0.05)
    return False


def _launch(server: S3Server, port: int, folder: Path) -> subprocess.Popen[bytes]:
    if server.kind == "minio":
        command = ["minio", "server", "--quiet", "--address", f"127.0.0.1:{port}"]
        command += ["--certs-dir", str(folder / "certs"), str(folder / "data")]
    else:
        command = [sys.executable, "-m", "moto.server", "-H", "127.0.0.1", "-p", str(port)]
    env = {
        "PATH": os.environ["PATH"],
        "HOME": str(folder),
        "MINIO_ROOT_USER": server.access_key,
        "MINIO_ROOT_PASSWORD": server.secret_key,
        "MINIO_SITE_REGION": server.region,
        "MINIO_DOMAIN": "localhost",  # for virtual-host addressing
        "MINIO_KMS_SECRET_KEY": f"{KMS_KEY}:{base64.b64encode(bytes(32)).decode()}",
        "MINIO_UPDATE": "off",
        "MINIO_BROWSER": "off",
        "MINIO_SCANNER_SPEED": "slowest",
        "MINIO_API_REQUESTS_MAX": "4096",
        "MINIO_CI_CD": "on",  # takes less memory
        "AWS_EC2_METADATA_DISABLED": "true",
    }
    with (folder / "log").open("ab") as log:
        return subprocess.Popen(command, env=env, stdin=subprocess.DEVNULL, stdout=log, stderr=log)


def roomy_memory() -> str | None:
    """Removing a whole run's objects from a disk can take minutes."""
    folder = "/dev/shm"
    return folder if os.access(folder, os.W_OK) and shutil.disk_usage(folder).free > 8e9 else None


@contextlib.contextmanager
def s3_server(directory: str | None = None) -> Iterator[S3Server]:
    """With COMMITD_REQUIRE_ALL set, the lack of MinIO is an error."""
    kind = "minio" if shutil.which("minio") else "moto"
    if kind == "moto":
        if os.environ.get("COMMITD_REQUIRE_ALL"):
            raise RuntimeError("COMMITD_REQUIRE_ALL is set, but minio is not on PATH")
        warnings.warn("minio is not on PATH: testing S3 against moto's server", stacklevel=1)
    with tempfile.TemporaryDirectory(prefix="commitd-s3-", dir=directory) as name:
        for _ in range(3):  # another process may take the port first
            port = free_port()
            server = S3Server(kind, f"http://127.0.0.1:{port}", "tester", secrets.token_hex(16))
            process = _launch(server, port, Path(name))
            try:
                health = "/minio/health/cluster" if kind == "minio" else "/"
                if _becomes_ready(process, port, health):
                    server.filesystem().create_dir(server.bucket)
                    yield server
                    return
            finally:
                process.kill()
                process.wait()
        raise RuntimeError(f"{kind} did not start:\n{Path(name, 'log').read_text()}")


@contextlib.contextmanager
def far_away(server: S3Server, latency: float) -> Iterator[S3Server]:
    """The server behind a proxy, in a process of its own, that adds seconds to each round trip."""
    command = [sys.executable, proxy.__file__, server.endpoint, str(latency)]
    pipe = subprocess.PIPE
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True) as slow:
        assert slow.stdout is not None
        yield server.through(slow.stdout.readline().strip())

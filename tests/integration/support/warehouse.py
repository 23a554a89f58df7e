"""A warehouse's objects, reached around the daemon, on disk or in S3.

Paths are relative to the warehouse, or full locations inside it.
"""

import functools
import shutil
import uuid
from pathlib import Path


class Warehouse:
    kind: str
    location: str
    storage_options: dict[str, str] | None  # for pylance
    env: dict[str, str]  # for the daemon

    def uri(self, path):
        return f"{self.location}/{self.relative(path)}".rstrip("/")

    def relative(self, path):
        return str(path).removeprefix(self.location).strip("/")

    def upload(self, directory, path):
        """Copies a local directory's files into the folder `path`."""
        for file in Path(directory).rglob("*"):
            if file.is_file():
                self.write(f"{path}/{file.relative_to(directory)}", file.read_bytes())


class DiskWarehouse(Warehouse):
    kind = "disk"
    storage_options = None

    def __init__(self, directory):
        Path(directory).mkdir(parents=True, exist_ok=True)
        self.location = str(Path(directory).resolve())
        self.env = {}

    def read(self, path):
        return Path(self.uri(path)).read_bytes()

    def write(self, path, data):
        file = Path(self.uri(path))
        file.parent.mkdir(parents=True, exist_ok=True)
        staged = file.with_name(f".{uuid.uuid4().hex}")
        staged.write_bytes(data)
        staged.replace(file)

    def exists(self, path):
        return Path(self.uri(path)).is_file()

    def list(self, prefix=""):
        """Every object in a folder, at any depth."""
        return sorted(self.relative(f) for f in Path(self.uri(prefix)).rglob("*") if f.is_file())

    def delete(self, path):
        """Removes an object, or a folder with all in it."""
        file = Path(self.uri(path))
        if file.is_dir():
            shutil.rmtree(file)
        else:
            file.unlink(missing_ok=True)


@functools.cache
def _connect(server):
    import boto3  # slow to import, and the tests on disk do without
    import botocore.config

    return boto3.client(
        "s3",
        endpoint_url=server.endpoint,
        aws_access_key_id=server.access_key,
        aws_secret_access_key=server.secret_key,
        region_name=server.region,
        config=botocore.config.Config(signature_version="s3v4"),  # for signed URLs too
    )


class S3Warehouse(Warehouse):
    """A fresh prefix on a server from support.minio."""

    kind = "s3"

    def __init__(self, server):
        self.s3 = _connect(server)
        self.bucket = server.bucket
        self.prefix = f"w{uuid.uuid4().hex[:12]}"
        self.location = f"s3://{self.bucket}/{self.prefix}"
        self.storage_options = server.storage_options
        self.env = server.env

    def key(self, path):
        return f"{self.prefix}/{self.relative(path)}".rstrip("/")

    def read(self, path):
        try:
            return self.s3.get_object(Bucket=self.bucket, Key=self.key(path))["Body"].read()
        except self.s3.exceptions.NoSuchKey:
            raise FileNotFoundError(self.uri(path)) from None

    def write(self, path, data):
        self.s3.put_object(Bucket=self.bucket, Key=self.key(path), Body=data)

    def exists(self, path):
        return self.relative(path) in self._starting_with(self.key(path))

    def list(self, prefix=""):
        return self._starting_with(self.key(prefix) + "/")

    def delete(self, path):
        for each in [*self.list(path), path]:
            self.s3.delete_object(Bucket=self.bucket, Key=self.key(each))

    def _starting_with(self, key):
        pages = self.s3.get_paginator("list_objects_v2").paginate(Bucket=self.bucket, Prefix=key)
        keys = (item["Key"] for page in pages for item in page.get("Contents", []))
        return sorted(key.removeprefix(self.prefix + "/") for key in keys)

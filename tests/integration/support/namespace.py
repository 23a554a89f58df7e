"""Unmodified Lance clients, pointed at a daemon or, for comparison, at nothing."""

import uuid

import lance
import lance_namespace
import lancedb


def credentials(warehouse):
    """The secrets alone: the daemon must supply the other storage options."""
    options = warehouse.storage_options or {}
    return {key: value for key, value in options.items() if "access_key" in key} or None


def connect_lancedb(daemon):
    options = credentials(daemon.warehouse)
    return lancedb.connect_namespace("rest", {"uri": daemon.url}, storage_options=options)


class PlainDataset:
    """A table that pylance commits to by itself."""

    def __init__(self, location):
        self.location = str(location)
        self.storage_options = None

    def write(self, data, **options):
        return lance.write_dataset(data, self.location, **options)

    def open(self, **options):
        return lance.dataset(self.location, **options)

    def commit(self, operation, read_version=None):
        return lance.LanceDataset.commit(self.open(), operation, read_version)


class ManagedDataset:
    """A table that pylance commits to through a daemon."""

    def __init__(self, daemon, table_id=None, token=None):
        self.table = daemon.table(table_id or f"t{uuid.uuid4().hex[:12]}")
        self.location = self.table.location
        self.storage_options = daemon.warehouse.storage_options
        properties = {"uri": daemon.url} | ({"header.x-api-key": token} if token else {})
        self._access = {
            "namespace_client": lance_namespace.connect("rest", properties),
            "table_id": self.table.id.split("$"),
            "storage_options": credentials(daemon.warehouse),
        }

    def write(self, data, **options):
        return lance.write_dataset(data, **self._access, **options)

    def open(self, **options):
        return lance.dataset(**self._access, **options)

    def commit(self, operation, read_version=None):
        return lance.LanceDataset.commit(
            self.open(),
            operation,
            read_version,
            namespace_client_managed_versioning=True,
            **self._access,
        )

"""Sends one of pylance's operations by each of the ways into the daemon."""

from support import operations as ops
from support.manifests import publish, take_back

DOORS = (*ops.FORMS, "staged")


def send(table, op, read_version, door):
    """For "staged", plain Lance builds the manifest, which is taken back and sent."""
    if door != "staged":
        return ops.send(table, op, read_version, door)
    version = ops.commit_with_lance(table, op, read_version).version
    return publish(table, take_back(table, version), version)

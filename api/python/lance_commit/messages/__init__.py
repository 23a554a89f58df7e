"""Protobuf classes for what pylance hands out or takes only as bytes.

They are generated from descriptors.binpb, which generate.sh compiles from the `.proto` files. They
live in a pool of their own: in protobuf's default pool, our `table.proto` would clash with any
other file of that name in the user's program."""

import functools
from importlib import resources
from typing import Any


@functools.cache
def _classes() -> Any:
    from google.protobuf import descriptor_pb2, message_factory

    compiled = resources.files(__name__).joinpath("descriptors.binpb").read_bytes()
    return message_factory.GetMessages(descriptor_pb2.FileDescriptorSet.FromString(compiled).file)


def parse(name: str, encoded: bytes) -> Any:
    """The message keeps the fields that it does not know, and writes them out again."""
    return _classes()[f"pb.{name}"].FromString(encoded)

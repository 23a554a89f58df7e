"""Manifests as bytes: staging one as a Lance client does, and changing it first."""

import struct
import uuid


def _varint(value):
    value, encoded = value % 2**64, bytearray()
    while value >= 0x80:
        encoded.append(value & 0x7F | 0x80)
        value >>= 7
    return bytes([*encoded, value])


def _read_varint(data, at):
    value = shift = 0
    while True:
        value |= (data[at] & 0x7F) << shift
        at, shift = at + 1, shift + 7
        if data[at - 1] < 0x80:
            return value, at


def packed(*values):
    return b"".join(map(_varint, values))


class Message:
    """A protobuf message of integers and byte strings, by field number."""

    def __init__(self, data=b""):
        self.members, at = {}, 0
        while at < len(data):
            tag, at = _read_varint(data, at)
            assert tag & 7 in (0, 2)
            value, at = _read_varint(data, at)
            if tag & 7 == 2:
                value, at = data[at : at + value], at + value
            self.members.setdefault(tag >> 3, []).append(value)

    def all(self, number):
        """The messages in that field, as a list to change in place."""
        values = self.members.setdefault(number, [])
        values[:] = [Message(value) if isinstance(value, bytes) else value for value in values]
        return values

    def one(self, number):
        (value,) = self.all(number)
        return value

    def __getitem__(self, number):
        return self.members.get(number, [0])[-1]

    def __setitem__(self, number, value):
        self.members[number] = [value.encode() if isinstance(value, str) else value]

    def __delitem__(self, number):
        del self.members[number]

    def __bytes__(self):
        parts = []
        for number, values in self.members.items():
            for value in values:
                if isinstance(value, int):
                    parts += [_varint(number << 3), _varint(value)]
                else:
                    parts += [_varint(number << 3 | 2), _varint(len(bytes(value))), bytes(value)]
        return b"".join(parts)


class ManifestFile:
    """`manifest`, and the `indices` and `transaction` that it holds, or None."""

    def __init__(self, data):
        def section(at):
            return Message(data[at + 4 : at + 4 + struct.unpack_from("<I", data, at)[0]])

        self._footer = data[-8:]
        self.manifest = section(struct.unpack("<Q", data[-16:-8])[0])
        members = self.manifest.members
        self._inline = 23 if 23 in members else 21
        self.indices = section(self.manifest[6]) if 6 in members else None
        self.transaction = section(self.manifest[self._inline]) if self._inline in members else None

    def __bytes__(self):
        data = b""
        for number, section in ((6, self.indices), (self._inline, self.transaction)):
            self.manifest.members.pop(number, None)
            if section is not None:
                self.manifest[number] = len(data)
                data += struct.pack("<I", len(bytes(section))) + bytes(section)
        body = bytes(self.manifest)
        return (
            data + struct.pack("<I", len(body)) + body + struct.pack("<Q", len(data)) + self._footer
        )


def manifest_path(table, version, branch=None):
    folder = f"{table.path}/tree/{branch}" if branch else table.path
    return f"{folder}/_versions/{2**64 - 1 - version}.manifest"


def take_back(table, version, branch=None):
    """Removes a version that plain Lance has just written, and returns its manifest."""
    path = manifest_path(table, version, branch)
    data = table.warehouse.read(path)
    table.warehouse.delete(path)
    return data


def store_path(table, path):
    """As Lance's object store names it."""
    return table.warehouse.uri(path).removeprefix("s3://").split("/", 1)[1]


def stage(table, data, version, branch=None):
    """Writes a staged manifest, and returns the body for version/create."""
    path = f"{manifest_path(table, version, branch)}-{uuid.uuid4()}"
    table.warehouse.write(path, bytes(data))
    body = {"version": version, "manifest_path": store_path(table, path), "naming_scheme": "V2"}
    return body | ({"branch": branch} if branch else {})


def publish(table, data, version, branch=None):
    return table.client.post(table.route("version/create"), stage(table, data, version, branch))

"""One table: files are written by pylance, committed over HTTP, and read back by pylance."""

import json
import uuid
from urllib.parse import quote

import lance
import pyarrow as pa
from lance.file import LanceFileWriter
from lance.fragment import FragmentMetadata, write_fragments
from lance.schema import LanceSchema

from support.manifests import Message


def schema_json(schema):
    """The commit route's form of a pa.Schema, or with its field ids of a LanceSchema.

    The type names are Lance's own, taken from the Field messages that it pickles a schema as.
    """
    with_ids = isinstance(schema, LanceSchema)
    if not with_ids:
        schema = LanceSchema.from_pyarrow(schema)
    metadata, *messages = schema.__reduce__()[1]
    stored = {message[3]: message for message in map(Message, messages)}

    def convert(field):
        message = stored[field.id()]
        result = {"name": field.name(), "type": message[5].decode(), "nullable": bool(message[6])}
        if with_ids:
            result["id"] = field.id()
        if field.metadata:
            result["metadata"] = dict(field.metadata)
        if field.children():
            result["children"] = [convert(child) for child in field.children()]
        return result

    result = {"fields": [convert(field) for field in schema.fields()]}
    if json.loads(metadata):
        result["metadata"] = {k: bytes(v).decode() for k, v in json.loads(metadata).items()}
    return result


def fragment_json(fragment):
    value = fragment.to_json()
    return json.loads(value) if isinstance(value, str) else value


def plain(value):
    if isinstance(value, FragmentMetadata):
        return fragment_json(value)
    if isinstance(value, pa.Schema | LanceSchema):
        return schema_json(value)
    if isinstance(value, dict):
        return {key: plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    return value


def _arrow(data):
    return pa.table(data) if isinstance(data, dict) else data


class Table:
    """Wherever rows are taken, a dict of columns does as well as a pa.Table."""

    def __init__(self, client, warehouse, table_id):
        self.client = client
        self.warehouse = warehouse
        self.id = table_id
        self.location = warehouse.uri(table_id.replace("$", "/") + ".lance")
        self.storage_options = warehouse.storage_options
        self.features = ""  # sent as Lance-Features

    @property
    def path(self):
        return self.warehouse.relative(self.location)

    @property
    def version(self):
        return self.snapshot(limit=0)["version"]

    def route(self, name):
        return f"/v1/table/{quote(self.id, safe='$')}/{name}"

    def headers(self, features=None):
        features = self.features if features is None else features
        return {"Lance-Features": features} if features else {}

    def commit(self, operation, key=None, features=None, dry_run=False, branch=None, **keys):
        headers = self.headers(features) | ({"Idempotency-Key": key} if key else {})
        body = {"operation": operation, **plain(keys)}
        return self.client.post(
            self.route("commit"), body, headers, dry_run=dry_run or None, branch=branch
        )

    def create(self, schema_or_data, **keys):
        schema = data = _arrow(schema_or_data)
        if isinstance(data, pa.Table):
            schema = data.schema
            version = keys.get("data_storage_version", "2.2")
            keys["fragments"] = self.write_fragments(data, data_storage_version=version)
        created = self.commit("create", schema=schema, **keys).ok()
        self.location = created["location"]
        return created

    def append(self, data, **keys):
        return self.commit("append", fragments=self.write_fragments(data), **keys).ok()

    def snapshot(self, **query):
        return self.client.get(self.route("snapshot"), self.headers(), **query).ok()

    def history(self, **query):
        return self.client.get(self.route("history"), self.headers(), **query).ok()

    def write_fragments(self, data, **options):
        return write_fragments(
            _arrow(data), self.location, storage_options=self.storage_options, **options
        )

    def write_file(self, data, version="2.2", name=None):
        """Writes a Lance file with the data's own schema under data/, and returns its name."""
        data, name = _arrow(data), name or f"{uuid.uuid4().hex}.lance"
        with LanceFileWriter(
            f"{self.location}/data/{name}",
            data.schema,
            version=version,
            storage_options=self.storage_options,
        ) as writer:
            writer.write_batch(data)
        return name

    def write_dataset(self, data, **options):
        """Commits with plain Lance, around the daemon."""
        return lance.write_dataset(
            _arrow(data), self.location, storage_options=self.storage_options, **options
        )

    def open(self, version=None):
        return lance.dataset(self.location, version=version, storage_options=self.storage_options)

    def rows(self, sort_by=None, version=None):
        data = self.open(version).to_table()
        return (data.sort_by(sort_by) if sort_by else data).to_pylist()

    def objects(self):
        return [path.removeprefix(self.path + "/") for path in self.warehouse.list(self.path)]

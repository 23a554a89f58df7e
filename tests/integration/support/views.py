"""Reading a semantic-types table the way any client can: through its views, with plain pylance."""

import base64

import lance

ENCODING = "lance-schema:output-encoding"


def semantic(table, schema, **keys):
    """Creates `table`, empty, with semantic types."""
    table.features = "semantic_types"
    table.create(schema, **{"data_storage_version": "2.2", "semantic_types": True, **keys})
    return table


def open_views(table, reply=None, **query):
    reply = reply or table.client.get(table.route("view"), table.headers(), **query).ok()
    return [
        lance.LanceDataset(
            reply["location"],
            serialized_manifest=base64.b64decode(view["manifest"]),
            storage_options=table.storage_options,
        )
        for view in reply["views"]
    ]


def view_rows(table, reply=None, **query):
    """Every row, in table order."""
    fragments = [f for view in open_views(table, reply, **query) for f in view.get_fragments()]
    fragments.sort(key=lambda fragment: fragment.fragment_id)
    return [row for fragment in fragments for row in fragment.to_table().to_pylist()]


def fields_by_path(schema):
    """The fields of a schema's JSON, at every depth."""

    def walk(fields, prefix):
        for field in fields:
            yield prefix + field["name"], field
            yield from walk(field.get("children", []), f"{prefix}{field['name']}.")

    return dict(walk(schema["fields"], ""))

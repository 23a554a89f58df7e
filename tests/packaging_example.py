"""A newcomer's first commits, for packaging.sh. The argument is the daemon's URL."""

import json
import os
import sys
import urllib.error
import urllib.request

import lance
import pyarrow as pa
from lance.file import LanceFileWriter


def commit(**request):
    url = f"{sys.argv[1]}/v1/table/boxes/commit"
    try:
        return json.load(urllib.request.urlopen(url, json.dumps(request).encode()))
    except urllib.error.HTTPError as refusal:
        return json.load(refusal)


def append(location, extension):
    field = pa.field("box", pa.list_(pa.float32(), 4), metadata={"ARROW:extension:name": extension})
    with LanceFileWriter(f"{location}/data/{extension}.lance", version="2.2") as writer:
        writer.write_batch(pa.table({"box": [[0, 0, 4, 3]]}, pa.schema([field])))
    return commit(operation="append", files=[f"{extension}.lance"])


assert os.geteuid() != 0
box = {
    "name": "box",
    "type": "fixed_size_list:float:4",
    "metadata": {"ARROW:extension:name": "example.bbox"},
}
location = commit(operation="create", schema={"fields": [box]})["location"]
accepted, refused = append(location, "example.bbox"), append(location, "example.rgba")
assert accepted.get("version") == 2, accepted
assert refused.get("reason") == "extension_mismatch", refused
assert lance.dataset(location).to_table().to_pylist() == [{"box": [0, 0, 4, 3]}]
print("Committed a row and read it back. Refused:", refused["error"])

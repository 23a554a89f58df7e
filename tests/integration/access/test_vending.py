"""Keys for one table, from MinIO's STS: what they reach, and that stock clients live on them."""

import hashlib
import json
from concurrent.futures import ThreadPoolExecutor

import boto3
import botocore.exceptions
import lance
import lance_namespace
import lancedb
import pyarrow as pa
import pytest

from support.client import Client
from support.daemon import wait_until
from support.mem_wal import write_through_mem_wal
from support.sts import ROLE
from support.warehouse import S3Warehouse

pytestmark = pytest.mark.stores("s3")

ROW = pa.table({"id": [1]})
DENIED = 403, "<R><Error><Code>AccessDenied</Code></Error></R>"
GRANTS = {
    "admin": [{"role": "admin", "namespace": "$"}],
    "reader": [{"role": "read", "table": "t"}],
    "asker": [{"role": "dry_run", "table": "t"}],
    "writer": [{"role": "write", "table": "t"}],
    "both": [{"role": "write", "table": "t"}, {"role": "read", "table": "source"}],
}


@pytest.fixture
def root(s3):
    """A place outside the warehouse where `lake` may have tables."""
    return S3Warehouse(s3)


@pytest.fixture
def lake(start_vending, write_tokens, warehouse, root):
    """A daemon whose tokens' secrets are their names. Its own client is the admin."""
    entries = [
        {"name": name, "sha256": hashlib.sha256(name.encode()).hexdigest(), "grants": grants}
        for name, grants in GRANTS.items()
    ]
    options = ["--log-level", "debug", "--allow-root", root.location]
    daemon = start_vending(*write_tokens(*entries), *options)
    daemon.client = Client(daemon.url, "admin")
    return daemon


def options_for(daemon, token, table="t", **body):
    reply = Client(daemon.url, token).post(daemon.table(table).route("describe"), body)
    return reply.ok()["storage_options"]


def managed(daemon, token, table="t"):
    properties = {"uri": daemon.url, "header.x-api-key": token}
    return {"namespace_client": lance_namespace.connect("rest", properties), "table_id": [table]}


class Keys:
    """Tells what S3 lets vended keys do. Paths are relative to the warehouse."""

    def __init__(self, warehouse, options):
        self.warehouse = warehouse
        keys = {k: v for k, v in options.items() if "access_key" in k or "token" in k}
        self.s3 = boto3.client(
            "s3", endpoint_url=warehouse.env["AWS_ENDPOINT_URL"], region_name="us-east-1", **keys
        )

    def _allows(self, call, **arguments):
        try:
            call(Bucket=self.warehouse.bucket, **arguments)
        except botocore.exceptions.ClientError as error:
            assert error.response["Error"]["Code"] in ("AccessDenied", "NoSuchKey"), error
            return error.response["Error"]["Code"] == "NoSuchKey"
        return True

    def may(self, path):
        """Some of `lrwd`: list, read, write, delete. The path need not exist."""
        key = self.warehouse.key(path)
        allowed = {
            "l": self._allows(self.s3.list_objects_v2, Prefix=key),
            "r": self._allows(self.s3.get_object, Key=key),
            "w": self._allows(self.s3.put_object, Key=key),
            "d": self._allows(self.s3.delete_object, Key=key),
        }
        return "".join(letter for letter in allowed if allowed[letter])


WRITER_MAY = {
    "t.lance/data/new.lance": "lrw",
    "t.lance/_deletions/new.arrow": "lrw",
    "t.lance/_versions/9.manifest-staged": "lrwd",
    "t.lance/tree/a/b/_versions/9.manifest-staged": "lrwd",
    "t.lance/_refs/tags/a.json": "lrwd",
    "t.lance/_refs/branches/a.json": "lrw",
    "t.lance/_versions/9.manifest": "lr",
    "t.lance/_versions/9.manifest-x.manifest": "lr",
    "t.lance/_latest.manifest": "lr",
    "t.lance/tree/a/b/_versions/9.manifest": "lr",
    "t.lance/_field_assignments/roots/0/a.root": "lr",
    "t.lance/tree/a/_field_assignments/roots/0/a.root": "lr",
    "t.lance2/data/a.lance": "",
    "t2.lance/data/a.lance": "",
    "t/u.lance/data/a.lance": "",
    "_catalog/names/t.lance/1": "",
}


@pytest.mark.parametrize("token", ["reader", "asker", "writer", "admin"])
def test_what_each_role_can_reach(lake, warehouse, token):
    lake.table("t").create(ROW)
    keys = Keys(warehouse, options_for(lake, token))
    letters = "lr" if token in ("reader", "asker") else "lrwd"
    expected = {path: "".join(x for x in may if x in letters) for path, may in WRITER_MAY.items()}
    assert {path: keys.may(path) for path in WRITER_MAY} == expected


def test_names_and_locations_stay_text_in_the_policy(lake, warehouse):
    lake.table("victim").create(ROW)
    for name in ["é 表", "a'b&c=d+(e),;!"]:
        lance.write_dataset(ROW, **managed(lake, "admin", name))
        keys = Keys(warehouse, options_for(lake, "admin", name))
        assert keys.may(f"{name}.lance/data/a") == "lrw"
        assert keys.may("victim.lance/data/a") == ""

    for number, folder in enumerate(["*", "vi?tim", "${aws:username}", 'a","*']):
        route, location = f"/v1/table/odd{number}", warehouse.uri(f"{folder}.lance")
        lake.client.post(f"{route}/declare", {"location": location, "vend_credentials": False}).ok()
        lake.client.post(f"{route}/describe", {}).refused("unsupported_operation", None, "pattern")
        assert "aws_access_key_id" not in options_for(
            lake, "admin", f"odd{number}", vend_credentials=False
        )
    lake.client.post("/v1/table/quote/declare", {"location": warehouse.uri('a"b.lance')}).ok()
    assert Keys(warehouse, options_for(lake, "admin", "quote")).may('a"b.lance/data/a') == "lrw"

    reply = lake.client.post(f"/v1/table/{'$'.join(['n' * 190] * 3)}/declare", {})
    reply.refused("unsupported_operation", None, "STS takes 2048")


def test_a_table_inside_a_registered_folder_is_out_of_reach(lake, warehouse):
    for name, folder in [("victim", "old/inner"), ("t", "old")]:
        location = warehouse.uri(folder)
        lance.write_dataset(ROW, location, storage_options=warehouse.storage_options)
        lake.client.post(f"/v1/table/{name}/register", {"location": location}).ok()
    keys = Keys(warehouse, options_for(lake, "writer"))
    for path, may in WRITER_MAY.items():
        assert keys.may(path.replace("t.lance/", "old/")) == may, path
    for inner in ("old/inner", "old/inner.lance"):
        for path in ("data/a", "_versions/9.manifest", "_versions/9.manifest-staged"):
            assert keys.may(f"{inner}/{path}") == "l"


def test_pylance_writes_a_table_in_a_folder_of_any_name(lake, root):
    lance.write_dataset(ROW, root.uri("old"), storage_options=root.storage_options)
    lake.client.post("/v1/table/t/register", {"location": root.uri("old")}).ok()
    dataset = lance.dataset(**managed(lake, "writer"))
    dataset.insert(ROW)
    dataset.create_branch("dev").insert(ROW)
    assert lance.dataset(**managed(lake, "reader")).to_table().num_rows == 2


def test_pylance_needs_no_keys_and_outlives_them(lake, sts, warehouse):
    sts.set(lifetime_s=3)
    lance.write_dataset(ROW, **managed(lake, "admin"))
    writing, reading = (lance.dataset(**managed(lake, who)) for who in ("writer", "reader"))
    branch = writing.create_branch("dev")
    sts.outlive_keys()
    assert reading.to_table() == ROW
    writing.insert(pa.table({"id": [2, 3]}))
    writing.delete("id = 2")
    writing.create_scalar_index("id", "BTREE")
    writing.optimize.compact_files()
    writing.tags.create("a", 1)
    writing.tags.delete("a")
    branch.insert(ROW)
    assert lance.dataset(**managed(lake, "reader")).to_table()["id"].to_pylist() == [1, 3]
    assert reading.checkout_version(("dev", None)).to_table().num_rows == 2
    with pytest.raises(OSError, match=r"AccessDenied|403"):
        reading.insert(ROW)

    with pytest.raises(OSError, match=r"AccessDenied|403"):
        writing.branches.delete("dev")
    assert reading.checkout_version(("dev", None)).to_table().num_rows == 2
    lake.client.post("/v1/table/t/branches/delete", {"name": "dev"}).ok()
    write_through_mem_wal(managed(lake, "admin")["namespace_client"], warehouse, "wal")


def test_lancedb_needs_no_keys_and_outlives_them(lake, sts):
    sts.set(lifetime_s=3)
    db = lancedb.connect_namespace("rest", {"uri": lake.url, "header.x-api-key": "admin"})
    created = db.create_table("t", ROW)
    opened = db.open_table("t")
    sts.outlive_keys()
    created.add(ROW)
    opened.add(ROW)
    assert db.open_table("t").to_arrow().num_rows == 3


def test_a_clone_reads_its_source_only_for_the_sources_readers(lake, warehouse):
    source = lake.table("source")
    source.create(ROW)
    clone = warehouse.uri("t.lance")
    source.open().shallow_clone(clone, 1, storage_options=warehouse.storage_options)
    lake.client.post("/v1/table/source/rename", {"new_table_name": "away"}).ok()
    assert Keys(warehouse, options_for(lake, "both")).may("source.lance/data/a") == ""
    lake.client.post("/v1/table/away/rename", {"new_table_name": "source"}).ok()

    dataset = lance.dataset(**managed(lake, "both"))
    dataset.insert(ROW)
    assert dataset.to_table().num_rows == 2
    assert Keys(warehouse, options_for(lake, "both")).may("source.lance/data/a") == "r"
    assert Keys(warehouse, options_for(lake, "writer")).may("source.lance/data/a") == ""
    wait_until(
        lambda: f"without the base path {source.location}" in lake.client.get("/v1/audit").text,
        "the audit log says what was left out",
    )


def test_a_base_path_opens_no_other_table(lake, warehouse):
    lake.table("victim", "team").create(ROW)
    table = lake.table("t")
    table.create(ROW)
    places = ["files", "team", "team/victim.lance/data", "_catalog/policies", ""]
    for number, place in enumerate(places):
        table.commit(
            "update_bases", new_bases=[{"path": warehouse.uri(place), "name": f"b{number}"}]
        )
    assert len(table.snapshot()["base_paths"]) >= 3
    keys = Keys(warehouse, options_for(lake, "writer"))
    assert keys.may("files/a.lance") == "r"
    for path in ["data/a.lance", "_versions/1.manifest", "tree/b/data/a.lance"]:
        assert keys.may(f"team/victim.lance/{path}") == ""
    assert keys.may("_catalog/policies/a") == ""


def test_a_base_path_opens_no_table_under_a_root(lake, root):
    for name, folder in [("victim", "victim.lance"), ("inner", "open/inner"), (None, "open")]:
        lance.write_dataset(ROW, root.uri(folder), storage_options=root.storage_options)
        if name:
            lake.client.post(f"/v1/table/{name}/register", {"location": root.uri(folder)}).ok()
    table = lake.table("t")
    table.create(ROW)
    places = ["victim.lance/tree/b.lance", "open"]
    bases = [{"path": root.uri(place), "name": f"b{n}"} for n, place in enumerate(places)]
    table.commit("update_bases", new_bases=bases).ok()
    keys = Keys(root, options_for(lake, "writer"))
    assert keys.may("open/data/a") == "r"
    assert keys.may("open/inner/data/a") == ""
    assert keys.may("victim.lance/tree/b.lance/data/a") == ""


def test_keys_are_cached_audited_and_never_logged(lake, sts, warehouse):
    for name in ("t", "source"):
        lake.table(name).create(ROW)
    sts.set(requests=[])
    with ThreadPoolExecutor(8) as pool:
        issued = list(pool.map(lambda who: options_for(lake, who), ["writer", "admin"] * 4))
    assert all(each == issued[0] for each in issued)
    issued += [options_for(lake, "reader"), options_for(lake, "admin", "source")]
    assert len(sts.get("requests")) == len({each["aws_access_key_id"] for each in issued}) == 3
    assert {(r["RoleArn"], r["DurationSeconds"]) for r in sts.get("requests")} == {(ROLE, "3600")}
    expiry = sts.get("expiries")[issued[0]["aws_access_key_id"]]
    assert abs(int(issued[0]["expires_at_millis"]) - expiry * 1000) <= 1

    def events():
        found = lake.client.get("/v1/audit", action="vend_credentials").ok()["events"]
        return len(found) == len(issued) and found

    trail = wait_until(events, "each issue of keys is audited")
    assert [e["message"].split()[0] for e in trail if e["caller"] == "reader"] == ["read"]
    kept = json.dumps(trail) + lake.log() + json.dumps(lake.table("t").snapshot())
    for each in issued:
        for name in ("aws_access_key_id", "aws_secret_access_key", "aws_session_token"):
            assert each[name] not in kept


def test_keys_for_a_table_to_come_need_the_right_to_create_it(lake, warehouse):
    Client(lake.url, "writer").post("/v1/table/t/credentials").refused("table_not_found", 404)
    reply = lake.client.post("/v1/table/t/credentials")
    assert reply.headers["cache-control"] == "no-store"
    assert reply.ok()["location"] == warehouse.uri("t.lance")
    assert Keys(warehouse, reply.ok()["storage_options"]).may("t.lance/data/a") == "lrw"


def test_old_keys_serve_while_sts_is_down(lake, sts):
    lake.table("t").create(ROW)
    sts.set(lifetime_s=4)
    first = options_for(lake, "writer")
    sts.set(answer=DENIED)
    asked = len(sts.get("requests"))

    def has_tried_to_renew():
        assert options_for(lake, "writer") == first
        return len(sts.get("requests")) > asked

    wait_until(has_tried_to_renew, "half of the keys' life has passed")
    sts.outlive_keys()
    lake.client.post("/v1/table/t/describe", {}).refused("unavailable", 503, "403 AccessDenied")
    sts.set(answer=None)
    wait_until(lambda: lake.client.post("/v1/table/t/describe", {}).status == 200, "STS is back")


def test_start_up_tries_the_role(cli, sts, s3, warehouse, tmp_path):
    def refusal(location=warehouse.location, role=ROLE):
        arguments = ["--warehouse", location, "--listen", "127.0.0.1:0", "--s3-vend-role", role]
        done = cli("serve", *arguments, env=sts.env)
        assert done.returncode == 1
        return done.stderr

    assert "needs a warehouse or a root on S3" in refusal(location=tmp_path)
    assert "expected an ARN" in refusal(role="lake")
    sts.set(answer=DENIED)
    assert "--s3-vend-role: STS answered 403 AccessDenied" in refusal()

    root = {k: v for k, v in s3.storage_options.items() if "access_key" in k}
    client = boto3.client("sts", endpoint_url=s3.endpoint, region_name=s3.region, **root)
    unlimited = client.assume_role(RoleArn=ROLE, RoleSessionName="all")["Credentials"]
    members = "".join(f"<{name}>{value}</{name}>" for name, value in unlimited.items())
    result = f"<AssumeRoleResult><Credentials>{members}</Credentials></AssumeRoleResult>"
    sts.set(answer=(200, f"<R>{result}</R>"))
    assert "ignores session policies" in refusal()

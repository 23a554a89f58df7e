"""The daemon's own limits in docs/limits.md, each just under and just over.

test_overload.py has those on time, queues and uploads, and test_commit_memory.py those on the
memory of one commit.
"""

import contextlib
import functools
import json
import re
import resource
from pathlib import Path

import pyarrow as pa
import pytest

from support import assignment
from support.client import has_input
from support.daemon import REPOSITORY, wait_until
from support.manifests import ManifestFile, manifest_path
from support.raw import HEALTH, braked_daemon, connect, exchange, read_reply, upload
from support.writers import LONG_FORM

MIB = 1 << 20


def test_the_stated_defaults_are_the_real_ones(cli):
    help_text = " ".join(cli("serve", "--help").stdout.split())
    table = (REPOSITORY / "docs/limits.md").read_text()
    stated = dict(map(reversed, re.findall(r"^\|[^|]+\| ([^|]+) \| `(--[a-z-]+)` \|", table, re.M)))
    assert set(re.findall(r"(--max-[a-z-]+) [A-Z]", help_text)) <= set(stated)
    for option, value in stated.items():
        default = re.search(rf"{option} [A-Z].*?\(default: (.*?)\)", help_text)[1]
        assert re.sub("[ ,]", "", value) == default, option


def dry_create(daemon, fields, size=0):
    body = json.dumps({"operation": "create", "schema": {"fields": fields}})
    return daemon.client.post(daemon.table().route("commit"), body.ljust(size), dry_run=True)


def test_commit_body(start_disk_daemon):
    daemon = start_disk_daemon("--max-commit-body", "2MiB")
    fields = [{"name": "a", "type": "int8"}]
    dry_create(daemon, fields, 2 * MIB).ok()
    dry_create(daemon, fields, 2 * MIB + 1).refused("too_large", 413, says=str(2 * MIB))
    # One that is far over is refused before it is sent.
    assert exchange(daemon, HEALTH[:-2] + b"Content-Length: %d\r\n\r\n" % (19 * MIB)).status == 413


def test_commit_body_by_default(disk_daemon):
    fields = [{"name": "a", "type": "int8"}]
    dry_create(disk_daemon, fields, 64 * MIB).ok()
    dry_create(disk_daemon, fields, 64 * MIB + 1).refused("too_large", 413, says=str(64 * MIB))


def test_other_bodies(disk_daemon):
    path = "/v1/namespace/$/describe"
    disk_daemon.client.post(path, "{}".ljust(MIB)).ok()
    disk_daemon.client.post(path, "{}".ljust(MIB + 1)).refused("too_large", 413, says=str(MIB))


def test_url_length(disk_daemon):
    disk_daemon.client.get("/healthz?".ljust(16384, "x")).ok()
    disk_daemon.client.get("/healthz?".ljust(16385, "x")).refused("too_large", says="16384")


def test_parameter_count(disk_daemon):
    disk_daemon.client.get("/healthz", **{f"p{i}": 1 for i in range(64)}).ok()
    disk_daemon.client.get("/healthz", **{f"p{i}": 1 for i in range(65)}).refused("too_large")


def test_header_count(disk_daemon):
    def with_headers(count):
        return exchange(disk_daemon, HEALTH[:-2] + b"X-Filler: 1\r\n" * (count - 1) + b"\r\n")

    with_headers(100).ok()
    assert with_headers(101).status == 400


def test_json_nesting(disk_daemon):
    def nested(depth):
        body = '{"deep":' + "[" * (depth - 1) + "]" * (depth - 1) + "}"
        return disk_daemon.client.post("/v1/table/t/commit", body)

    assert "not valid JSON" not in nested(2048).refused("invalid_input")["error"]
    nested(2049).refused("invalid_input", says="depth")
    nested(500_000).refused("invalid_input", says="depth")


def test_json_values(disk_daemon):
    def values(count):
        return disk_daemon.client.post("/v1/table/t/commit", "[" + "null," * (count - 1) + "null]")

    values(4 * MIB).refused("invalid_input", says="expected an object, found an array")
    values(4 * MIB + 1).refused("too_large", 413, says=str(4 * MIB))


def nested(depth):
    field = {"name": "leaf", "type": "int8"}
    for _ in range(depth - 1):
        field = {"name": "s", "type": "struct", "children": [field]}
    return {"schema": {"fields": [field]}}


def wide(count):
    return {"schema": {"fields": [{"name": f"c{i}", "type": "int8"} for i in range(count)]}}


def keys(count):
    return {f"k{i}": "" for i in range(count)}


@pytest.mark.parametrize(
    ("make", "limit"),
    [
        (nested, 64),
        (wide, 100_000),
        (lambda size: wide(1) | {"message": "m" * size}, 4096),
        (lambda count: wide(1) | {"config": keys(count)}, 4096),
    ],
    ids=["nesting", "fields", "message", "map"],
)
def test_the_parts_of_a_create(disk_daemon, make, limit):
    table = disk_daemon.table()

    def create(size):
        body = {"operation": "create"} | make(size)
        return table.client.post(table.route("commit"), body)

    create(limit + 1).refused("invalid_input", 400, str(limit))
    assert table.objects() == []
    assert create(limit).ok()["version"] == 1


def test_fields_nested_far_too_deep(disk_daemon):
    dry_create(disk_daemon, nested(400)["schema"]["fields"]).refused("invalid_input", 400, "64")


def test_a_map_cannot_grow_over_its_limit_in_steps(disk_daemon):
    table = disk_daemon.table()
    table.create({"id": [1]}, config=keys(4095))
    table.commit("update_config", config={"last": ""}).ok()
    table.commit("update_config", config={"more": ""}).refused("invalid_input", 400, "4096")
    table.commit("overwrite", **wide(1), config={"more": ""}).refused("invalid_input", 400, "4096")

    table.open().update_config({"by": "Lance", "itself": ""})
    table.commit("update_config", config={"k0": None, "k1": "changed", "more": ""}).ok()
    expected = keys(4095) | {"last": "", "by": "Lance", "itself": "", "k1": "changed", "more": ""}
    del expected["k0"]
    assert table.open().config() == expected


def skip_to_version(table, last):
    """Copies the newest manifest: in the long form to every version up to `last`, else to that."""
    head = table.version
    file = ManifestFile(table.warehouse.read(manifest_path(table, head)))
    for version in range(head + 1 if LONG_FORM else last, last + 1):
        file.manifest[3] = version
        Path(table.warehouse.uri(manifest_path(table, version))).write_bytes(bytes(file))


def assert_within_reach(reply):
    """The short form gets past the limit, as far as the first version that is missing."""
    if LONG_FORM:
        reply.ok()
    else:
        assert reply.refused("conflict", 409)["conflicting_version"] == 3


def test_versions_since_read_version(disk_daemon):
    table = disk_daemon.table()
    table.create({"id": [1]})
    table.commit("append", files=[]).ok()
    skip_to_version(table, 100_002)
    over = table.commit("append", files=[], read_version=1)
    assert over.refused("conflict", 409, "100000 versions old")["retryable"]
    assert_within_reach(table.commit("append", files=[], read_version=2))


def test_age_of_computed_from(disk_daemon):
    table = assignment.create_tracked(disk_daemon.table(), "unassigned")
    update = assignment.column_update(table, 0, {"id": [1], "vec": [1.5]})
    table.commit("append", files=[]).ok()
    skip_to_version(table, 10_002)
    update["read_version"] = 10_002
    table.commit("update", **update, computed_from=1).refused("conflict", 409, "10000 versions")
    assert_within_reach(table.commit("update", **update, computed_from=2))


@pytest.mark.parametrize(
    ("make", "limit"),
    [
        (lambda count: " OR ".join(["is_assigned(vec)"] * count), 256),
        (lambda depth: "(" * (depth - 1) + "is_assigned(vec)" + ")" * (depth - 1), 64),
    ],
    ids=["terms", "levels"],
)
def test_where(disk_daemon, make, limit):
    table = assignment.create_tracked(disk_daemon.table())
    assert assignment.ask(table, make(limit)).ok()["count"] == 8
    assignment.ask(table, make(limit + 1)).refused("invalid_input", 400, str(limit))


def tracked_nulls(daemon, *row_counts):
    table = daemon.table()
    table.features = assignment.FEATURE
    files = [table.write_file({"vec": pa.nulls(count)}) for count in row_counts]
    track = [{"field": "vec", "initial": "assigned"}]
    table.create(pa.schema({"vec": pa.null()}), files=files, track=track)
    return table


def test_a_page_of_offsets(disk_daemon):
    table = tracked_nulls(disk_daemon, 1_000_001)
    ask = functools.partial(assignment.ask, table, "is_assigned(vec)", format="offsets")
    ask(limit=1_000_001).refused("invalid_input", 400, "1000000")
    page = ask(limit=1_000_000).ok()
    assert page["rows"] == {"0": list(range(1_000_000))}
    assert ask(page_token=page["page_token"]).ok()["rows"] == {"0": [1_000_000]}


def test_a_page_of_bitmaps(disk_daemon):
    """Every other row is set, so eight rows take a byte: 7.9 MiB, then 0.2 more, then a little."""
    counts = 1011 << 16, 26 << 16, 2
    table = tracked_nulls(disk_daemon, *counts)
    odd = {str(i): assignment.roaring(range(1, count, 2)) for i, count in enumerate(counts)}
    table.commit("invalidate", field="vec", rows=odd).ok()
    page = assignment.ask(table, "is_assigned(vec)").ok()
    rest = assignment.ask(table, "is_assigned(vec)", page_token=page["page_token"]).ok()
    assert (list(page["rows"]), list(rest["rows"])) == (["0", "1"], ["2"])


def test_idempotency_key_length(disk_daemon):
    table = disk_daemon.table()
    table.create({"id": [1]})
    table.commit("update_config", config={"a": "1"}, key="k" * 256).ok()
    reply = table.commit("update_config", config={"a": "2"}, key="k" * 257)
    reply.refused("invalid_input", says="256")


@pytest.mark.parametrize(
    ("under", "over"),
    [
        ("x" * 200, "x" * 201),
        ("$".join("x" * 16), "$".join("x" * 17)),
        ("$".join(["x" * 199] * 3) + "x", "$".join(["x" * 199] * 3) + "$x"),
    ],
    ids=["part", "parts", "whole"],
)
def test_id_length(disk_daemon, under, over):
    disk_daemon.client.get(f"/v1/table/{under}/snapshot").refused("table_not_found")
    disk_daemon.client.get(f"/v1/table/{over}/snapshot").refused("invalid_input")


def test_connections(s3, new_warehouse):
    ready = HEALTH.replace(b"healthz", b"readyz")
    with (
        braked_daemon(s3, new_warehouse("s3"), "--max-connections", "5") as brake,
        contextlib.ExitStack() as stack,
    ):
        brake.hold(lambda request: "readiness" in request.target)
        served = [stack.enter_context(connect(brake.daemon, ready)) for _ in range(5)]
        wait_until(lambda: len(brake.held) == 5, "all five are being served")
        exchange(brake.daemon, HEALTH).ok()
        refusal = exchange(brake.daemon, ready)
        refusal.refused("unavailable", 503, says="--max-connections")
        assert (refusal.headers["Retry-After"], refusal.headers["Connection"]) == ("1", "close")

        brake.release()
        assert [read_reply(connection).status for connection in served] == [200] * 5
        served[0].close()
        wait_until(lambda: exchange(brake.daemon, ready).status == 200, "there is room again")


@contextlib.contextmanager
def many_connections(daemon, request, count):
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    with contextlib.ExitStack() as stack:
        yield [stack.enter_context(connect(daemon, request)) for _ in range(count)]


def test_workers_and_connections_by_default(s3, new_warehouse):
    ready = HEALTH.replace(b"healthz", b"readyz")
    # It needs a worker, but no storage.
    quick = HEALTH.replace(b"healthz", b"v1/table/t/snapshot?limit=x")
    # Held calls must not be sent again meanwhile.
    with braked_daemon(s3, new_warehouse("s3"), "--storage-timeout", "10m") as brake:
        daemon = brake.daemon
        brake.hold(lambda request: "readiness" in request.target)
        with many_connections(daemon, ready, 255) as working:
            wait_until(lambda: len(brake.held) == 255, "all workers but one are busy")
            exchange(daemon, quick).refused("invalid_input")
            with many_connections(daemon, ready, 1) as last:
                wait_until(lambda: len(brake.held) == 256, "all workers are busy")
                with many_connections(daemon, quick, 4096 - 256) as waiting:
                    exchange(daemon, quick).refused("unavailable", 503, says="--max-connections")
                    assert not any(map(has_input, waiting))
                    brake.release()
                    assert {read_reply(each).status for each in working + last} == {200}
                    assert {read_reply(each).status for each in waiting} == {400}


def test_queue_by_default(s3, new_warehouse):
    with braked_daemon(s3, new_warehouse("s3")) as brake:
        daemon, table = brake.daemon, brake.daemon.table("t")
        table.create({"id": [1]})
        brake.hold(lambda request: request.method == "PUT" and ".manifest" in request.target)
        first = brake.background(table.commit, "append", files=[])
        wait_until(lambda: brake.held, "the first append is being written")
        body, depth = b'{"operation": "append", "files": []}', daemon.metric("queue_depth")
        with many_connections(daemon, upload(len(body)) + body, 1024) as waiting:
            wait_until(lambda: daemon.metric("queue_depth") == depth + 1024, "the others wait")
            table.commit("append", files=[]).refused("busy", 429)
            brake.release()
            assert {read_reply(each).status for each in waiting} == {first.result().status} == {200}


def test_parsed_json(s3, new_warehouse):
    """Bodies that are small on the wire but large in memory count against --max-buffered."""
    with braked_daemon(s3, new_warehouse("s3"), "--max-buffered", "1MiB") as brake:
        daemon = brake.daemon

        def create(field_count):
            return dry_create(
                daemon, [{"name": f"f{i}", "type": "int8"} for i in range(field_count)]
            )

        def hold_memory(name):
            """A request that is reckoned at 0.75 MiB, and keeps that until storage answers."""
            body = {"where": "is_assigned(a)", "fragments": list(range(6000))}
            reply = brake.background(daemon.client.post, f"/v1/table/{name}/assigned", body)
            wait_until(lambda: any(name in each.target for each in brake.held), "it is under way")
            return reply

        brake.hold(lambda request: "slow" in request.target)
        slow = [hold_memory("slow1")]
        create(2000).ok()
        slow.append(hold_memory("slow2"))
        refusal = create(2000)
        refusal.refused("busy", 429, says="--max-buffered")
        assert refusal.headers["Retry-After"] == "1"
        create(20).ok()

        brake.release()
        assert [each.result().status for each in slow] == [404, 404]
        create(2000).ok()

"""The daemon's own limits in docs/limits.md, each just under and just over.

test_overload.py has those on time, queues and memory.
"""

import contextlib
import json
import re

import pytest

from support.daemon import REPOSITORY, wait_until
from support.raw import HEALTH, braked_daemon, connect, exchange, read_reply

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


def test_field_nesting(disk_daemon):
    def nested(depth):
        field = {"name": "leaf", "type": "int8"}
        for _ in range(depth - 1):
            field = {"name": "s", "type": "struct", "children": [field]}
        return dry_create(disk_daemon, [field])

    nested(64).ok()
    for depth in (65, 400):
        reply = nested(depth)
        assert reply.status in (400, 413)
        assert "64" in reply.json["error"]


def test_field_count(disk_daemon):
    fields = [{"name": f"f{i}", "type": "int8"} for i in range(100_001)]
    dry_create(disk_daemon, fields[:-1]).ok()
    reply = dry_create(disk_daemon, fields)
    assert reply.status in (400, 413)
    assert "100000" in reply.json["error"].replace(",", "")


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

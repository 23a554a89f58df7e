"""The process as an operator meets it: options, start, probes, logs and stop."""

import json
import socket

import pytest

from support.daemon import Daemon


def test_probes_answer_on_either_store(client):
    assert client.get("/healthz").ok()["status"] == "ok"
    assert client.get("/readyz").ok() == {"status": "ready"}


def test_restart_keeps_the_port(start_daemon):
    daemon = start_daemon()
    url = daemon.url
    daemon.client.get("/healthz").ok()
    daemon.restart()
    assert daemon.url == url
    daemon.client.get("/healthz").ok()


def body_limit(daemon):
    """The limit on small bodies that is in force, as a refusal states it."""
    refusal = daemon.client.request("GET", "/healthz", b"x" * 5000).refused("too_large", 413)
    return int(refusal["error"].split()[-1])


def test_flag_beats_variable_beats_file(start_disk_daemon, tmp_path):
    config = tmp_path / "serve.conf"
    config.write_bytes(b'\xef\xbb\xbf# limits\r\n\r\n  max-body = "1KiB" \r\n')
    variable = {"LANCE_COMMITD_MAX_BODY": "2KB"}
    assert body_limit(start_disk_daemon(env={"LANCE_COMMITD_CONFIG": str(config)})) == 1024
    assert body_limit(start_disk_daemon("--config", config, env=variable)) == 2000
    assert body_limit(start_disk_daemon("--config", config, "--max-body=300", env=variable)) == 300


@pytest.mark.parametrize(
    ("args", "says"),
    [
        (["--warehose", "x"], "unknown option --warehose"),
        (["--listen"], "--listen needs a value"),
        (["extra"], 'unexpected argument "extra"'),
        (["--max-body", "12 parsecs"], "--max-body: expected a size"),
        (["--max-body", "99999999999999999GB"], "--max-body: expected a size"),
        (["--max-queue", "0"], "--max-queue: must be at least 1"),
        (["--max-queue", "-1"], "--max-queue: expected a whole number"),
        (["--idempotency-window", "24"], "--idempotency-window: expected a time"),
        (["--allow-anonymous=maybe"], "expected true or false"),
        (["--log-level", "loud"], "--log-level: expected debug"),
        (["--tls-key", "k.pem"], "--tls-certificate and --tls-key go together"),
        (["--config", "missing.conf"], "cannot read missing.conf"),
    ],
)
def test_a_bad_option_is_named_and_makes_nothing(cli, tmp_path, args, says):
    done = cli("serve", "--warehouse", "w", "--listen", "127.0.0.1:0", *args, cwd=tmp_path)
    assert (done.returncode, done.stdout) == (2, "")
    assert says in done.stderr
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(
    ("line", "says"),
    [
        ("max-bodi = 1", 'serve.conf:2: unknown option "max-bodi"'),
        ("max-body 1", "serve.conf:2: expected NAME = VALUE"),
        ("max-body = big", "serve.conf:2: max-body: expected a size"),
    ],
)
def test_a_bad_configuration_line_is_named(cli, tmp_path, line, says):
    (tmp_path / "serve.conf").write_text(f"warehouse = w\n{line}\n")
    done = cli("serve", "--config", "serve.conf", "--listen", "127.0.0.1:0", cwd=tmp_path)
    assert done.returncode == 2
    assert says in done.stderr


def test_every_command_has_help_with_examples(cli):
    listing = cli("--help").stdout.split("Commands:\n")[1].split("\n\n")[0]
    commands = [line.split()[0] for line in listing.splitlines()]
    assert "serve" in commands
    for command in commands:
        done = cli(command, "--help")
        assert done.returncode == 0
        assert done.stdout.startswith(f"Usage: lance-commitd {command}")
        assert "Examples:" in done.stdout, command
    assert cli("srve").returncode == 2
    assert "--warehouse" in cli("serve").stderr


def test_a_taken_port_is_named(cli, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        address = f"127.0.0.1:{taken.getsockname()[1]}"
        done = cli("serve", "--warehouse", tmp_path, "--listen", address)
    assert done.returncode == 1
    assert f"cannot listen on {address}: address already in use" in done.stderr


def test_logs_are_json_lines_with_request_ids(disk_warehouse):
    with Daemon(disk_warehouse) as daemon:
        daemon.client.get("/healthz").ok()
        reply = daemon.client.get("/v1/whoami", **{"\x1b[2J\u009b\n": "1"})
        refusal = reply.refused("invalid_input", 400)
    assert daemon.log().isascii()
    assert "\x1b" not in daemon.log()
    lines = [json.loads(line) for line in daemon.log().splitlines()]
    [line] = [line for line in lines if "request_id" in line]  # successes are for debugging
    assert line["request_id"] == refusal["instance"] == reply.headers["x-request-id"]
    assert (line["level"], line["path"], line["status"]) == ("info", "/v1/whoami", 400)
    assert line["message"] == refusal["error"]

    with Daemon(disk_warehouse, "--log-level", "debug") as daemon:
        request_id = daemon.client.get("/healthz").headers["x-request-id"]
    assert request_id in daemon.log()

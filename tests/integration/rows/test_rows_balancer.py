"""Workers behind deploy/haproxy-workers.cfg."""

import contextlib
import http.client
import socket
import subprocess
import threading

from support.client import Client
from support.daemon import REPOSITORY
from support.minio import free_port
from support.writers import insist


def die_at_the_first_insert(listener):
    """As a worker that is killed after it has taken a request."""
    with listener:
        while True:
            with listener.accept()[0] as connection, contextlib.suppress(ConnectionError):
                if b"/insert" in connection.recv(1 << 16):
                    return


def test_a_dead_worker_is_passed_over_and_never_answered_for(worker, direct, name, program):
    table = direct.create_table(name, {"id": [0]})
    dying, port = socket.create_server(("127.0.0.1", 0)), free_port()
    env = {
        "COMMITD_WORKERS_LISTEN": f"127.0.0.1:{port}",
        "COMMITD_WORKER_1": f"127.0.0.1:{dying.getsockname()[1]}",
        "COMMITD_WORKER_2": f"127.0.0.1:{worker.port}",
    }
    threading.Thread(target=die_at_the_first_insert, args=[dying], daemon=True).start()

    def insert(key):
        connection = http.client.HTTPConnection("127.0.0.1", port, timeout=60)
        with contextlib.closing(connection), contextlib.suppress(ConnectionError):
            headers = {"Content-Type": "application/json"}
            connection.request("POST", f"/v1/table/{name}/insert", f'{{"id": {key}}}', headers)
            return connection.getresponse().status

    command = [program("haproxy"), "-db", "-q", "-f", REPOSITORY / "deploy/haproxy-workers.cfg"]
    with subprocess.Popen(command, env=env) as haproxy:
        try:
            insist(lambda: Client(f"http://127.0.0.1:{port}").get("/healthz")).ok()
            statuses = {key: insert(key) for key in range(1, 9)}
        finally:
            haproxy.kill()
    # A 502 would make some releases of LanceDB send their rows again.
    assert [status for status in statuses.values() if status != 200] == [None]
    landed = [key for key, status in statuses.items() if status == 200]
    assert table.to_table()["id"].to_pylist() == [0, *landed]

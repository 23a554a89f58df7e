"""MinIO's STS with keys that expire in seconds, where MinIO's own last 15 minutes at the least.

One proxy shortens the expiry in STS's replies, and another makes S3 refuse keys after that time.
They run in a process of their own, because pylance holds the GIL during some of its requests.
"""

import contextlib
import datetime
import http.server
import json
import re
import subprocess
import sys
import threading
import time
from pathlib import Path
from urllib.parse import parse_qs, urlsplit

from support.proxy import Fault, FaultProxy
from support.relay import Relay

ROLE = "arn:aws:iam::000000000000:role/lake"


class _Handler(Relay):
    def do_POST(self):
        state, sent = self.server.state, self.read_body()
        state["requests"].append({name: value for name, [value] in parse_qs(sent.decode()).items()})
        if state["answer"] is not None:
            status, body = state["answer"][0], state["answer"][1].encode()
        else:
            status, _, body = self.forward(sent)
        if status == 200:
            expiry = time.time() + state["lifetime_s"]
            state["expiries"][re.search("<AccessKeyId>(.*?)<", body.decode())[1]] = expiry
            text = datetime.datetime.fromtimestamp(expiry, datetime.UTC).isoformat()
            body = re.sub(rb"(?<=<Expiration>)[^<]*", text.encode(), body)
        self.reply(status, [("Content-Length", len(body))], body)


def _serve(endpoint):
    """Answers each line of changes to the state with a line that has all of it."""
    state = {"lifetime_s": 3600, "answer": None, "requests": [], "expiries": {}}

    def refuse_expired_keys(request):
        key = re.search("Credential=([^/]*)/", request.head)
        expired = key and state["expiries"].get(key[1], float("inf")) < time.time()
        return Fault(400, "ExpiredToken") if expired else None

    with FaultProxy(endpoint) as proxy:
        proxy.decide = refuse_expired_keys
        sts = http.server.ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        sts.upstream, sts.state = urlsplit(endpoint).netloc, state
        threading.Thread(target=sts.serve_forever, daemon=True).start()
        state |= {"s3": proxy.endpoint, "sts": f"http://127.0.0.1:{sts.server_port}"}
        for line in sys.stdin:
            state |= json.loads(line)
            print(json.dumps(state), flush=True)


class Sts:
    """`env` sends a daemon, and so its clients, through the proxies."""

    def __init__(self, s3, process):
        self._process = process
        self.url = self.get("sts")
        self.env = s3.through(self.get("s3")).env | {"AWS_ENDPOINT_URL_STS": self.url}

    def set(self, **changes):
        """Takes `lifetime_s`, and `answer`: a status and a body to give in place of MinIO's."""
        print(json.dumps(changes), file=self._process.stdin, flush=True)
        return json.loads(self._process.stdout.readline())

    def get(self, name):
        """Gives the `requests` so far, or the `expiries` by access key."""
        return self.set()[name]

    def outlive_keys(self):
        """Returns once the keys that were issued last have expired."""
        time.sleep(max([*self.get("expiries").values()][-1] - time.time(), 0) + 0.05)


@contextlib.contextmanager
def short_lived_sts(s3):
    command, pipe = [sys.executable, "-m", __name__, s3.endpoint], subprocess.PIPE
    folder = Path(__file__).parents[1]
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True, cwd=folder) as process:
        yield Sts(s3, process)


if __name__ == "__main__":
    _serve(sys.argv[1])

"""A small HTTP client. It never retries, so a test sees exactly what the daemon did."""

import http.client
import json
import select
import ssl
import threading
from dataclasses import dataclass
from urllib.parse import urlencode, urlsplit

TIMEOUT_SECONDS = 120


@dataclass
class Reply:
    status: int
    headers: http.client.HTTPMessage
    body: bytes

    @property
    def text(self):
        return self.body.decode()

    @property
    def json(self):
        return json.loads(self.body)

    def ok(self):
        """Asserts success, and returns the JSON if there is any."""
        assert 200 <= self.status < 300, self
        return self.json if self.body else None

    def refused(self, reason, status=None, says=""):
        """Asserts a refusal for that reason, and returns the JSON."""
        assert self.status >= 400, self
        error = self.json
        assert error["reason"] == reason, self
        assert status in (None, self.status), self
        assert says in error["error"], self
        return error

    def __repr__(self):
        return f"<{self.status} {self.body[:2000].decode(errors='replace').strip()}>"


class Client:
    """May be shared by threads. Connections are kept alive."""

    def __init__(self, url, token=None, headers=None, ca_file=None):
        self.url = url
        self.headers = dict(headers or {})
        if token is not None:
            self.headers["Authorization"] = f"Bearer {token}"
        self._tls = ssl.create_default_context(cafile=ca_file) if url.startswith("https") else None
        self._idle = []
        self._lock = threading.Lock()

    def get(self, path, headers=None, **query):
        return self.request("GET", path, None, headers, **query)

    def post(self, path, body=None, headers=None, **query):
        return self.request("POST", path, body, headers, **query)

    def put(self, path, body=None, headers=None, **query):
        return self.request("PUT", path, body, headers, **query)

    def request(self, method, path, body=None, headers=None, **query):
        """`body` is bytes, text, or a value to send as JSON. None in `query` is left out."""
        headers = self.headers | (headers or {})
        if isinstance(body, str):
            body = body.encode()
        elif body is not None and not isinstance(body, bytes):
            body = json.dumps(body).encode()
            headers.setdefault("Content-Type", "application/json")
        parameters = {
            name: json.dumps(value) if isinstance(value, bool | dict | list) else value
            for name, value in query.items()
            if value is not None
        }
        if parameters:
            path += ("&" if "?" in path else "?") + urlencode(parameters)

        connection = self._take_connection()
        try:
            connection.request(method, path, body, headers)
            response = connection.getresponse()
            reply = Reply(response.status, response.headers, response.read())
        except BaseException:
            connection.close()
            raise
        with self._lock:
            self._idle.append(connection)
        return reply

    def close(self):
        with self._lock:
            while self._idle:
                self._idle.pop().close()

    __del__ = close

    def _take_connection(self):
        with self._lock:
            while self._idle:
                connection = self._idle.pop()
                if connection.sock is not None and not has_input(connection.sock):
                    return connection
                connection.close()
        authority = urlsplit(self.url).netloc
        if self._tls:
            return http.client.HTTPSConnection(
                authority, timeout=TIMEOUT_SECONDS, context=self._tls
            )
        return http.client.HTTPConnection(authority, timeout=TIMEOUT_SECONDS)


def has_input(source, seconds=0):
    """Whether a socket or a pipe has bytes or its end to read."""
    poller = select.poll()
    poller.register(source, select.POLLIN)
    return bool(poller.poll(seconds * 1000))

"""A request handler that can pass a request on to `server.upstream`, with its signature intact."""

import contextlib
import http.client
import http.server


class Relay(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def read_body(self):
        return self.rfile.read(int(self.headers["content-length"] or 0))

    def forward(self, body):
        """The reply's status, headers and body."""
        with contextlib.closing(http.client.HTTPConnection(self.server.upstream)) as upstream:
            upstream.request(self.command, self.path, body, dict(self.headers))
            reply = upstream.getresponse()
            return reply.status, reply.getheaders(), reply.read()

    def reply(self, status, headers, body):
        self.send_response_only(status)
        for name, value in headers:
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

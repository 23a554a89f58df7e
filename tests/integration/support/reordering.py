"""S3 with its listings in another order: a proxy on loopback that answers listings by itself.

Every other request goes to the real server, with its signature intact.
"""

import contextlib
import hashlib
import http.server
import threading
from urllib.parse import parse_qsl, quote, urlsplit

from support.relay import Relay


def by_names(key):
    """As a store on a file system walks its tree, so that `a/` comes before `a.lance/`."""
    return key.rstrip("/").split("/")


def by_hash(key):
    return hashlib.sha256(key.encode()).digest()


class _Server(http.server.ThreadingHTTPServer):
    request_queue_size = 512


class _Handler(Relay):
    def page(self, query):
        order, prefix, found = self.server.order, query["prefix"], {}
        pages = self.server.warehouse.s3.get_paginator("list_objects_v2").paginate(
            Bucket=self.server.warehouse.bucket, Prefix=prefix, Delimiter=query.get("delimiter", "")
        )
        for page in pages:
            found |= {item["Key"]: item for item in page.get("Contents", [])}
            found |= {item["Prefix"]: None for item in page.get("CommonPrefixes", [])}
        after = query.get("continuation-token") or query.get("start-after")
        keys = [key for key in found if not after or order(key) > order(after)]
        keys = sorted((key for key in keys if not self.server.hides(key)), key=order)
        shown = keys[: int(query["max-keys"])]
        self.server.listed.append((prefix, len(shown)))
        parts = [f"<IsTruncated>{str(shown != keys).lower()}</IsTruncated>"]
        parts.append("<EncodingType>url</EncodingType>")
        if shown != keys:
            token = "".join(f"&#{ord(letter)};" for letter in shown[-1])
            parts.append(f"<NextContinuationToken>{token}</NextContinuationToken>")
        for key in shown:
            if (item := found[key]) is None:
                parts.append(f"<CommonPrefixes><Prefix>{quote(key)}</Prefix></CommonPrefixes>")
            else:
                parts.append(f"<Contents><Key>{quote(key)}</Key><Size>{item['Size']}</Size>")
                parts.append(f"<LastModified>{item['LastModified'].isoformat()}</LastModified>")
                parts.append("</Contents>")
        return f"<ListBucketResult>{''.join(parts)}</ListBucketResult>".encode()

    def do_GET(self):
        query = dict(parse_qsl(urlsplit(self.path).query, keep_blank_values=True))
        if "list-type" in query:
            body = self.page(query)
            self.reply(200, [("Content-Length", len(body))], body)
        else:
            self.reply(*self.forward(self.read_body()))

    do_HEAD = do_PUT = do_DELETE = do_GET


@contextlib.contextmanager
def reordered(s3, warehouse, order, hides=lambda _: False):
    """Gives the proxy, with `env` for the daemon, and each page's prefix and size in `listed`."""
    with _Server(("127.0.0.1", 0), _Handler) as server:
        server.warehouse, server.order, server.hides, server.listed = warehouse, order, hides, []
        server.upstream = urlsplit(s3.endpoint).netloc
        server.env = s3.through(f"http://127.0.0.1:{server.server_port}").env
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()

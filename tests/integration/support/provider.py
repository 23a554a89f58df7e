"""An OpenID Connect provider on loopback: npm's oidc-provider, run by provider.cjs."""

import base64
import contextlib
import json
import subprocess
import time
import urllib.request
from pathlib import Path

AUDIENCE = "lake"


class Provider:
    def __init__(self, url):
        self.url = url
        self.arguments = ["--oidc-issuer", url, "--oidc-audience", AUDIENCE]

    def _call(self, path, body=None, headers=None):
        request = urllib.request.Request(self.url + path, body and body.encode(), headers or {})
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request) as reply:
            return reply.read().decode()

    def get(self, path):
        return json.loads(self._call(path))

    def set(self, **changes):
        """Changes `published` (names of keys), `consoles`, `down` or `overrides` (by path).

        Gives the state, with the count of `fetches` and the public key that `export` named.
        """
        return json.loads(self._call("/test/state", json.dumps(changes)))

    def reset(self):
        self.set(published=["RS"], consoles=[], down=False, overrides={}, fetches=0)

    def workload_token(self):
        """An access token for the client `etl`, by the provider's own flow."""
        login = {"Authorization": f"Basic {base64.b64encode(b'etl:secret').decode()}"}
        form = "grant_type=client_credentials&resource=urn:lake"
        return json.loads(self._call("/token", form, login))["access_token"]

    def token(self, sub="etl", key="RS", header=None, **claims):
        """A token with any header and claims. None leaves one out."""
        now = time.time()
        claims = {
            "iss": self.url,
            "aud": AUDIENCE,
            "sub": sub,
            "iat": now,
            "exp": now + 600,
        } | claims
        header = {"alg": key if key.startswith("ES") else "RS256", "kid": key} | (header or {})
        header, claims = ({k: v for k, v in d.items() if v is not None} for d in (header, claims))
        return self._call(
            "/test/sign", json.dumps({"header": header, "claims": claims, "key": key})
        )


@contextlib.contextmanager
def oidc_provider(node):
    command, pipe = [node, Path(__file__).with_suffix(".cjs")], subprocess.PIPE
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True) as process:
        url = process.stdout.readline().strip()
        assert url.startswith("http://127.0.0.1:"), "the provider did not start"
        yield Provider(url)

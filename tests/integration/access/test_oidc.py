"""Single sign-on, against a real provider: which JWTs pass, and what they are granted."""

import hashlib
import json
import signal
import time
from concurrent.futures import ThreadPoolExecutor

import lance
import lance_namespace
import pyarrow as pa
import pytest

from support.client import Client
from support.daemon import wait_until
from support.provider import oidc_provider

ROW = pa.table({"id": [1]})
ADMIN = [{"role": "admin", "namespace": "$"}]
READ = [{"role": "read", "namespace": "team"}]
DISCOVERY = "/.well-known/openid-configuration"


@pytest.fixture
def start(start_disk_daemon, provider, write_tokens):
    def run(*args, rules=({"subject": "etl", "grants": ADMIN},)):
        ops = {"name": "ops", "sha256": hashlib.sha256(b"ops").hexdigest(), "grants": ADMIN}
        return start_disk_daemon(*provider.arguments, *write_tokens(ops, *rules), *args)

    return run


def whoami(daemon, token):
    return Client(daemon.url, token).get("/v1/whoami")


def test_a_workload_commits_with_the_providers_token(start, provider):
    daemon, token = start("--log-level", "debug"), provider.workload_token()
    namespace = lance_namespace.connect("rest", {"uri": daemon.url, "header.x-api-key": token})
    lance.write_dataset(ROW, namespace_client=namespace, table_id=["t"])
    daemon.client = Client(daemon.url, token)
    table = daemon.table("t")
    table.append(ROW)
    assert f'"caller": "{provider.url}#etl"' in json.dumps(table.history())
    assert whoami(daemon, "ops").ok()["name"] == "ops"
    whoami(daemon, None).refused("unauthenticated", 401)
    assert token.split(".")[2] not in daemon.log()


def test_every_asymmetric_algorithm_passes(start, provider):
    provider.set(published=["RS", "ES256", "ES384", "ES512"])
    daemon = start()
    for bits in (256, 384, 512):
        for key, algorithm in [("RS", "RS"), ("RS", "PS"), (f"ES{bits}", "ES")]:
            whoami(daemon, provider.token(key=key, header={"alg": f"{algorithm}{bits}"})).ok()
    whoami(daemon, provider.token(header={"kid": None}, aud=["other", "lake"])).ok()
    whoami(daemon, provider.token(nbf=time.time() + 30, exp=1e30)).ok()


def test_bad_tokens_are_refused_with_the_cause(start, provider):
    provider.set(published=["RS", "ES256"])
    daemon, now, token = start(), time.time(), provider.token
    header, claims, signature = token().split(".")
    bad = [
        ("algorithm", token(header={"alg": "none"})),
        ("algorithm", token(header={"alg": "HS256"})),  # keyed with the public key
        ("crit", token(header={"crit": ["b64"]})),
        ("audience", token(aud="other")),
        ("audience", token(aud=None)),
        ("audience", token(aud=["lakes"])),
        ("does not trust", token(iss=f"{provider.url}/")),
        ("does not trust", token(iss=None)),
        ("expired", token(exp=now - 1)),
        ("no expiry", token(exp=None)),
        ("no expiry", token(exp=str(now + 600))),
        ("not valid yet", token(nbf=now + 600)),
        ("not valid yet", token(iat=now + 600)),
        ("subject", token(sub=None)),
        ("subject", token(sub="x" * 256)),
        ("well-formed", token(sub="etl\0x")),
        ("longer than", token(padding="x" * 16384)),
        ("signature", token(key="RS-other")),
        ("signature", token(key="RS-other", header={"kid": "RS"})),
        ("signature", token(key="ES256", header={"alg": "ES384"})),
        ("signature", token(key="ES256")[:-4]),
        ("signature", f"{header}.{token(sub='root').split('.')[1]}.{signature}"),
        ("signature", f"{header}.{claims}."),
        ("signature", f"{header}.{claims}.!"),
        ("well-formed", ".."),
        ("well-formed", f"{header}.e30x.{signature}"),
        ("not one of this daemon's", f"{header}.{claims}"),
    ]
    with ThreadPoolExecutor(len(bad)) as pool:
        replies = list(pool.map(lambda case: whoami(daemon, case[1]), bad))
    for (cause, _), reply in zip(bad, replies, strict=True):
        reply.refused("unauthenticated", 401, cause)
    assert provider.set()["fetches"] < 7  # the bad signatures shared theirs

    def audited():
        return len(
            Client(daemon.url, "ops").get("/v1/audit", action="access").ok()["events"]
        ) == len(bad)

    wait_until(audited, "the refusals are audited")


def test_useless_keys_in_the_set_are_passed_over(start, provider):
    [good] = provider.get("/jwks")["keys"]
    weak = provider.set(export="weak")["exported"] | {"kid": "weak"}
    odd = [7, {}, {"kty": "oct", "k": "c2VjcmV0"}, {"kty": "RSA", "n": "", "e": ""}, weak]
    odd += [{"kty": "EC", "crv": "P-256", "x": "AA", "y": "AA"}, {"kty": "RSA", "n": "!", "e": "!"}]
    odd += [provider.set(export="RS-enc")["exported"] | {"kid": "RS-enc", "use": "enc"}]
    provider.set(overrides={"/jwks": {"keys": [*odd, good]}})
    daemon = start()
    whoami(daemon, provider.token()).ok()
    for key in ("weak", "RS-enc"):
        whoami(daemon, provider.token(key=key)).refused("unauthenticated", 401, "signature")


def test_a_token_that_was_accepted_still_expires(start, provider):
    daemon = start()
    whoami(daemon, provider.token()).ok()
    token = provider.token(exp=time.time() + 2)
    whoami(daemon, token).ok()
    wait_until(lambda: whoami(daemon, token).status == 401, "it expires", 10)


def test_rotation_and_an_outage(start, provider):
    daemon, old = start(), provider.token()
    whoami(daemon, old).ok()
    provider.set(published=["RS-new", "RS"])
    whoami(daemon, provider.workload_token()).ok()  # at the first try
    whoami(daemon, old).ok()

    provider.set(down=True)
    whoami(daemon, provider.token(key="ES256")).refused("unavailable", 503, "cannot be fetched")
    whoami(daemon, provider.token(sub="another")).ok()
    whoami(daemon, old).ok()

    provider.set(down=False, published=["ES256", "RS-new"])
    whoami(daemon, provider.token(key="ES256")).ok()
    whoami(daemon, old).refused("unauthenticated", 401, "signature")


def test_the_daemon_starts_without_its_provider(start, provider):
    provider.set(down=True)
    daemon = start()
    whoami(daemon, "ops").ok()
    whoami(daemon, provider.token()).refused("unavailable", 503)
    provider.set(down=False)
    whoami(daemon, provider.token()).ok()


@pytest.mark.parametrize(
    ("change", "cause"),
    [({"issuer": "https://other"}, "must match exactly"), ({"jwks_uri": None}, "jwks_uri")],
)
def test_a_wrong_discovery_document_is_named(start, provider, change, cause):
    provider.set(overrides={DISCOVERY: provider.get(DISCOVERY) | change})
    daemon = start()
    whoami(daemon, provider.token()).refused("unavailable", 503, cause)
    assert cause in daemon.log()


def test_grants_go_to_subjects_and_groups(start, provider):
    write = [{"role": "write", "table": "team$t"}]
    rules = [
        {"group": "analysts", "grants": READ},
        {"subject": "repo:acme/etl:*", "grants": write},
        {"subject": "system:serviceaccount:jobs:load", "grants": write},
        {"subject": "former", "grants": ADMIN, "expires": "2020-01-01"},
        {"subject": "elsewhere", "issuer": "https://other", "grants": ADMIN},
    ]
    daemon = start(rules=rules)
    for claims, grants in [
        ({"sub": "ada", "groups": ["x", 7, "analysts"]}, READ),
        ({"sub": "ada", "groups": "analysts"}, READ),
        ({"sub": "analysts", "groups": ["Analysts"]}, []),
        ({"sub": "repo:acme/etl:ref:refs/heads/main", "groups": ["analysts"]}, READ + write),
        ({"sub": "repo:acme/etl2:pull_request"}, []),
        ({"sub": "system:serviceaccount:jobs:load", "aud": ["lake"]}, write),
        ({"sub": "system:serviceaccount:jobs:loader"}, []),
        ({"sub": "former"}, []),
        ({"sub": "elsewhere"}, []),
        ({"sub": "ops"}, []),
    ]:
        assert whoami(daemon, provider.token(**claims)).ok()["grants"] == grants, claims
    stranger = Client(daemon.url, provider.token("ops"))
    for _ in range(2):  # verified, then remembered
        stranger.post("/v1/table/team$t/declare", {}).refused("permission_denied", 403)


@pytest.mark.parametrize(
    ("name", "claims"),
    [
        ("realm_access.roles", {"realm_access": {"roles": ["analysts"]}}),
        ("https://acme.example/groups", {"https://acme.example/groups": ["analysts"]}),
    ],
)
def test_groups_in_another_claim(start, provider, name, claims):
    daemon = start("--oidc-groups-claim", name, rules=[{"group": "analysts", "grants": READ}])
    assert whoami(daemon, provider.token(**claims)).ok()["grants"] == READ
    assert whoami(daemon, provider.token(groups=["analysts"])).ok()["grants"] == []


def test_two_issuers_keep_their_subjects_and_keys_apart(start, provider, node):
    with oidc_provider(node) as second:
        with pytest.raises(AssertionError, match="several issuers"):
            start(*second.arguments)
        rules = [{"subject": "etl", "issuer": second.url, "grants": READ}]
        daemon = start(*second.arguments, rules=rules)
        assert whoami(daemon, second.token()).ok()["grants"] == READ
        assert whoami(daemon, provider.token()).ok()["grants"] == []
        whoami(daemon, provider.token(iss=second.url)).refused("unauthenticated", 401, "signature")


def test_the_token_command_edits_rules(start, provider, cli, tmp_path):
    daemon, token = start(rules=[]), provider.token("ada", groups=["analysts"])

    def edit(*words):
        return cli("token", *words, "--token-file", tmp_path / "tokens.json")

    def comes_to(grants):
        daemon.signal(signal.SIGHUP)
        wait_until(lambda: whoami(daemon, token).ok()["grants"] == grants, "the rules are in force")

    assert edit("grant", "--group", "analysts", "--grant", "read:team").returncode == 0
    assert edit("create", "etl", "--grant", "read").returncode == 0
    assert "group analysts" in edit("list").stdout
    comes_to(READ)
    audit = Client(daemon.url, "ops")
    wait_until(lambda: "group analysts" in audit.get("/v1/audit").text, "the rule is audited")
    assert edit("revoke", "--group", "analysts").returncode == 0
    comes_to([])
    assert (
        "only the end of a subject" in edit("grant", "--subject", "a*b", "--grant", "read").stderr
    )
    assert "with a space" in edit("grant", "--group", "analysts ", "--grant", "read").stderr
    assert "needs a --subject" in edit("grant", "--grant", "read").stderr
    assert "needs a --grant" in edit("grant", "--subject", "a").stderr


def test_mistakes_in_the_options(cli, provider, tmp_path):
    def refusal(*words):
        done = cli("serve", "--warehouse", tmp_path, "--listen", "127.0.0.1:0", *words)
        assert done.returncode != 0
        return done.stderr

    assert "go together" in refusal("--oidc-issuer", provider.url)
    assert "expected an http" in refusal("--oidc-issuer", provider.url[7:], "--oidc-audience", "a")
    not_loopback = provider.url.replace("127.0.0.1", "0.0.0.0")
    assert "https://" in refusal("--oidc-issuer", not_loopback, "--oidc-audience", "a")


def test_the_cli_takes_a_token_from_a_file_or_a_command(start, provider, cli, tmp_path):
    daemon, path = start(), tmp_path / "token"

    def tables(*words):
        return cli("tables", "--url", daemon.url, *words)

    path.write_text(f"{provider.token()}\r\n", encoding="utf-8-sig")
    assert tables("--bearer-file", path).returncode == 0
    path.write_text(provider.token(), encoding="utf-16")
    assert "UTF-8" in tables("--bearer-file", path).stderr
    assert "cannot read" in tables("--bearer-file", tmp_path / "absent").stderr

    # The first token that it prints has expired.
    path.write_text(provider.token(exp=1))
    (tmp_path / "next").write_text(provider.token())
    command = f"cd {tmp_path} && cat token && cp next token"
    assert tables("--bearer-command", command).returncode == 0
    assert "--bearer-command failed" in tables("--bearer-command", "false").stderr

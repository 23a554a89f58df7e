"""The web console, in Chromium. Any error in the browser, or a request elsewhere, fails a test."""

import json
import os
import re
import subprocess
from pathlib import Path

import pyarrow as pa
import pytest
from playwright.sync_api import expect

from support.browser import offline_chromium
from support.client import Client
from support.daemon import PATIENCE_SECONDS, Daemon, run_cli

FEATURES = "semantic_types, field_assignment"
MARKUP = "<img src=x onerror=alert(1)>"
ROW = {"id": [1], "text": ["a"]}
MANY_TABLES = int(os.environ.get("COMMITD_CONSOLE_TABLES", "1100"))

expect.set_options(timeout=PATIENCE_SECONDS * 1000)


@pytest.fixture(scope="module")
def browser(program):
    with offline_chromium(program("chromium")) as chromium:
        yield chromium


@pytest.fixture
def page(browser):
    context = browser.new_context(viewport={"width": 1280, "height": 860}, timezone_id="UTC")
    context.set_default_timeout(PATIENCE_SECONDS * 1000)
    page, problems = context.new_page(), []

    def on_console(message):
        if message.type == "error" and not message.text.startswith("Failed to load resource"):
            problems.append(message.text)

    page.on("console", on_console)
    page.on("pageerror", lambda error: problems.append(error.stack))
    page.on("dialog", lambda dialog: (problems.append(dialog), dialog.dismiss()))
    page.on("request", lambda r: r.url.startswith("http://127.0.0.1:") or problems.append(r))
    yield page
    context.close()
    assert problems == []


def settle(page):
    expect(page.locator("main > *:not(noscript)").first).to_be_visible()
    expect(page.locator("[aria-busy]")).to_have_count(0)


def visit(page, daemon, address=""):
    page.goto("about:blank")
    page.goto(f"{daemon.url}/#/{address}")
    settle(page)


def card(page, title):
    return page.get_by_role("region", name=title, exact=True)


def sign_in(page, secret):
    page.get_by_label("Token").fill(secret)
    page.keyboard.press("Enter")


def images(count, start=0):
    bbox = {"ARROW:extension:name": "vision.bbox"}
    label = pa.struct({"name": pa.string(), "score": pa.float32()})
    schema = pa.schema(
        [
            pa.field("id", pa.int64(), nullable=False),
            pa.field("uri", pa.large_string()),
            pa.field("box", pa.list_(pa.float32(), 4), metadata=bbox),
            pa.field("label", label),
        ]
    )
    row = {"uri": "a", "box": [0, 0, 1, 1], "label": {"name": "cat", "score": 1}}
    return pa.Table.from_pylist([row | {"id": start + i} for i in range(count)], schema)


def fill_warehouse(daemon, clients):
    """A few tables, of which vision$images has every feature that the console shows."""
    for name in ("vision$models", "vision$raw$uploads", "search$queries", "events"):
        other = daemon.table(name)
        other.client = clients["platform"]
        other.create(ROW)
    table = daemon.table("vision$images")
    table.client, table.features = clients["ingest"], FEATURES
    table.create(images(400))
    for day in range(12):
        files = [table.write_file(images(150 + day * day * 11 + day % 3 * 190))]
        table.commit("append", files=files, message=f"crawl, day {day + 1}").ok()

    table.client = clients["platform"]
    added = [{"name": "caption", "type": "string"}]
    added += [{"name": "embedding", "type": "fixed_size_list:float:512"}]
    schema = {"fields": table.snapshot()["schema"]["fields"] + added}
    table.commit("merge", read_version=13, schema=schema, message="make room for backfills").ok()
    table.commit("upgrade").ok()
    for name, fragments in [("caption", range(3)), ("embedding", range(8, 13))]:
        table.commit("track", field=name, initial="assigned").ok()
        table.commit("invalidate", field=name, rows={str(i): "all" for i in fragments}).ok()
    policy = {"evolution": "keep_readers", "deny_operations": ["overwrite", "drop"]}
    table.client.put("/v1/namespace/vision/policy", policy).ok()
    table.client.put(table.route("policy"), {"required_fields": ["id", "uri"]}).ok()

    table.client = clients["ingest"]
    table.commit("project", drop=["uri"]).refused("policy_violation")
    table.commit("append", files=[table.write_file({"id": [1.5]})]).refused("type_mismatch")
    return table


@pytest.fixture(scope="module")
def lake(new_warehouse, tmp_path_factory):
    tokens = tmp_path_factory.mktemp("console") / "tokens.json"
    grants = {"platform": "admin", "ingest": "alter:vision", "analyst": "read:search"}
    secrets = {
        name: run_cli("token", "create", name, "--token-file", tokens, "--grant", grant).stdout
        for name, grant in grants.items()
    }
    with Daemon(new_warehouse("disk"), "--token-file", tokens) as daemon:
        daemon.secrets = {name: secret.strip() for name, secret in secrets.items()}
        clients = {name: Client(daemon.url, secret) for name, secret in daemon.secrets.items()}
        daemon.platform = clients["platform"]
        daemon.images = fill_warehouse(daemon, clients)
        yield daemon


@pytest.fixture
def admin(page, lake):
    visit(page, lake)
    sign_in(page, lake.secrets["platform"])
    expect(page.get_by_role("heading", name="Namespaces")).to_be_visible()
    return page


def test_the_files_come_with_a_strict_content_security_policy(disk_daemon):
    for path in ("/", "/console/main.js"):
        policy = disk_daemon.client.get(path).headers["content-security-policy"]
        assert "default-src 'none'" in policy
        assert not re.search(r"unsafe|\*|https?:|data:", policy)
    disk_daemon.client.get("/console/absent.js").refused("not_found", 404)
    assert disk_daemon.client.get("/console/..%2Fopenapi.yaml").status in (400, 404)


def test_an_empty_warehouse_shows_a_first_commit_that_works(page, start_disk_daemon):
    daemon = start_disk_daemon()
    visit(page, daemon)
    command, program = card(page, "Make a first commit").locator("pre").all_inner_texts()
    subprocess.run(["bash", "-c", command], check=True, capture_output=True)
    exec(program.replace("events", "second"), {})
    page.reload()
    expect(card(page, "Tables").get_by_role("link")).to_have_text(["events", "second"])


def test_a_token_decides_what_is_shown(page, lake):
    newest = lake.platform.get("/v1/audit", limit=1).ok()["events"]
    visit(page, lake, "table/vision$images")
    assert lake.platform.get("/v1/audit", limit=1).ok()["events"] == newest
    sign_in(page, "wrong")
    expect(page.get_by_role("alert")).to_be_visible()
    sign_in(page, lake.secrets["analyst"])
    expect(page.get_by_role("heading", name="Not allowed")).to_be_visible()
    page.get_by_role("link", name="Back to all tables").click()
    expect(card(page, "Namespaces").get_by_role("link")).to_have_text(["search"])
    expect(card(page, "Policy")).to_have_count(0)
    page.get_by_role("link", name="Refusals").click()
    expect(page.get_by_text("Nothing has been refused")).to_be_visible()
    page.get_by_role("button", name="Sign out").click()
    expect(page.get_by_role("heading", name="Sign in")).to_be_visible()


def test_a_tables_page(admin, lake):
    admin.get_by_role("link", name="vision").click()
    rows = lake.images.snapshot()["rows"]
    expect(admin.get_by_role("row", name="images")).to_contain_text(f"{rows:,}")
    admin.get_by_role("link", name="images").click()

    schema = card(admin, "Schema")
    expect(schema.get_by_role("row", name="uri")).to_contain_text("stringlarge_utf8")
    expect(schema.get_by_role("row", name="box")).to_contain_text("vision.bbox")
    expect(schema.get_by_role("row", name="score")).to_be_visible()
    schema.get_by_role("button", name="label").press("Enter")
    expect(schema.get_by_role("row", name="score")).to_be_hidden()
    expect(card(admin, "Details")).to_contain_text(re.compile("semantic types", re.I))
    expect(card(admin, "Policy")).to_contain_text("Evolutionfrom visionkeep_readers")
    expect(card(admin, "Policy")).to_contain_text("Required fieldsset hereiduri")

    unassigned = sum(f["physical_rows"] for f in lake.images.snapshot()["fragments"][:3])
    bar = admin.get_by_role("progressbar", name="Coverage of caption")
    expect(bar).to_have_js_property("position", (rows - unassigned) / rows)
    caption = admin.locator("figcaption").first
    expect(caption).to_have_text(f"{rows:,} rowsat version 19")
    for _ in range(18):
        admin.get_by_role("img", name="Rows from").press("ArrowLeft")
    expect(caption).to_have_text("400 rowsat version 1")


def test_history_compares_any_two_versions_at_a_linkable_address(admin, lake):
    admin.goto(f"{lake.url}/#/table/vision$images/history")
    expect(admin.get_by_role("row", name="day 12")).to_contain_text("ingest")
    admin.get_by_label("From version").fill("2")
    admin.get_by_label("To version").fill("14")
    admin.keyboard.press("Enter")
    changes = card(admin, "Schema difference").get_by_role("listitem")
    expect(changes).to_contain_text(["addedcaption", "addedembedding"])
    admin.reload()
    expect(changes).to_have_count(2)
    admin.get_by_role("link", name="3", exact=True).click()
    expect(admin.get_by_role("link", name="Show the newest version")).to_be_visible()
    expect(card(admin, "Schema")).not_to_contain_text("caption")


def test_a_pasted_schema_gets_a_verdict(admin, lake):
    admin.goto(f"{lake.url}/#/table/vision$images/check")
    editor = admin.get_by_label("Schema in JSON")
    fields = json.loads(editor.input_value())["fields"]

    def verdicts(text):
        editor.fill(text)
        admin.get_by_role("button", name="Check").click()
        return admin.locator(".verdict > div > .badge")

    expect(verdicts(json.dumps({"fields": fields}))).to_have_text(["Yes", "Yes", "No"])
    longer = [*fields, {"name": "more", "type": "int8"}]
    expect(verdicts(json.dumps({"fields": longer}))).to_have_text(["No", "Yes", "No"])
    expect(verdicts(json.dumps({"fields": fields[:-1]}))).to_have_text(["Yes", "No", "No"])
    expect(card(admin, "Adopt")).to_contain_text('"embedding" is dropped')
    expect(verdicts("{")).to_have_count(0)
    expect(admin.get_by_role("alert")).to_contain_text("not JSON")
    assert lake.images.version == 19


def test_refusals_appear_as_they_happen_and_after_a_restart(page, start_disk_daemon):
    daemon = start_disk_daemon()
    table = daemon.table("t")
    table.create(ROW)
    visit(page, daemon, "refusals")
    table.commit("append", files=["lost.lance"]).refused("file_mismatch")
    items = page.get_by_role("list", name="Events").locator("> li")
    expect(items).to_have_text([re.compile("append on t.*Why.*lost.lance.*What to do.*uploaded")])
    daemon.stop()
    expect(page.get_by_role("status")).to_have_text("Reconnecting…")
    daemon.start()
    table.commit("append", files=["gone.lance"]).refused("file_mismatch")
    expect(items).to_contain_text(["gone.lance", "lost.lance"])
    daemon.client.post(table.route("drop")).ok()
    page.get_by_role("link", name="t", exact=True).first.click()
    expect(items.first).to_contain_text("drop_table")


def test_markup_in_names_stays_text(page, disk_daemon):
    name = "a&amp;b 'c' (d)=é+"
    table = disk_daemon.table(name, namespace=name)
    metadata = {MARKUP: MARKUP, "ARROW:extension:name": MARKUP}
    fields = [{"name": MARKUP, "type": "string", "metadata": metadata}]
    schema = {"fields": fields, "metadata": {MARKUP: MARKUP}}
    table.commit("create", schema=schema, message=MARKUP).ok()
    table.client.put(table.route("policy"), {"required_fields": [MARKUP]}).ok()
    table.commit("project", rename={MARKUP: "</td><script>alert(2)</script>"}).refused(
        "policy_violation"
    )
    visit(page, disk_daemon)
    page.get_by_role("searchbox").fill("&amp;")
    page.get_by_role("link", name=table.id).click()
    expect(page.get_by_role("heading", level=1)).to_have_text(name)
    for tab in ("Overview", "History", "Audit", "Check a schema"):
        page.get_by_label("Table", exact=True).get_by_role("link", name=tab).click()
        expect(page.locator(".tabs [aria-current]")).to_have_text(tab)
        settle(page)
        expect(page.locator("main")).to_contain_text(MARKUP)
        expect(page.locator("main img, main script")).to_have_count(0)


def test_the_keyboard_reaches_a_table_among_many(page, start_disk_daemon, disk_warehouse):
    daemon = start_disk_daemon()
    daemon.table("big$t0").create(pa.table(ROW).schema)
    (manifest,) = [path for path in disk_warehouse.list("big") if path.endswith(".manifest")]
    content = disk_warehouse.read(manifest)
    for index in range(1, MANY_TABLES):
        disk_warehouse.write(manifest.replace("t0", f"t{index}"), content)

    visit(page, daemon, "namespace/big")
    rows = card(page, "Tables").locator("tbody tr")
    expect(rows).to_have_count(50)
    page.get_by_role("button", name="Show more").press("Enter")
    expect(rows).to_have_count(100)
    page.keyboard.press("/")
    page.keyboard.type("BIG t999")
    expect(page.get_by_role("status")).to_have_text(re.compile(f"in {MANY_TABLES:,} tables$"))
    page.keyboard.press("Enter")
    page.keyboard.press("Enter")
    expect(page.get_by_role("heading", level=1)).to_have_text("t999")
    for _ in range(4):
        page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    expect(card(page, "Versions")).to_be_visible()


def test_search_finds_an_empty_namespace(page, disk_daemon):
    for name in ("hollow", "hollow$inner"):
        disk_daemon.client.post(f"/v1/namespace/{name}/create").ok()
    visit(page, disk_daemon, "search?q=holl inn")
    page.get_by_role("link", name="hollow$inner").click()
    expect(card(page, "Tables")).to_contain_text("This namespace is empty")


def test_a_long_history_is_paged_and_sampled(page, disk_daemon):
    table = disk_daemon.table()
    table.create(ROW)
    for index in range(119):
        table.commit("update_config", config={"step": str(index)}).ok()
    requests = []
    page.on("request", lambda request: "/v1/" in request.url and requests.append(request))
    visit(page, disk_daemon, f"table/{table.id}")
    expect(page.get_by_role("img", name="Rows from version 1 to 120")).to_be_visible()
    assert len(requests) < 30
    page.get_by_role("link", name="History").click()
    versions = card(page, "Versions").locator("tbody a")
    expect(versions).to_have_count(50)
    page.get_by_label("Go to version").fill("60")
    page.keyboard.press("Enter")
    expect(versions.first).to_have_text("60")
    page.get_by_role("button", name="Show older").click()
    expect(versions).to_have_text([str(version) for version in range(60, 0, -1)])


def test_every_page_fits_in_both_themes(admin, lake):
    table = "table/vision$images"
    addresses = ["", "namespace/vision", "search?q=vi", "refusals", "audit", table]
    addresses += [f"{table}/history?from=1", f"{table}/check"]
    folder, backgrounds = os.environ.get("COMMITD_SCREENSHOTS"), set()
    for theme, width in [("light", 1280), ("dark", 1280), ("dark", 400)]:
        admin.emulate_media(color_scheme=theme)
        admin.set_viewport_size({"width": width, "height": 860})
        for address in addresses:
            admin.evaluate("address => { location.hash = address }", f"#/{address}")
            admin.wait_for_timeout(50)
            settle(admin)
            if address.endswith("check"):
                admin.get_by_role("button", name="Check").click()
                settle(admin)
            assert admin.evaluate("document.documentElement.scrollWidth") == width, address
            if folder:
                name = re.sub(r"\W+", "-", f"{theme} {width} {address}")
                admin.screenshot(path=Path(folder, f"{name}.png"))
        backgrounds.add(admin.evaluate("getComputedStyle(document.body).backgroundColor"))
    assert len(backgrounds) == 2
    admin.get_by_role("button", name="Light theme").click()
    admin.reload()
    expect(admin.locator("html")).to_have_attribute("data-theme", "light")

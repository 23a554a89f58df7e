"""The web console, in Chromium."""

import json
import os
import re
import subprocess
from pathlib import Path

import pyarrow as pa
import pytest
from playwright.sync_api import expect

from support.client import Client
from support.console import card, events, go, settle, sign_in, verdicts, visit
from support.daemon import Daemon, run_cli

FEATURES = "semantic_types, field_assignment"
MARKUP = "<img src=x onerror=alert(1)>"
LONG = "x" * 200
ROW = {"id": [1], "text": ["a"]}
TABS = ["", "?version=1", "/history?from=1", "/upkeep", "/refs", "/access", "/check"]
MANY_TABLES = int(os.environ.get("COMMITD_CONSOLE_TABLES", "1100"))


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
    policy = {"evolution": "keep_readers", "deny_operations": ["overwrite", "drop"], "locked": True}
    table.client.put("/v1/namespace/vision/policy", policy).ok()
    own = {"required_fields": ["id", "uri"], "trial": ["required_fields"]}
    own["upkeep"] = {"small_fragments": 2}
    table.client.put(table.route("policy"), own).ok()
    table.client.post(table.route("tags/create"), {"tag": "launch", "version": 13}).ok()
    table.client.post(table.route("branches/create"), {"name": "relabel", "from_version": 5}).ok()

    table.client = clients["ingest"]
    table.commit("project", drop=["uri"]).refused("policy_violation")
    table.commit("append", files=[table.write_file({"id": [1.5]})]).refused("type_mismatch")
    return table


def add_troubles(daemon, client):
    """What the Attention page is for, under the longest names that the daemon takes."""
    policy = {"keep_dropped": "7d", "required_fields": [LONG]}
    client.put(f"/v1/namespace/{LONG}/policy", {"keep_dropped": "7d"}).ok()
    for name in (LONG, f"d{LONG[1:]}"):
        table = daemon.table(name, namespace=LONG)
        table.client = client
        metadata = {"ARROW:extension:name": LONG, LONG: LONG}
        fields = [{"name": LONG[1:], "type": "string", "metadata": metadata}]
        table.commit("create", schema={"fields": fields}, message=LONG * 3).ok()
        client.post(table.route("tags/create"), {"tag": LONG, "version": 1}).ok()
        table.commit("append", files=[f"{LONG}.lance"]).refused("file_mismatch")
    client.post(table.route("drop")).ok()
    client.put(f"/v1/namespace/{LONG}/policy", policy).ok()
    around = daemon.table("search$queries")
    around.client = client
    around.write_dataset(ROW, mode="append")
    around.append(ROW)


@pytest.fixture(scope="module")
def lake(new_warehouse, tmp_path_factory):
    tokens = tmp_path_factory.mktemp("console") / "tokens.json"
    grants = {"platform": "admin", "ingest": "alter:vision", "analyst": "read:search"}
    grants[LONG[:64]] = "admin"
    secrets = {
        name: run_cli("token", "create", name, "--token-file", tokens, "--grant", grant).stdout
        for name, grant in grants.items()
    }
    with Daemon(new_warehouse("disk"), "--token-file", tokens) as daemon:
        daemon.secrets = {name: secret.strip() for name, secret in secrets.items()}
        clients = {name: Client(daemon.url, secret) for name, secret in daemon.secrets.items()}
        daemon.platform = clients["platform"]
        daemon.images = fill_warehouse(daemon, clients)
        add_troubles(daemon, daemon.platform)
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
    expect(card(admin, "Policy")).to_contain_text("Evolutionlockedfrom visionkeep_readers")
    expect(card(admin, "Policy")).to_contain_text("Required fieldson trialset hereiduri")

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
    expect(card(admin, "Version 3")).to_contain_text("WhoingestMessagecrawl, day 2")


def test_history_shows_a_versions_details_and_its_time_in_utc(admin, lake):
    go(admin, "table/vision$images/history")
    (entry,) = lake.images.history(before=15, limit=1)["versions"]
    row = admin.get_by_role("row", name="make room")
    expect(row.locator("time")).to_have_text(f"{entry['timestamp'][:19].replace('T', ' ')} UTC")
    row.get_by_role("button", name="Details").click()
    details = admin.locator("tr.details")
    expect(details).to_contain_text(entry["members"][0]["request_id"])
    details.get_by_role("link", name="Open the table at version 14").click()
    expect(card(admin, "Version 14")).to_contain_text("addedcaption")


def test_tags_branches_and_access(admin, lake):
    go(admin, "table/vision$images/refs")
    expect(card(admin, "Tags").locator("tbody tr")).to_have_text(["launchversion 13 of main"])
    card(admin, "Branches").get_by_role("link", name="relabel").click()
    expect(admin.locator(".title")).to_contain_text("version 5branch relabel")
    go(admin, "table/vision$images/access")
    holders = card(admin, "Who has access").locator("tbody tr")
    expect(holders).to_contain_text(["platformtokenadmin on the root", "alter on vision", "admin"])
    expect(holders).to_have_count(3)


def test_a_reader_leaves_no_refusals(page, lake):
    visit(page, lake, "table/search$queries/check")
    sign_in(page, lake.secrets["analyst"])
    before = lake.platform.get("/v1/audit", outcome="refused").ok()["events"]
    expect(verdicts(page)).to_have_text(["Could not tell"] * 3)
    for address in ("", "attention", "table/search$queries", "table/search$queries/access"):
        go(page, address)
    expect(card(page, "Who has access")).to_contain_text("You have: read")
    assert lake.platform.get("/v1/audit", outcome="refused").ok()["events"] == before


def test_what_needs_attention(admin):
    admin.get_by_role("link", name="Attention").click()
    breaking = card(admin, "Tables that break their policy")
    expect(breaking.get_by_role("link")).to_have_text([f"{LONG}${LONG}"])
    expect(breaking).to_contain_text("rule required_fields")
    links = card(admin, "Tables with no policy").get_by_role("link")
    expect(links).to_have_text(["events", "search$queries"])
    due = card(admin, "Tables due for upkeep").get_by_role("listitem")
    expect(due).to_have_text(["vision$imagescompaction 13 small fragments"])
    around = card(admin, "Writes around the daemon").get_by_role("listitem")
    expect(around).to_have_text([re.compile(r"^search\$queries1 version, the last at")])


def test_search_finds_columns_and_extension_types(admin):
    for words, found in [
        ("Label.Score", ["vision$imageslabel.score"]),
        ("vision.bbox", ["vision$imagesbox vision.bbox"]),
        ("text queries", ["search$queriestext"]),
        ("bbox queries", []),
    ]:
        admin.get_by_role("searchbox").fill(words)
        expect(admin.get_by_role("status")).to_have_text(re.compile("in 6 tables$"))
        expect(admin.locator(".results > li")).to_have_text(found)


def test_a_filter_finds_a_table_however_it_is_typed(admin):
    for namespace, table in [
        ("", "images"),
        ("", " vision$images "),
        ("vision ", "images"),
        ("vision", "vision$images"),
    ]:
        go(admin, "refusals?table=mages&caller=ingest")
        expect(admin.get_by_text("No event matches this filter")).to_be_visible()
        admin.get_by_role("textbox", name="Namespace").fill(namespace)
        admin.get_by_role("textbox", name="Table").fill(table)
        admin.keyboard.press("Enter")
        expect(events(admin)).to_contain_text(["append on vision$images", "project on vision"])
        expect(events(admin)).to_have_count(2)


def test_a_pasted_schema_gets_a_verdict(admin, lake):
    admin.goto(f"{lake.url}/#/table/vision$images/check")
    editor = admin.get_by_label("Schema in JSON")
    fields = json.loads(editor.input_value())["fields"]
    expect(verdicts(admin, json.dumps({"fields": fields}))).to_have_text(["Yes", "Yes", "No"])
    longer = [*fields, {"name": "more", "type": "int8"}]
    expect(verdicts(admin, json.dumps({"fields": longer}))).to_have_text(["No", "Yes", "No"])
    expect(verdicts(admin, json.dumps({"fields": fields[:-1]}))).to_have_text(["Yes", "No", "No"])
    expect(card(admin, "Adopt")).to_contain_text('"embedding" is dropped')
    twice = [*fields, fields[1]]
    expect(verdicts(admin, json.dumps({"fields": twice}))).to_have_text(["No", "No", "No"])
    expect(card(admin, "Append")).to_contain_text("two fields have this name")
    expect(verdicts(admin, "{")).to_have_count(0)
    expect(admin.get_by_role("alert")).to_contain_text("not JSON")
    assert lake.images.version == 19


def test_refusals_appear_as_they_happen_and_after_a_restart(page, start_disk_daemon):
    daemon = start_disk_daemon()
    table = daemon.table("t")
    table.create(ROW)
    visit(page, daemon, "refusals")
    table.commit("append", files=["lost.lance"]).refused("file_mismatch")
    items = events(page)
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


def assert_fits(page, address):
    """Gives the colours of the page's background. COMMITD_SCREENSHOTS names a folder for those."""
    go(page, address)
    if address.endswith("check"):
        expect(verdicts(page)).to_have_count(3)
    if "/history" in address:
        page.get_by_role("button", name="Details").first.click()
    folder, backgrounds = os.environ.get("COMMITD_SCREENSHOTS"), set()
    looks = [("light", 1280), ("dark", 400)] + ([("light", 400), ("dark", 1280)] if folder else [])
    for theme, width in looks:
        page.emulate_media(color_scheme=theme)
        page.set_viewport_size({"width": width, "height": 860})
        expect(page.locator("html")).to_have_attribute("data-theme", theme)
        assert page.evaluate("document.documentElement.scrollWidth") == width, address
        backgrounds.add(page.evaluate("getComputedStyle(document.body).backgroundColor"))
        if folder:
            name = re.sub(r"\W+", "-", f"{theme} {width} {address.replace(LONG[1:], 'long')}")
            page.screenshot(path=Path(folder, f"{name}.png"))
    return backgrounds


def test_every_page_fits_long_names(page, lake):
    visit(page, lake)
    sign_in(page, lake.secrets[LONG[:64]])
    expect(page.get_by_role("heading", name="Namespaces")).to_be_visible()
    addresses = ["", "attention", "refusals", "audit", "search?q=xx", f"namespace/{LONG}"]
    addresses += [f"table/{LONG}$d{LONG[1:]}", *(f"table/{LONG}${LONG}{tab}" for tab in TABS)]
    for address in addresses:
        assert_fits(page, address)


def test_every_page_fits_in_both_themes(admin):
    for address in ["namespace/vision", "search?q=vi", *(f"table/vision$images{t}" for t in TABS)]:
        assert len(assert_fits(admin, address)) == 2
    admin.get_by_role("button", name="Light theme").click()
    admin.reload()
    expect(admin.locator("html")).to_have_attribute("data-theme", "light")

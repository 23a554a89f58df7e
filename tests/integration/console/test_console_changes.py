"""The console while tables, tokens and the daemon change under an open tab."""

import json
import re
import signal
import subprocess

import pytest
from playwright.sync_api import expect

import lance_commit
from support.client import Client
from support.console import card, events, go, sign_in, verdicts, visit
from support.daemon import BINARY, environment, run_cli, wait_until

ROW = {"id": [1]}


@pytest.fixture
def guarded(start_disk_daemon, tmp_path):
    """A daemon with the admins "ops", who is its client, and "ada"."""
    tokens = ["--token-file", tmp_path / "tokens.json"]
    ops, ada = (
        run_cli("token", "create", name, *tokens, "--grant", "admin").stdout.strip()
        for name in ("ops", "ada")
    )
    daemon = start_disk_daemon(*tokens)
    daemon.client, daemon.tokens, daemon.ada = Client(daemon.url, ops), tokens, ada
    return daemon


def test_a_check_is_against_the_table_as_it_is_now(page, disk_daemon):
    table = disk_daemon.table()
    table.create(ROW)
    visit(page, disk_daemon, f"table/{table.id}/check")
    fields = [{"name": "id", "type": "int64"}, {"name": "added", "type": "string"}]
    table.commit("merge", read_version=1, schema={"fields": fields}).ok()
    expect(verdicts(page, json.dumps({"fields": fields}))).to_have_text(["Yes"] * 3)
    expect(card(page, "Verdict")).to_contain_text("against version 2")
    expect(verdicts(page, json.dumps({"fields": fields[:1]}))).to_have_text(["Yes"] * 3)
    expect(card(page, "Adopt")).to_contain_text("droppedadded")


def test_a_check_is_about_the_schema_and_not_about_unique_keys(page, disk_daemon):
    table = disk_daemon.table()
    table.create(ROW)
    disk_daemon.client.put(table.route("policy"), {"unique_key": ["id"]}).ok()
    visit(page, disk_daemon, f"table/{table.id}/check")
    expect(verdicts(page)).to_have_text(["Yes"] * 3)


def test_a_revoked_token_brings_one_prompt_and_one_refusal(page, guarded):
    page.clock.install()
    visit(page, guarded, "audit")
    with page.expect_request(lambda request: "wait=" in request.url):
        sign_in(page, guarded.ada)
    assert run_cli("token", "revoke", "ada", *guarded.tokens).returncode == 0
    guarded.signal(signal.SIGHUP)  # its audit event ends the tab's long poll
    expect(page.get_by_role("heading", name="Sign in")).to_be_visible()
    expect(page.get_by_role("alert")).to_contain_text("not one of this daemon's")
    expect(page.locator("#identity")).to_be_empty()
    page.clock.run_for(60_000)
    for address in ("", "search?q=a", "refusals"):
        go(page, address)
        expect(page.get_by_role("heading", name="Sign in")).to_be_visible()
    assert len(guarded.client.get("/v1/audit", outcome="refused").ok()["events"]) == 1


def test_a_page_that_was_opened_while_the_daemon_was_down_recovers(page, guarded):
    guarded.table("survivor").create(ROW)
    visit(page, guarded, "table/survivor")
    sign_in(page, guarded.ada)
    expect(card(page, "Schema")).to_be_visible()
    guarded.stop()
    page.get_by_role("link", name="lance-commitd").click()
    expect(page.get_by_role("alert")).to_contain_text("The daemon does not answer")
    guarded.start()
    expect(card(page, "Tables").get_by_role("row", name="survivor")).to_contain_text("UTC")
    expect(page.get_by_role("alert")).to_have_count(0)


def test_coverage_of_fields_whose_names_need_quoting(page, disk_daemon):
    names = ["my col", "2d", "a-b", 'say "hi"', "it's", "f(x)", "not"]
    table = disk_daemon.table()
    table.features = "field_assignment"
    table.create({name: [1] for name in names} | {"s t": [{"a.b c": 1}]})
    paths = [*names, "s t.`a.b c`"]
    for path in paths:
        table.commit("track", field=path, initial="assigned").ok()
    visit(page, disk_daemon, f"table/{table.id}")
    expect(card(page, "Coverage").locator("strong")).to_have_text(["100%"] * len(paths))


def test_a_tables_health_upkeep_and_rules(page, disk_daemon):
    table = disk_daemon.table()
    table.create(ROW)
    table.append({"id": [2]})
    policy = {"upkeep": {"small_fragments": 2}, "unique_key": ["id"]}
    disk_daemon.client.put(table.route("policy"), policy).ok()
    visit(page, disk_daemon, f"table/{table.id}")
    expect(card(page, "Health")).to_contain_text("Duecompaction Fragments2, of which 2 small")
    expect(card(page, "Policy")).to_contain_text("Upkeepset heresmall_fragments: 2")
    expect(card(page, "Policy")).to_contain_text("Unique keyset hereid")
    lance_commit.connect(disk_daemon.url).open_table(table.id).compact(message="nightly")
    page.get_by_role("link", name="Sizes and recent upkeep").click()
    expect(card(page, "Health")).to_contain_text(
        re.compile(r"Duenothing.*History.* in \d versions")
    )
    jobs = card(page, "Recent upkeep").get_by_role("listitem")
    expect(jobs).to_have_text([re.compile("rewrite on .*nightly")])


def test_search_reads_again_what_the_daemon_remembered(page, disk_daemon):
    table = disk_daemon.table()
    table.create({"current": [1]})
    remembered = {"tables": [{"table": table.id, "columns": ["former"], "age_seconds": 3600}]}
    page.route(re.compile("/v1/summaries"), lambda route: route.fulfill(json=remembered), times=1)
    visit(page, disk_daemon, f"search?q={table.id} current")
    expect(page.locator(".results > li")).to_have_text([f"{table.id}current"])


def test_an_empty_page_of_the_log_is_not_taken_for_all_clear(page, disk_daemon):
    table = disk_daemon.table()
    table.create(ROW)
    table.commit("append", files=["lost.lance"]).refused("file_mismatch")
    cursor = disk_daemon.client.get("/v1/audit").ok()["cursor"]
    # What the daemon sends when it has read its fill of a long log, and found nothing yet.
    empty = {"events": [], "cursor": cursor, "page_token": cursor}
    page.route(re.compile("/v1/audit"), lambda route: route.fulfill(json=empty), times=3)
    visit(page, disk_daemon, f"refusals?table={table.id}")
    expect(events(page)).to_contain_text(["lost.lance"])
    expect(page.get_by_text("No event matches")).to_have_count(0)


def test_a_dropped_tables_events_lead_to_the_command_that_restores_it(page, start_disk_daemon):
    daemon = start_disk_daemon()
    daemon.client.put("/v1/namespace/$/policy", {"keep_dropped": "1d"}).ok()
    table = daemon.table("it's; (gone)", namespace="-team")
    table.create(ROW)
    daemon.client.post("/v1/namespace/-team/drop", {"behavior": "Cascade"}).ok()
    for link, says in [
        ("-team", "This namespace was dropped at"),
        (table.id, "This table was dropped at"),
        ("version 1", "This table was dropped at"),
    ]:
        visit(page, daemon, "audit")
        page.get_by_role("link", name=link, exact=True).first.click()
        expect(page.locator(".callout")).to_contain_text(says)
        expect(card(page, "Dropped tables")).to_contain_text("kept until")
        expect(page.get_by_role("alert")).to_have_count(0)

    go(page, "")
    command = card(page, "Dropped tables").locator("pre").inner_text()
    env = environment({"PATH": str(BINARY.parent)})
    subprocess.run(["/bin/sh", "-c", command], env=env, check=True, capture_output=True)
    assert table.snapshot()["rows"] == 1


def test_a_link_outlives_its_version_and_its_table(page, disk_daemon):
    table = disk_daemon.table()
    table.create(ROW)
    disk_daemon.client.post(table.route("drop")).ok()
    table.commit("create", schema={"fields": [{"name": "new", "type": "int8"}]}).ok()
    wait_until(
        lambda: len(disk_daemon.client.get("/v1/audit", table=table.id).ok()["events"]) == 3,
        "both tables are in the log",
    )
    visit(page, disk_daemon, f"table/{table.id}/audit")
    events(page).get_by_role("link", name="version 1").last.click()
    expect(page.locator(".callout")).to_contain_text("an earlier table of this name")
    go(page, f"table/{table.id}?version=9&branch=b")
    expect(page.locator(".callout")).to_contain_text("no version 9 of branch b now")
    expect(card(page, "Schema")).to_contain_text("new")

// A table's versions, and the schema difference between any two.
import { tablePath } from "./api.js";
import { h, onSubmit } from "./dom.js";
import { tableHref } from "./links.js";
import { schemaChanges } from "./schema.js";
import {
  badge,
  card,
  count,
  facts,
  field,
  gradually,
  later,
  more,
  note,
  number,
  row,
  table,
  time,
} from "./widgets.js";

const PAGE = 50;

function versionInput(name, value, max) {
  return h("input", { name, value, type: "number", min: 1, max, required: true });
}

function comparison({ api, id, query, snapshot }) {
  const { from, to, branch, before } = query;
  const compare = (range) =>
    (location.hash = tableHref(id, "history", { ...range, before, branch }));
  const load = async () => {
    const diff = await api.get(tablePath(id, "diff"), { from, to, branch });
    return schemaChanges(diff.schema_changes) || note("These versions have the same schema.");
  };
  const form = h(
    "form.inline",
    onSubmit(compare),
    field("From version", versionInput("from", from ?? 1, snapshot.version)),
    field("To version", versionInput("to", to ?? snapshot.version, snapshot.version)),
    h("button.primary", null, "Compare"),
  );
  return card("Schema difference", form, from && later(load));
}

// A version that no daemon committed names nobody, and neither does a daemon without tokens.
function authors({ members = [], caller }, shownMax = Infinity) {
  const names = [...new Set([caller, ...members.map((member) => member.caller)])].filter(Boolean);
  if (names.length === 0) return h("span.muted", null, "not recorded");
  const rest = names.length > shownMax ? ` and ${number(names.length - shownMax)} more` : "";
  return [names.slice(0, shownMax).map((name, i) => [i > 0 && ", ", h("bdi", null, name)]), rest];
}

function commits(members) {
  const body = h("tbody", null);
  const render = ({ caller, message, fragment_ids, request_id }) =>
    row(caller ?? "–", message ?? "–", number(fragment_ids.length), h("code", null, request_id));
  const headings = ["Who", "Message", "New fragments", "Request"];
  return [table(headings, body), gradually(body, members, render, 20)];
}

function versionDetails(entry) {
  const { members = [], schema_changes = [] } = entry;
  const list = facts([
    ["Committed", time(entry.timestamp)],
    ["Operation", entry.operation],
    ["Who", authors(entry)],
    entry.message && ["Message", entry.message],
    entry.error && ["Cannot be read", entry.error],
    ["Size", `${count(entry.rows, "row")} in ${count(entry.fragment_count, "fragment")}`],
    ["Schema", schemaChanges(schema_changes) || "unchanged"],
    members.length === 1 && ["Request", h("code", null, members[0].request_id)],
  ]);
  return [list, members.length > 1 && commits(members)];
}

// The commit that made the version which the page shows.
export function versionCard({ api, id, query: { branch }, snapshot: { version } }) {
  const load = async () => {
    const page = await api.get(tablePath(id, "history"), { limit: 1, before: version + 1, branch });
    return page.versions.filter((entry) => entry.version === version).map(versionDetails);
  };
  return card(`Version ${number(version)}`, later(load));
}

function detailsButton(entry, href) {
  let details;
  const click = ({ currentTarget: button }) => {
    const open = h("a", { href }, `Open the table at version ${number(entry.version)}`);
    details ??= h("tr.details", null, h("td", { colspan: 7 }, versionDetails(entry), open));
    if (details.isConnected) details.remove();
    else button.closest("tr").after(details);
    button.ariaExpanded = String(details.isConnected);
  };
  return h("button.fold", { type: "button", "aria-expanded": "false", click }, "Details");
}

function versionRow({ id, query: { branch } }, entry) {
  const href = tableHref(id, "", { version: entry.version, branch });
  const grouped = entry.members?.length > 1;
  return h(
    "tr",
    null,
    h("td.number", null, h("a", { href }, number(entry.version))),
    h("td.tight", null, detailsButton(entry, href)),
    h("td", null, time(entry.timestamp)),
    h(
      "td.tight",
      null,
      badge(entry.operation, entry.error ? "bad" : "plain"),
      grouped && note(count(entry.members.length, "commit")),
    ),
    h("td", null, authors(entry, 3)),
    h("td.number", null, number(entry.rows)),
    h(
      "td.wide",
      null,
      h("p.clamped", null, entry.message ?? entry.error),
      schemaChanges(entry.schema_changes ?? [], 4),
    ),
  );
}

export async function historyTab(context) {
  const { api, id, query, snapshot } = context;
  const body = h("tbody", null);
  const add = async (page_token) => {
    const range = page_token ? { page_token } : { before: query.before };
    const page = await api.get(tablePath(id, "history"), {
      ...range,
      limit: PAGE,
      branch: query.branch,
    });
    body.append(...page.versions.map((entry) => versionRow(context, entry)));
    return page.page_token;
  };
  const next = await add();
  const jump = ({ version }) =>
    (location.hash = tableHref(id, "history", { ...query, before: Number(version) + 1 }));
  const jumpForm = h(
    "form.inline",
    onSubmit(jump),
    field(
      "Go to version",
      versionInput("version", query.before && query.before - 1, snapshot.version),
    ),
    h("button", null, "Go"),
  );
  const headings = [">Version", "", "Time", "Operation", "Who", ">Rows", "What"];
  return [
    comparison(context),
    card(
      "Versions",
      snapshot.version > PAGE && jumpForm,
      table(headings, body),
      more(next, add, "Show older"),
    ),
  ];
}

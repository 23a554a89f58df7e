// A table's versions, and the schema difference between any two.
import { tablePath } from "./api.js";
import { h, onSubmit } from "./dom.js";
import { tableHref } from "./links.js";
import { schemaChanges } from "./schema.js";
import { badge, card, count, field, later, more, note, number, table, time } from "./widgets.js";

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

function authors({ members = [], caller }) {
  const callers = [...new Set(members.map((member) => member.caller))].filter(Boolean);
  return callers.join(", ") || caller || h("span.muted", null, "–");
}

function versionRow({ id, query: { branch } }, entry) {
  const href = tableHref(id, "", { version: entry.version, branch });
  const grouped = entry.members?.length > 1;
  return h(
    "tr",
    null,
    h("td.number", null, h("a", { href }, number(entry.version))),
    h("td", null, time(entry.timestamp)),
    h("td", null, badge(entry.operation), grouped && note(count(entry.members.length, "commit"))),
    h("td", null, authors(entry)),
    h("td.number", null, number(entry.rows)),
    h(
      "td.wide",
      null,
      entry.message && h("p", null, entry.message),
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
  const headings = [">Version", "Time", "Operation", "Who", ">Rows", "What"];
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

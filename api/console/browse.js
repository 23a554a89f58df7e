// A namespace: what is in it, and its policy.
import { eachLimited, namespacePath, tablePath } from "./api.js";
import { h, show } from "./dom.js";
import { droppedBelow, droppedCard } from "./dropped.js";
import { gonePage } from "./gone.js";
import {
  breadcrumbs,
  childId,
  daemonUrl,
  lastPart,
  namespaceHref,
  ROOT,
  tableHref,
} from "./links.js";
import { policyCard } from "./policy.js";
import { rolesOn } from "./roles.js";
import { command, word } from "./shell.js";
import { badge, card, later, more, note, number, table, time } from "./widgets.js";

const PAGE = 50;

function firstCommit() {
  const route = word(`${daemonUrl()}/v1/table/events/commit`);
  const curl = `curl ${route} -H 'Content-Type: application/json' -d '{
  "operation": "create",
  "schema": {"fields": [{"name": "id", "type": "int64", "nullable": false},
                        {"name": "text", "type": "string"}]}}'`;
  const python = `import lancedb

db = lancedb.connect_namespace("rest", {"uri": ${JSON.stringify(daemonUrl())}})
db.create_table("events", [{"id": 1, "text": "hello"}])`;
  return card(
    "Make a first commit",
    note("There is no table here that you can read. Create one over HTTP:"),
    command(curl),
    note("Or write to the daemon from LanceDB:"),
    command(python),
    note("If the daemon has tokens, send one as a bearer token. Then reload this page."),
  );
}

async function describeRow(api, { id, row }) {
  const [, features, version, rows, changed] = row.cells;
  try {
    const snapshot = await api.get(tablePath(id, "snapshot"), { limit: 0 });
    show(
      features,
      snapshot.features.map((name) => badge(name.replace("_", " "), "info")),
    );
    show(version, number(snapshot.version));
    show(rows, number(snapshot.rows));
    show(changed, time(snapshot.timestamp));
  } catch (error) {
    const text = error.status === 404 ? "no version yet" : "cannot be read";
    show(changed, h("span.muted", { title: error.message }, text));
  }
}

function tablesCard(api, id, first) {
  const body = h("tbody", null);
  const add = (page) => {
    const items = page.tables.map((name) => {
      const link = h("a.name", { href: tableHref(childId(id, name)) }, name);
      const cells = ["td.tight", "td.number", "td.number", "td"].map((tag) => h(tag, null));
      return { id: childId(id, name), row: h("tr", null, h("td", null, link), cells) };
    });
    body.append(...items.map((item) => item.row));
    eachLimited(items, (item) => describeRow(api, item));
    return page.page_token;
  };
  const next = async (page_token) =>
    add(await api.get(namespacePath(id, "table/list"), { limit: PAGE, page_token }));
  const headings = ["Name", "Features", ">Version", ">Rows", "Last commit"];
  return card("Tables", table(headings, body), more(add(first), next));
}

function namespacesCard(api, id, first) {
  const list = h("ul.tiles", null);
  const add = (page) => {
    const link = (name) =>
      h("a.name", { href: namespaceHref(childId(id, name)), title: name }, name);
    list.append(...page.namespaces.map((name) => h("li", null, link(name))));
    return page.page_token;
  };
  const next = async (page_token) =>
    add(await api.get(namespacePath(id, "list"), { limit: PAGE, page_token }));
  return card("Namespaces", list, more(add(first), next));
}

export async function namespacePage({ api, caller, id }) {
  let below, tables;
  try {
    [below, tables] = await Promise.all([
      api.get(namespacePath(id, "list"), { limit: PAGE }),
      api.get(namespacePath(id, "table/list"), { limit: PAGE }),
    ]);
  } catch (error) {
    if (error.body?.reason !== "namespace_not_found") throw error;
    return gonePage(api, id, false);
  }
  // A caller may pass through a namespace without a role on it.
  const mayRead = rolesOn(caller, id, false).length > 0;
  const hasNamespaces = below.namespaces.length > 0 || Boolean(below.page_token);
  const hasTables = tables.tables.length > 0 || Boolean(tables.page_token);
  const title = id === ROOT ? "Tables" : lastPart(id);
  const empty = id === ROOT ? firstCommit() : card("Tables", note("This namespace is empty."));
  const contents = [
    hasNamespaces && namespacesCard(api, id, below),
    hasTables && tablesCard(api, id, tables),
    !hasNamespaces && !hasTables && empty,
    later(() => droppedBelow(api, id).then(droppedCard)),
  ];
  return {
    title,
    content: [
      id !== ROOT && breadcrumbs(id),
      h("h1", null, title),
      h(
        "div.columns",
        null,
        h("div", null, contents),
        h("div", null, mayRead && policyCard(api, id, false)),
      ),
    ],
  };
}

// The frame around a table's pages.
import { tablePath } from "./api.js";
import { eventFeed } from "./audit.js";
import { checkTab } from "./check.js";
import { h } from "./dom.js";
import { historyTab } from "./history.js";
import { breadcrumbs, lastPart, tableHref } from "./links.js";
import { overviewTab } from "./overview.js";
import { badge, number } from "./widgets.js";

// A tab takes { api, id, query, snapshot }.
const tabs = new Map([
  ["", ["Overview", overviewTab]],
  ["history", ["History", historyTab]],
  ["audit", ["Audit", ({ api, id }) => eventFeed(api, { table: id })]],
  ["check", ["Check a schema", checkTab]],
]);

export async function tablePage({ api, id, tab, query }) {
  const { branch, version } = query;
  const snapshot = await api.get(tablePath(id, "snapshot"), { limit: 0, branch, version });
  const current = tabs.has(tab) ? tab : "";
  const links = [...tabs].map(([name, [label]]) =>
    h(
      "a",
      { href: tableHref(id, name, { branch }), "aria-current": name === current && "page" },
      label,
    ),
  );
  const [, render] = tabs.get(current);
  return {
    title: id,
    content: [
      breadcrumbs(id),
      h(
        "div.title",
        null,
        h("h1", null, lastPart(id)),
        badge(`version ${number(snapshot.version)}`, version ? "warn" : "plain"),
        branch && badge(`branch ${branch}`, "warn"),
        snapshot.features.map((name) => badge(name.replace("_", " "), "info")),
        version && h("a", { href: tableHref(id, "", { branch }) }, "Show the newest version"),
      ),
      h("nav.tabs", { "aria-label": "Table" }, links),
      await render({ api, id, query, snapshot }),
    ],
  };
}

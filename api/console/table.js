// The frame around a table's pages.
import { tablePath } from "./api.js";
import { eventFeed } from "./audit.js";
import { checkTab } from "./check.js";
import { h } from "./dom.js";
import { historyTab } from "./history.js";
import { breadcrumbs, lastPart, tableHref } from "./links.js";
import { overviewTab } from "./overview.js";
import { badge, failure, number } from "./widgets.js";

// A tab takes { api, id, query, snapshot }.
const tabs = new Map([
  ["", ["Overview", overviewTab]],
  ["history", ["History", historyTab]],
  ["audit", ["Audit", ({ api, id }) => eventFeed(api, { table: id })]],
  ["check", ["Check a schema", checkTab]],
]);

// A name that was dropped, or whose first commit was refused, still has a story.
async function versionlessPage(api, id, error) {
  const feed = await eventFeed(api, { table: id });
  return {
    title: id,
    content: [breadcrumbs(id), h("h1", null, lastPart(id)), failure(error), feed],
  };
}

export async function tablePage({ api, id, tab, query }) {
  const { branch, version } = query;
  let snapshot;
  try {
    snapshot = await api.get(tablePath(id, "snapshot"), { limit: 0, branch, version });
  } catch (error) {
    if (error.body?.reason !== "table_not_found") throw error;
    return versionlessPage(api, id, error);
  }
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

// The frame around a table's pages.
import { accessTab } from "./access.js";
import { tablePath } from "./api.js";
import { eventFeed } from "./audit.js";
import { checkTab } from "./check.js";
import { h } from "./dom.js";
import { gonePage } from "./gone.js";
import { upkeepTab } from "./health.js";
import { historyTab } from "./history.js";
import { breadcrumbs, lastPart, tableHref } from "./links.js";
import { overviewTab } from "./overview.js";
import { refsTab } from "./refs.js";
import { badge, notice, number } from "./widgets.js";

// A tab takes { api, caller, id, query, snapshot }.
const tabs = new Map([
  ["", ["Overview", overviewTab]],
  ["history", ["History", historyTab]],
  ["upkeep", ["Upkeep", upkeepTab]],
  ["refs", ["Tags and branches", refsTab]],
  ["access", ["Access", accessTab]],
  ["audit", ["Audit", ({ api, id }) => eventFeed(api, { table: id })]],
  ["check", ["Check a schema", checkTab]],
]);

// Null if the table, its branch or the version is not there.
function findSnapshot(api, id, query) {
  return api
    .get(tablePath(id, "snapshot"), { limit: 0, ...query })
    .catch((error) => (error.status === 404 ? null : Promise.reject(error)));
}

// A link from the audit log can outlive its version, its branch, or the table that had the name.
// `missing` then says which, and the snapshot is that of the name's newest version.
async function open(api, id, { branch, version, uid }) {
  const asked = await findSnapshot(api, id, { branch, version });
  if (asked && (!uid || uid === asked.table_uid)) return { snapshot: asked };
  const snapshot = await findSnapshot(api, id, {});
  if (uid && uid !== snapshot?.table_uid)
    return { snapshot, missing: "That version belongs to an earlier table of this name." };
  const place = [version && `version ${version}`, branch && `branch ${branch}`].filter(Boolean);
  return { snapshot, missing: place.length > 0 && `The table has no ${place.join(" of ")} now.` };
}

export async function tablePage({ api, caller, id, tab, query: asked }) {
  const { snapshot, missing } = await open(api, id, asked);
  if (!snapshot) return gonePage(api, id, true);
  const query = missing ? {} : asked;
  const { branch, version } = query;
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
        branch && h("a", { href: tableHref(id) }, "Show main"),
      ),
      missing && notice(missing, " This page shows the newest version."),
      h("nav.tabs", { "aria-label": "Table" }, links),
      await render({ api, caller, id, query, snapshot }),
    ],
  };
}

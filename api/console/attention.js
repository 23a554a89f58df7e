// What needs attention across the warehouse, as far as the caller may read it.
import { pages, pause } from "./api.js";
import { findings } from "./causes.js";
import { h, show } from "./dom.js";
import { dueBadges } from "./health.js";
import { objectLink, tableHref } from "./links.js";
import { badge, card, count, gradually, later, note, notice, number, time } from "./widgets.js";

const OUTSIDE_DAYS = 7;
const OUTSIDE_READ_MAX = 10_000;
const AUDIT_DELAY_MS = 2000;

// `tone` is that of the count when it is not zero.
function listed(items, render, tone, about, allClear) {
  if (items.length === 0) return h("p", null, badge("none", "good"), " ", allClear);
  const list = h("ul.items", null);
  const heading = h("p", null, badge(count(items.length, "table"), tone), " ", about);
  const item = (each) => h("li", null, render(each));
  return [heading, list, gradually(list, items, item, 10)];
}

async function readSummaries(api, progress) {
  const tables = [];
  for await (const page of pages((page_token) => api.get("v1/summaries", { page_token }))) {
    for (const { columns, extensions, ...summary } of page.tables) tables.push(summary);
    show(progress, `${count(tables.length, "table")} checked${page.page_token ? " so far" : ""}.`);
  }
  return tables;
}

function breaking(tables) {
  return listed(
    tables.filter(({ violations, error }) => violations?.length > 0 || error),
    ({ table, violations, error }) => [
      objectLink(table, true),
      findings(violations ?? [{ message: `It cannot be read: ${error}` }]),
    ],
    "bad",
    "Change the table, or the rule. Until then an enforced rule may refuse its writers.",
    "Every table meets its policy.",
  );
}

function ungoverned(tables) {
  return listed(
    tables.filter((summary) => summary.has_policy === false),
    ({ table }) => objectLink(table, true),
    "warn",
    "No rule is set on these tables, or on a namespace above them.",
    "Every table is under a policy.",
  );
}

async function outside(api) {
  const query = { outcome: "outside", since: `${OUTSIDE_DAYS}d`, limit: 1000 };
  const byTable = new Map();
  let read = 0;
  let cut = false;
  for await (const page of pages((page_token) => api.get("v1/audit", { ...query, page_token }))) {
    for (const event of page.events) {
      if (!byTable.has(event.object)) byTable.set(event.object, []);
      byTable.get(event.object).push(event);
    }
    read += page.events.length;
    cut = Boolean(page.page_token) && read >= OUTSIDE_READ_MAX;
    if (cut) break;
  }
  const render = ([table, events]) => {
    const broke = events.filter((event) => event.violations).length;
    return [
      h("a.name", { href: tableHref(table, "audit") }, table),
      note(
        [count(events.length, "version"), ", the last at ", time(events[0].time), ". "],
        broke > 0 && badge(`${number(broke)} broke a rule`, "bad"),
      ),
    ];
  };
  const scope = cut ? `the newest ${number(read)} such versions` : `the last ${OUTSIDE_DAYS} days`;
  return listed(
    [...byTable],
    render,
    "warn",
    `A client wrote versions straight to storage, where no rule applies. This covers ${scope}.`,
    `The daemon has found no such version in the last ${OUTSIDE_DAYS} days.`,
  );
}

// The daemon keeps this list in memory. It is not complete until a survey of the warehouse has ended.
async function due(api) {
  const { tables, complete } = await api.get("v1/upkeep");
  const partial = !complete && notice("The daemon has yet to look at some tables. Reload later.");
  if (partial && tables.length === 0) return partial;
  const render = ({ table, due, small_fragments, deleted_rows, unindexed_rows }) => {
    const counts = [
      [small_fragments, "small fragment"],
      [deleted_rows, "deleted row"],
      [unindexed_rows, "unindexed row"],
    ].filter(([value]) => value > 0);
    return [
      h("a.name", { href: tableHref(table, "upkeep") }, table),
      note(dueBadges(due), counts.map((pair) => count(...pair)).join(", ")),
    ];
  };
  const about = "A worker does these jobs. If the list does not shrink, check that one is running.";
  return [partial, listed(tables, render, "warn", about, "No table is due.")];
}

// Reading the tables can show the daemon more such versions, which it logs a moment later.
function outsideCard(api, summaries) {
  const holder = h(
    "div",
    null,
    later(() => outside(api)),
  );
  summaries()
    .then(() => pause(AUDIT_DELAY_MS))
    .then(() => outside(api))
    .then((content) => {
      const fresh = h("div", null, content);
      if (fresh.textContent !== holder.textContent) show(holder, fresh);
    })
    .catch(() => {}); // the first answer stays, and the other cards show what failed
  return card("Writes around the daemon", holder);
}

export function attentionPage({ api }) {
  const progress = h("p.note.lead", { role: "status" });
  // Two cards share one reading. If it fails, their next attempt starts another.
  let reading;
  const summaries = () =>
    (reading ??= readSummaries(api, progress).catch((error) => {
      reading = undefined;
      throw error;
    }));
  const part = (title, load) => card(title, later(load));
  const columns = [
    [
      part("Tables that break their policy", () => summaries().then(breaking)),
      part("Tables with no policy", () => summaries().then(ungoverned)),
    ],
    [outsideCard(api, summaries), part("Tables due for upkeep", () => due(api))],
  ].map((cards) => h("div", null, cards));
  return {
    title: "Attention",
    content: [
      h("h1", null, "What needs attention"),
      progress,
      h("div.columns.even", null, columns),
    ],
  };
}

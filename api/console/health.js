// A table's health, and the upkeep that it has had.
import { tablePath } from "./api.js";
import { eventItem } from "./audit.js";
import { h } from "./dom.js";
import { tableHref } from "./links.js";
import { badge, card, count, facts, later, note, notice, number } from "./widgets.js";

const RECENT = 15;
const ACTIONS = ["rewrite", "create_index", "cleanup"];
const JOBS = { compact: "compaction", remove_deleted: "removing deleted rows", index: "indexing" };
const UNITS = ["B", "KiB", "MiB", "GiB", "TiB"];

function bytes(size) {
  const power = Math.min(Math.floor(Math.log2(size || 1) / 10), UNITS.length - 1);
  return `${(size / 1024 ** power).toFixed(power > 0 ? 1 : 0)} ${UNITS[power]}`;
}

export const dueBadges = (due) => due.map((job) => [badge(JOBS[job] ?? job, "warn"), " "]);

function state(health) {
  const idle = health.upkeep === "off" ? "nothing, since upkeep is off" : badge("nothing", "good");
  return [
    ["Due", health.due.length > 0 ? dueBadges(health.due) : idle],
    ["Fragments", `${number(health.fragments)}, of which ${number(health.small_fragments)} small`],
    ["Deleted rows", number(health.deleted_rows)],
    health.indices.length > 0 && ["Unindexed rows", number(health.unindexed_rows)],
  ];
}

// Without the size of the history, for which the daemon has to list the table's folder.
export function healthCard({ api, id, query: { branch } }) {
  const load = async () =>
    facts(state(await api.get(tablePath(id, "health"), { branch, history: false })));
  const link = h("a", { href: tableHref(id, "upkeep", { branch }) }, "Sizes and recent upkeep");
  return card("Health", later(load), h("p.onward", null, link));
}

async function fullHealth({ api, id, query: { branch } }) {
  const health = await api.get(tablePath(id, "health"), { branch });
  const index = ({ name, segments, unindexed_rows }) => [
    ["Index ", h("bdi", null, name)],
    `${count(segments, "segment")}, lacking ${count(unindexed_rows, "row")}`,
  ];
  const history = () =>
    `${health.history_complete ? "" : "at least "}${bytes(health.history_bytes)}` +
    ` in ${count(health.versions, "version")}`;
  return [
    health.advice.map((sentence) => notice(sentence)),
    facts([
      ...state(health),
      ...health.indices.map(index),
      ["Data", bytes(health.data_bytes)],
      "versions" in health && ["History", history()],
    ]),
  ];
}

async function recentUpkeep({ api, id }) {
  const ask = (action) => api.get("v1/audit", { table: id, action, limit: RECENT });
  const events = (await Promise.all(ACTIONS.map(ask))).flatMap((page) => page.events);
  if (events.length === 0) return note("The audit log has no recent compaction, index or cleanup.");
  events.sort((a, b) => b.id - a.id);
  return h("ol.events", null, events.slice(0, RECENT).map(eventItem));
}

export function upkeepTab(context) {
  const part = (title, load) => card(title, later(load));
  return [
    part("Health", () => fullHealth(context)),
    part("Recent upkeep", () => recentUpkeep(context)),
  ];
}

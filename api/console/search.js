// Search by name, column and extension type. What there is to find is fetched once, a page at a
// time, and matched in the browser.
import { client, pages } from "./api.js";
import { h, show } from "./dom.js";
import { objectLink } from "./links.js";
import { badge, count, failure, note, number } from "./widgets.js";

const SHOWN_MAX = 100;
const COLUMNS_SHOWN_MAX = 5;
const FRESH_MS = 30_000;
const SUMMARY_AGE_SECONDS = 10;

const folded = (text) => text.normalize().toLowerCase();

let index;

// The index outlasts a page, so that each keystroke does not start it again. Names come sooner than
// schemas, so they are listed by themselves.
function startIndex() {
  const fresh = { tables: new Map(), namespaces: [], onChange() {} };
  const list = async (path, query, add) => {
    for await (const page of pages((page_token) => client().get(path, { ...query, page_token }))) {
      add(page);
      fresh.onChange();
    }
  };
  const addNamespaces = (page) =>
    fresh.namespaces.push(...page.namespaces.map((id) => ({ id, name: folded(id) })));
  const entry = (id) => {
    if (!fresh.tables.has(id)) fresh.tables.set(id, { id, name: folded(id), isTable: true });
    return fresh.tables.get(id);
  };
  let stale = false;
  const addSummaries = (page) => {
    for (const { table, columns = [], extensions = {}, error, age_seconds } of page.tables) {
      const text = folded([table, ...columns, ...Object.values(extensions)].join("\n"));
      Object.assign(entry(table), { columns, extensions, text, error });
      stale ||= age_seconds >= SUMMARY_AGE_SECONDS;
    }
  };
  // To read every table is slow on S3, so what the daemon remembers is searched in the meantime.
  const summarize = async () => {
    await list("v1/summaries", { max_age: "30d" }, addSummaries);
    fresh.rechecking = stale;
    if (stale) await list("v1/summaries", { max_age: `${SUMMARY_AGE_SECONDS}s` }, addSummaries);
  };
  Promise.all([
    list("v1/namespace", {}, addNamespaces),
    list("v1/table", {}, (page) => page.tables.forEach(entry)),
    summarize(),
  ])
    .catch((error) => (fresh.error = error))
    .then(() => {
      fresh.doneAt = Date.now();
      fresh.onChange();
    });
  return fresh;
}

// Those that match by their name alone come first.
function find(words) {
  const holdsAll = (text = "") => words.every((word) => text.includes(word));
  const all = [...index.namespaces, ...index.tables.values()];
  return [
    ...all.filter(({ name }) => holdsAll(name)),
    ...all.filter(({ name, text }) => !holdsAll(name) && holdsAll(text)),
  ];
}

function resultItem({ id, isTable, columns = [], extensions }, words) {
  const extensionOf = (path) => (Object.hasOwn(extensions, path) ? extensions[path] : undefined);
  const hits = columns.filter((path) => {
    const text = folded(`${path}\n${extensionOf(path) ?? ""}`);
    return words.some((word) => text.includes(word));
  });
  const column = (path) =>
    h(
      "span",
      null,
      h("code", null, path),
      " ",
      extensionOf(path) && badge(extensionOf(path), "info"),
    );
  return h(
    "li",
    null,
    objectLink(id, isTable),
    !isTable && badge("namespace"),
    hits.slice(0, COLUMNS_SHOWN_MAX).map(column),
    hits.length > COLUMNS_SHOWN_MAX && note(`and ${number(hits.length - COLUMNS_SHOWN_MAX)} more`),
  );
}

function statusText(found) {
  const tables = [...index.tables.values()];
  const [read, unreadable] = ["text", "error"].map((key) => tables.filter((t) => t[key]).length);
  const progress = index.rechecking
    ? "; looking for recent changes"
    : ` so far, with the columns of ${number(read)}`;
  return [
    `${count(found.length, "result")} in ${count(tables.length, "table")}`,
    !index.doneAt && progress,
    unreadable > 0 && `; the columns of ${number(unreadable)} cannot be read`,
    found.length > SHOWN_MAX && `; the first ${SHOWN_MAX} are shown`,
  ];
}

export function searchPage({ query }) {
  if (!index || index.error || Date.now() - index.doneAt > FRESH_MS) index = startIndex();
  const words = folded(query.q ?? "").match(/\S+/g) ?? [];
  const status = h("p.note", { role: "status" });
  const results = h("ul.results.card", null);
  index.onChange = () => {
    const found = find(words);
    show(status, index.error ? failure(index.error) : statusText(found));
    const focused = results.contains(document.activeElement) && document.activeElement.href;
    show(
      results,
      found.slice(0, SHOWN_MAX).map((each) => resultItem(each, words)),
    );
    [...results.querySelectorAll("a")].find((link) => link.href === focused)?.focus();
  };
  index.onChange();
  return { title: "Search", content: [h("h1", null, "Search"), status, results] };
}

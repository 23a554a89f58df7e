// Search by name. The names are fetched once, a page at a time, and matched in the browser.
import { client } from "./api.js";
import { h, show } from "./dom.js";
import { objectLink } from "./links.js";
import { badge, count, failure } from "./widgets.js";

const SHOWN_MAX = 100;
const FRESH_MS = 30_000;

let index;

// The listing outlasts a page, so that each keystroke does not start it again.
function startIndex() {
  const fresh = { tables: [], namespaces: [], onChange() {} };
  const list = async (path, key) => {
    let page_token;
    do {
      const page = await client().get(path, { limit: 1000, page_token });
      fresh[key].push(...page[key]);
      page_token = page.page_token;
      fresh.onChange();
    } while (page_token);
  };
  Promise.all([list("v1/namespace", "namespaces"), list("v1/table", "tables")])
    .catch((error) => (fresh.error = error))
    .then(() => {
      fresh.doneAt = Date.now();
      fresh.onChange();
    });
  return fresh;
}

function find(words) {
  const matches = (id) => words.every((word) => id.toLowerCase().includes(word));
  return [
    ...index.namespaces.filter(matches).map((id) => ({ id, isTable: false })),
    ...index.tables.filter(matches).map((id) => ({ id, isTable: true })),
  ];
}

export function searchPage({ query }) {
  if (!index || index.error || Date.now() - index.doneAt > FRESH_MS) index = startIndex();
  const words = (query.q ?? "").toLowerCase().split(/\s+/);
  const status = h("p.note", { role: "status" });
  const results = h("ul.results.card", null);
  const item = ({ id, isTable }) =>
    h("li", null, objectLink(id, isTable), !isTable && badge("namespace"));
  index.onChange = () => {
    const found = find(words);
    const cut = found.length > SHOWN_MAX ? `; the first ${SHOWN_MAX} are shown` : "";
    const scope = `${count(index.tables.length, "table")}${index.doneAt ? "" : " so far"}`;
    show(
      status,
      index.error ? failure(index.error) : `${count(found.length, "result")} in ${scope}${cut}`,
    );
    if (!results.contains(document.activeElement))
      show(results, found.slice(0, SHOWN_MAX).map(item));
  };
  index.onChange();
  return { title: "Search", content: [h("h1", null, "Search"), status, results] };
}

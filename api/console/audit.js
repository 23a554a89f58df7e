// The audit log: its newest page, older ones on request, and new events as they happen.
import { connection, pause, RETRY_MS, withQuery } from "./api.js";
import { causes } from "./causes.js";
import { h, onSubmit, show } from "./dom.js";
import { objectLink, ROOT, tableHref } from "./links.js";
import { badge, failure, field, more, note, number, time } from "./widgets.js";

const PAGE = 50;
const SHOWN_MAX = 500;
const PAUSE_MS = 500;
const TONES = { accepted: "good", refused: "bad", warned: "warn", outside: "warn" };

export function eventItem(event) {
  const { object, version, branch, outcome, table_uid: uid } = event;
  const nameless = outcome === "outside" ? "around the daemon" : "by an unnamed caller";
  const summary = h(
    "div.summary",
    null,
    badge(outcome, TONES[outcome]),
    h(
      "span",
      null,
      h("strong", null, event.action),
      " on ",
      objectLink(object, event.kind === "table"),
    ),
    h("span", null, event.caller ? ["by ", h("bdi.who", null, event.caller)] : nameless),
    version &&
      h(
        "a",
        { href: tableHref(object, "", { version, branch, uid }) },
        `version ${number(version)}`,
      ),
    event.reason &&
      h("code", { title: event.request_id && `Request ${event.request_id}` }, event.reason),
    time(event.time),
  );
  return h(
    "li",
    { "data-id": event.id },
    summary,
    event.message && note(event.message),
    causes(event),
  );
}

// A hidden tab does not poll: browsers give all of a site's tabs just six connections.
async function follow(api, filter, start, onEvents, onState) {
  let after = start;
  let hiding;
  let fault;
  const stop = () => hiding?.abort();
  const { signal } = api;
  document.addEventListener("visibilitychange", stop, { signal });
  connection.addEventListener("change", () => onState(fault), { signal });
  while (!signal.aborted && (!fault || fault.passing)) {
    await pause(fault ? RETRY_MS : PAUSE_MS);
    if (document.hidden) continue;
    hiding = new AbortController();
    try {
      const query = { ...filter, after, wait: fault ? 0 : 25, limit: SHOWN_MAX };
      const page = await api.until(hiding.signal).get("v1/audit", query);
      after = page.cursor;
      onEvents(page.events);
      fault = undefined;
    } catch (error) {
      if (error.name !== "AbortError") fault = error;
    }
    onState(fault);
  }
}

function stateText(error) {
  if (error && !error.passing) return `Stopped: ${error.message}`;
  return error || !connection.up ? "Reconnecting…" : "Live";
}

export async function eventFeed(api, filter, emptyText = "Nothing has been recorded.") {
  const list = h("ol.events", { "aria-label": "Events" });
  const older = h("div", null);
  const state = h("p.live", { role: "status" });
  const load = async (page_token) => {
    const page = await api.get("v1/audit", { ...filter, limit: PAGE, page_token });
    list.append(...page.events.map(eventItem));
    return page;
  };
  // The daemon bounds its work for one page, so an empty page with a token proves nothing.
  const readOn = async (page) => {
    let last = page;
    while (last.events.length === 0 && last.page_token) last = await load(last.page_token);
    return last.page_token;
  };
  const offerOlder = (pageToken) =>
    show(
      older,
      more(pageToken, async (next) => readOn(await load(next)), "Show older"),
      list.children.length === 0 && h("p.note.empty", null, emptyText),
    );
  const onEvents = (events) => {
    if (events.length > 0) older.querySelector(".empty")?.remove();
    const keep = Math.max(SHOWN_MAX, list.children.length);
    list.prepend(...events.map(eventItem).reverse());
    if (list.children.length <= keep) return;
    while (list.children.length > keep) list.lastChild.remove();
    offerOlder(list.lastChild.dataset.id);
  };
  const onState = (error) => {
    const text = stateText(error);
    state.classList.toggle("lost", text !== "Live");
    if (state.textContent !== text) state.textContent = text;
  };
  const first = await load();
  show(older, h("p.note", { "aria-busy": "true" }, "Looking through older events…"));
  readOn(first).then(offerOlder, (error) => show(older, failure(error)));
  onState();
  follow(api, filter, first.cursor, onEvents, onState);
  return h("section.card", null, state, list, older);
}

function filterForm(address, typed, withOutcome) {
  const input = (label, name) => field(label, h("input", { name, value: typed[name] }));
  const options = ["", ...Object.keys(TONES)].map((value) =>
    h("option", { value, selected: value === typed.outcome }, value || "any"),
  );
  return h(
    "form.inline",
    onSubmit((values) => (location.hash = withQuery(address, values))),
    input("Namespace", "namespace"),
    input("Table", "table"),
    input("Who", "caller"),
    withOutcome && field("Outcome", h("select", { name: "outcome" }, options)),
    h("button", null, "Filter"),
  );
}

// People type a table's whole id, its id within the namespace beside it, or its name alone.
function filterOf(query) {
  const [namespace, table, caller] = [query.namespace, query.table, query.caller].map(
    (text) => text?.trim() ?? "",
  );
  if (!table.includes("$")) return { namespace, table_name: table, caller };
  const whole = ["", ROOT].includes(namespace) || table.startsWith(`${namespace}$`);
  return { table: whole ? table : `${namespace}$${table}`, caller };
}

async function feedPage({ api, query }, title, address, outcome, emptyText) {
  const filter = filterOf(query);
  const filtered = Object.values(filter).some(Boolean) || Boolean(query.outcome);
  const feed = await eventFeed(
    api,
    { ...filter, outcome: outcome ?? query.outcome },
    filtered
      ? "No event matches this filter. Names must match in full, and case matters."
      : emptyText,
  ).catch((error) => (error.status === 400 ? failure(error) : Promise.reject(error)));
  return { title, content: [h("h1", null, title), filterForm(address, query, !outcome), feed] };
}

export const refusalsPage = (context) =>
  feedPage(context, "Refusals", "#/refusals", "refused", "Nothing has been refused.");
export const auditPage = (context) => feedPage(context, "Audit", "#/audit");

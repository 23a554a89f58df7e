// The audit log: its newest page, older ones on request, and new events as they happen.
import { withQuery } from "./api.js";
import { causes } from "./causes.js";
import { h, onSubmit, show } from "./dom.js";
import { objectLink, tableHref } from "./links.js";
import { badge, field, more, note, number, time } from "./widgets.js";

const PAGE = 50;
const SHOWN_MAX = 500;
const PAUSE_MS = 500;
const RETRY_MS = 3000;
const TONES = { accepted: "good", refused: "bad", warned: "warn", outside: "warn" };

function eventItem(event) {
  const { object, version, branch, outcome } = event;
  const who = event.caller ?? (outcome === "outside" ? "a writer around the daemon" : "anonymous");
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
    h("span", null, "by ", h("bdi.who", null, who)),
    version &&
      h("a", { href: tableHref(object, "", { version, branch }) }, `version ${number(version)}`),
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

const pause = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

// A hidden tab does not poll: browsers give all of a site's tabs just six connections.
async function follow(api, filter, start, onEvents, onState) {
  let after = start;
  let hiding;
  const stop = () => hiding?.abort();
  document.addEventListener("visibilitychange", stop, { signal: api.signal });
  while (!api.signal.aborted) {
    await pause(PAUSE_MS);
    if (document.hidden) continue;
    hiding = new AbortController();
    try {
      const page = await api
        .until(hiding.signal)
        .get("v1/audit", { ...filter, after, wait: 25, limit: SHOWN_MAX });
      after = page.cursor;
      onEvents(page.events);
      onState(true);
    } catch (error) {
      if (error.name === "AbortError") continue;
      onState(false);
      await pause(RETRY_MS);
      await api.get("v1/whoami").then(
        () => onState(true),
        () => {},
      );
    }
  }
}

export async function eventFeed(api, filter, emptyText = "Nothing has been recorded.") {
  const list = h("ol.events", { "aria-label": "Events" });
  const empty = note(emptyText);
  const older = h("div", null);
  const state = h("p.live", { role: "status" });
  const load = async (page_token) => {
    const page = await api.get("v1/audit", { ...filter, limit: PAGE, page_token });
    list.append(...page.events.map(eventItem));
    empty.hidden = list.children.length > 0;
    return page;
  };
  const offerOlder = (pageToken) =>
    show(
      older,
      more(pageToken, async (next) => (await load(next)).page_token, "Show older"),
    );
  const onEvents = (events) => {
    const keep = Math.max(SHOWN_MAX, list.children.length);
    list.prepend(...events.map(eventItem).reverse());
    empty.hidden = list.children.length > 0;
    if (list.children.length <= keep) return;
    while (list.children.length > keep) list.lastChild.remove();
    offerOlder(list.lastChild.dataset.id);
  };
  const onState = (connected) => {
    state.classList.toggle("lost", !connected);
    const text = connected ? "Live" : "Reconnecting…";
    if (state.textContent !== text) state.textContent = text;
  };
  const first = await load();
  offerOlder(first.page_token);
  onState(true);
  follow(api, filter, first.cursor, onEvents, onState);
  return h("section.card", null, state, list, empty, older);
}

function filterForm(address, filter, withOutcome) {
  const input = (label, name) => field(label, h("input", { name, value: filter[name] }));
  const options = ["", ...Object.keys(TONES)].map((value) =>
    h("option", { value, selected: value === filter.outcome }, value || "any"),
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

export async function refusalsPage({ api, query: { namespace, table, caller } }) {
  const filter = { namespace, table, caller, outcome: "refused" };
  const feed = await eventFeed(api, filter, "Nothing has been refused.");
  const form = filterForm("#/refusals", filter, false);
  return { title: "Refusals", content: [h("h1", null, "Refusals"), form, feed] };
}

export async function auditPage({ api, query: { namespace, table, caller, outcome } }) {
  const filter = { namespace, table, caller, outcome };
  const feed = await eventFeed(api, filter);
  return {
    title: "Audit",
    content: [h("h1", null, "Audit"), filterForm("#/audit", filter, true), feed],
  };
}

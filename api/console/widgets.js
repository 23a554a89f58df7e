// Small pieces that several pages use.
import { pause, RETRY_MS } from "./api.js";
import { h, show } from "./dom.js";

export const number = (value) => (typeof value === "number" ? value.toLocaleString("en") : "–");
export const count = (value, noun) => `${number(value)} ${noun}${value === 1 ? "" : "s"}`;

// Times are in UTC, as in the daemon's messages and on the command line. The tooltip has local time.
const LOCAL = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "long" });

export function dateText(text) {
  return text ? `${new Date(text).toISOString().slice(0, -5).replace("T", " ")} UTC` : "–";
}

export function time(text) {
  return h("time", { datetime: text, title: text && LOCAL.format(new Date(text)) }, dateText(text));
}

export const badge = (text, tone = "plain") => h(`span.badge.${tone}`, null, text);
export const note = (...children) => h("p.note", null, children);

export const notice = (...children) => h("p.callout.warn", null, children);

// Each fact is [label, value]. One that is false is left out.
export function facts(list) {
  const items = list.filter(Boolean);
  const pairs = items.map(([label, value]) => [h("dt", null, label), h("dd", null, value)]);
  return items.length > 0 && h("dl.pairs", null, pairs);
}

export function card(title, ...children) {
  return h("section.card", { "aria-label": title }, h("h2", null, title), children);
}

// A heading that starts with ">" is that of a column of numbers.
export function table(headings, body) {
  const cells = headings.map((text) =>
    h(text.startsWith(">") ? "th.number" : "th", { scope: "col" }, text.replace(">", "")),
  );
  return h("div.scroll", null, h("table", null, h("thead", null, h("tr", null, cells)), body));
}

export const row = (...cells) =>
  h(
    "tr",
    null,
    cells.map((cell) => h("td", null, cell)),
  );

export function field(label, control) {
  return h("label.field", null, h("span", null, label), control);
}

export function failure(error) {
  return h("p.callout.bad", { role: "alert" }, error.message);
}

// Shows the result of `load` when it comes, so that one slow part holds up no other.
export function later(load) {
  const node = h("div", { "aria-busy": "true" }, note("Loading…"));
  const attempt = async () => {
    try {
      show(node, await load());
    } catch (error) {
      show(node, error.name !== "AbortError" && failure(error));
      if (error.passing) pause(RETRY_MS).then(() => node.isConnected && attempt());
    }
    node.removeAttribute("aria-busy");
  };
  attempt();
  return node;
}

// Puts the first `size` of `items` into `parent`, and gives the button that adds more.
export function gradually(parent, items, render, size = 50) {
  const add = (start) => {
    parent.append(...items.slice(start, start + size).map(render));
    return start + size < items.length && start + size;
  };
  return more(add(0), add);
}

// A button that loads the next page until `load`, given a page token, returns no other.
export function more(pageToken, load, label = "Show more") {
  const holder = h("div.more", null);
  let next = pageToken;
  let busy = false;
  const button = h("button", { type: "button" }, label);
  button.addEventListener("click", async () => {
    if (busy) return;
    busy = true;
    try {
      next = await load(next);
      if (!next) holder.remove();
    } catch (error) {
      show(holder, failure(error), button);
    }
    busy = false;
  });
  holder.append(button);
  return pageToken ? holder : null;
}

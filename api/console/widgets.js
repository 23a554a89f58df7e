// Small pieces that several pages use.
import { h, show } from "./dom.js";

export const number = (value) => (typeof value === "number" ? value.toLocaleString("en") : "–");
export const count = (value, noun) => `${number(value)} ${noun}${value === 1 ? "" : "s"}`;

const DATES = new Intl.DateTimeFormat("en", {
  dateStyle: "medium",
  timeStyle: "medium",
  hourCycle: "h23",
});

export const dateText = (text) => (text ? DATES.format(new Date(text)) : "–");
export const time = (text) => h("time", { datetime: text, title: text }, dateText(text));
export const badge = (text, tone = "plain") => h(`span.badge.${tone}`, null, text);
export const note = (...children) => h("p.note", null, children);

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

export function field(label, control) {
  return h("label.field", null, h("span", null, label), control);
}

export function failure(error) {
  return h("p.callout.bad", { role: "alert" }, error.message);
}

// Shows the result of `load` when it comes, so that one slow part holds up no other.
export function later(load) {
  const node = h("div", { "aria-busy": "true" }, note("Loading…"));
  load()
    .catch((error) => (error.name === "AbortError" ? null : failure(error)))
    .then((content) => {
      show(node, content);
      node.removeAttribute("aria-busy");
    });
  return node;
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

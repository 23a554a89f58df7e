// The console's addresses, and links to them.
import { withQuery } from "./api.js";
import { h } from "./dom.js";

export const ROOT = "$";

const part = (id) => encodeURIComponent(id).replaceAll("%24", "$");

export const namespaceHref = (id) => (id === ROOT ? "#/" : `#/namespace/${part(id)}`);
export const tableHref = (id, tab = "", query = {}) =>
  withQuery(`#/table/${part(id)}${tab && "/"}${tab}`, query);

export const childId = (parent, name) => (parent === ROOT ? name : `${parent}$${name}`);
export const lastPart = (id) => id.split("$").at(-1);

// The namespaces above `id`, outermost first, without the root.
export function ancestors(id) {
  const parts = id.split("$");
  return id === ROOT ? [] : parts.slice(1).map((_, index) => parts.slice(0, index + 1).join("$"));
}

export const parentOf = (id) => ancestors(id).at(-1) ?? ROOT;

// The daemon's address as the browser reaches it, with a proxy's prefix and no slash at the end.
export const daemonUrl = () => new URL(".", location.href).href.slice(0, -1);

export function objectLink(id, isTable) {
  const href = isTable ? tableHref(id) : namespaceHref(id);
  return h("a.name", { href }, id === ROOT ? "the root" : id);
}

export function breadcrumbs(id) {
  const links = ancestors(id).map((above) =>
    h("a", { href: namespaceHref(above) }, lastPart(above)),
  );
  return h(
    "nav.crumbs",
    { "aria-label": "Namespaces above" },
    h("a", { href: "#/" }, "Tables"),
    links,
  );
}

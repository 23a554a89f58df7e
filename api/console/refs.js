// A table's tags and branches.
import { tablePath } from "./api.js";
import { h } from "./dom.js";
import { tableHref } from "./links.js";
import { card, later, more, note, number, row, table, time } from "./widgets.js";

const PAGE = 100;

function versionLink(id, version, branch) {
  const text = `version ${number(version)} of ${branch ?? "main"}`;
  return h("a", { href: tableHref(id, "", { version, branch }) }, text);
}

async function list({ api, id }, kind, headings, render) {
  const body = h("tbody", null);
  const add = async (page_token) => {
    const page = await api.post(tablePath(id, `${kind}/list`), { limit: PAGE, page_token });
    body.append(...Object.entries(page[kind]).map(render));
    return page.page_token;
  };
  const next = await add();
  if (body.children.length === 0) return note(`This table has no ${kind}.`);
  return [table(headings, body), more(next, add)];
}

export function refsTab(context) {
  const { id } = context;
  const tag = ([name, { version, branch }]) =>
    row(h("span.name", null, name), versionLink(id, version, branch));
  const branch = ([name, { parentVersion, parentBranch, createAt }]) =>
    row(
      h("a.name", { href: tableHref(id, "", { branch: name }) }, name),
      versionLink(id, parentVersion, parentBranch),
      time(createAt ? new Date(createAt * 1000).toJSON() : null),
    );
  const tags = later(() => list(context, "tags", ["Tag", "Points to"], tag));
  const branches = later(() => list(context, "branches", ["Branch", "Starts at", "Made"], branch));
  return h("div.columns.even", null, card("Tags", tags), card("Branches", branches));
}

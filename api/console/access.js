// Who holds a role on a table.
import { tablePath } from "./api.js";
import { h } from "./dom.js";
import { objectLink } from "./links.js";
import { rolesOn } from "./roles.js";
import { badge, card, gradually, later, note, notice, row, table, time } from "./widgets.js";

function grantItem({ role, namespace }) {
  const place = namespace ? ["on ", objectLink(namespace, false)] : "on this table";
  return h("li", null, badge(role, "info"), " ", place);
}

function holderRow({ kind, name, issuer, grants, expires }) {
  const expired = new Date(expires) <= Date.now();
  return row(
    [h("bdi.name", null, name), issuer && note(issuer)],
    kind,
    h("ul.findings", null, grants.map(grantItem)),
    expires ? [time(expires), " ", expired && badge("expired", "bad")] : "never",
  );
}

async function holders({ api, id }) {
  const access = await api.get(tablePath(id, "access"));
  if (access.open)
    return notice("This daemon has no tokens, so whoever can reach it may do everything.");
  const body = h("tbody", null);
  return [
    table(["Who", "Kind", "Roles", "Expires"], body),
    gradually(body, access.holders, holderRow),
    note("Roles govern the daemon. Whoever has keys to the table's storage can read it as well."),
  ];
}

export function accessTab(context) {
  const roles = [...new Set(rolesOn(context.caller, context.id, true))];
  const content = roles.includes("admin")
    ? later(() => holders(context))
    : note(`Only an admin of this table can see who has access. You have: ${roles.join(", ")}.`);
  return card("Who has access", content);
}

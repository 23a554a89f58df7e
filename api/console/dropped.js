// Dropped tables that a policy has kept, with the command that brings each back.
import { namespacePath, pages } from "./api.js";
import { h } from "./dom.js";
import { daemonUrl, objectLink, parentOf } from "./links.js";
import { command, word } from "./shell.js";
import { card, gradually, note, time } from "./widgets.js";

export async function droppedBelow(api, namespace) {
  const load = (page_token) => api.get(namespacePath(namespace, "dropped"), { page_token });
  const drops = [];
  for await (const page of pages(load)) drops.push(...page.tables);
  return drops;
}

export async function droppedAs(api, id) {
  return (await droppedBelow(api, parentOf(id))).filter((drop) => drop.table === id);
}

function item({ table, table_uid, dropped_at, dropped_by, kept_until }) {
  const name = table.startsWith("-") ? `-- ${word(table)}` : word(table);
  return h(
    "li",
    null,
    objectLink(table, true),
    note(
      ["Dropped ", time(dropped_at), dropped_by && [" by ", h("bdi", null, dropped_by)]],
      [", and kept until ", time(kept_until), "."],
    ),
    command(`lance-commitd undrop --url ${word(daemonUrl())} --uid ${word(table_uid)} ${name}`),
  );
}

export function droppedCard(drops) {
  const list = h("ul.items", null);
  const help = note(
    "The command restores the table. It needs a token with the role alter in LANCE_COMMITD_TOKEN.",
    " If another table has taken the name, add --as NEW_NAME.",
  );
  return drops.length > 0 && card("Dropped tables", help, list, gradually(list, drops, item, 10));
}

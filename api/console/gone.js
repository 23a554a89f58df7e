// The page of a name without a table or a namespace. The audit log still links to it.
import { eventFeed } from "./audit.js";
import { h } from "./dom.js";
import { droppedAs, droppedBelow, droppedCard } from "./dropped.js";
import { breadcrumbs, lastPart } from "./links.js";
import { notice, time } from "./widgets.js";

const FATES = {
  drop_table: "This table was dropped",
  purge_table: "This table was dropped, and purged",
  deregister_table: "This table was deregistered",
  drop_namespace: "This namespace was dropped",
};

export async function gonePage(api, id, isTable) {
  const filter = isTable ? { table: id } : { namespace: id };
  const [{ events }, drops, feed] = await Promise.all([
    api.get("v1/audit", { ...filter, outcome: "accepted", limit: 1 }),
    (isTable ? droppedAs : droppedBelow)(api, id),
    eventFeed(api, filter),
  ]);
  const [last] = events.filter((event) => event.object === id && event.action in FATES);
  const fate = last
    ? [FATES[last.action], " at ", time(last.time), last.caller && ` by ${last.caller}`, "."]
    : `There is no ${isTable ? "table" : "namespace"} of this name now.`;
  return {
    title: id,
    content: [breadcrumbs(id), h("h1", null, lastPart(id)), notice(fate), droppedCard(drops), feed],
  };
}

// What a table is now, or was at one version.
import { eachLimited, tablePath } from "./api.js";
import { chart } from "./chart.js";
import { h } from "./dom.js";
import { healthCard } from "./health.js";
import { versionCard } from "./history.js";
import { policyCard } from "./policy.js";
import { schemaTree } from "./schema.js";
import { card, facts, later, note, number, time } from "./widgets.js";

const RECENT = 60;
const SAMPLES = 24;

// The recent versions and an even sample of the older ones, so that any history costs the same.
async function sampleVersions({ api, id, query: { branch }, snapshot }) {
  const before = snapshot.version + 1;
  const { versions, page_token } = await api.get(tablePath(id, "history"), {
    limit: RECENT,
    before,
    branch,
  });
  const older = page_token ? versions.at(-1).version - 1 : 0;
  const length = Math.min(SAMPLES, older);
  const sample = Array.from({ length }, (_, index) => 1 + Math.floor((index * older) / length));
  await eachLimited(sample, async (version) => {
    try {
      versions.push(await api.get(tablePath(id, "snapshot"), { limit: 0, version, branch }));
    } catch (error) {
      if (error.status !== 404) throw error; // cleanup removes old versions
    }
  });
  return versions.sort((a, b) => a.version - b.version);
}

async function growth(context) {
  const versions = await sampleVersions(context);
  const charts = [chart("Rows", versions, "rows"), chart("Fragments", versions, "fragment_count")];
  return h("div.charts", null, charts);
}

// A field's path leaves a name such as "my col" or "2d" bare, but an expression needs it quoted.
const quoted = (path) =>
  path.replace(/(?:`[^`]*`)+|[^.]+/g, (name) => (name.startsWith("`") ? name : `\`${name}\``));

async function coverage({ api, id, query: { branch }, snapshot }, path) {
  const where = `is_assigned(${quoted(path)})`;
  const question = { where, count_only: true, version: snapshot.version };
  const { count, total_rows } = await api.post(tablePath(id, "assigned"), { branch }, question);
  // Rounded down, so that 100% means every row.
  const percent = total_rows > 0 ? `${Math.floor((count / total_rows) * 1000) / 10}%` : "no rows";
  return h(
    "div.coverage",
    null,
    h("span.name", null, path),
    h("strong", null, percent),
    h("progress", { value: count, max: total_rows || 1, "aria-label": `Coverage of ${path}` }),
    note(`${number(count)} of ${number(total_rows)} rows are assigned`),
  );
}

const CONSEQUENCES = {
  semantic_types: "Released Lance reads it only through views.",
  field_assignment: "Released Lance cannot write to it.",
};

function flags(snapshot) {
  const items = snapshot.flags.map(({ bit, reader, meaning }) =>
    h("li", { title: `Bit ${bit}, for ${reader ? "readers and writers" : "writers"}` }, meaning),
  );
  const consequences = snapshot.features.map((name) => note(CONSEQUENCES[name]));
  return items.length > 0 ? [h("ul", null, items), consequences] : "none";
}

function details(snapshot) {
  const list = facts([
    ["Committed", time(snapshot.timestamp)],
    ["Data version", snapshot.data_storage_version],
    ["Flags", flags(snapshot)],
    ["Indices", snapshot.indices.map((index) => index.name).join(", ") || "none"],
    ["Location", h("code", null, snapshot.location)],
    ...Object.entries({ ...snapshot.schema.metadata, ...snapshot.table_metadata }),
  ]);
  return card("Details", list);
}

export function overviewTab(context) {
  const { api, id, snapshot } = context;
  const bars = snapshot.tracked_fields.map((path) => later(() => coverage(context, path)));
  return h(
    "div.columns",
    null,
    h(
      "div",
      null,
      context.query.version && versionCard(context),
      card(
        "Over time",
        later(() => growth(context)),
      ),
      card("Schema", schemaTree(snapshot.schema)),
    ),
    h(
      "div",
      null,
      bars.length > 0 && card("Coverage", bars),
      !context.query.version && healthCard(context),
      policyCard(api, id, true),
      details(snapshot),
    ),
  );
}

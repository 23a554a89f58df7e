// Dry runs of a pasted schema. Nothing is written.
import { tablePath } from "./api.js";
import { causes } from "./causes.js";
import { h, onSubmit, show } from "./dom.js";
import { rolesOn } from "./roles.js";
import { schemaChanges } from "./schema.js";
import { badge, card, failure, field, later, note, notice, number } from "./widgets.js";

const QUESTIONS = [
  ["append", "Append", "Can data of this schema be appended?"],
  ["adopt", "Adopt", "Can the table take this schema without rewriting data?"],
  ["overwrite", "Overwrite", "Can the table be replaced by one of this schema?"],
];

// Without ids, fields pair up by name, as they do in a schema kept in a repository.
function editable({ name, type, nullable, metadata, children }) {
  return {
    name,
    type,
    nullable: nullable === false ? false : undefined,
    metadata: Object.keys(metadata ?? {}).length > 0 ? metadata : undefined,
    children: children?.length > 0 ? children.map(editable) : undefined,
  };
}

function startingText(schema) {
  const lines = schema.fields.map((item) =>
    JSON.stringify(editable(item), null, 1).replace(/\n */g, " "),
  );
  return `{ "fields": [\n  ${lines.join(",\n  ")}\n] }`;
}

// Adopting is the question that `lance-commitd check --adopt` asks.
function dryRun({ api, id, query: { branch } }, operation, schema, version) {
  const query = { dry_run: true, branch };
  return operation === "adopt"
    ? api.put(tablePath(id, "definition"), query, { definition: { schema }, allow_drop: true })
    : api.post(tablePath(id, "commit"), query, { operation, schema, read_version: version });
}

async function verdict(answer) {
  try {
    const reply = await answer;
    return [badge("Yes", "good"), schemaChanges(reply.schema_changes ?? []), causes(reply)];
  } catch (error) {
    if (!error.body) throw error;
    const mark = error.status === 400 ? badge("No", "bad") : badge("Could not tell", "warn");
    return [mark, causes(error.body)];
  }
}

// The table may have changed since the page was loaded, so each check finds the newest version.
async function answers(context, schema) {
  const { api, id, query } = context;
  const { version } = await api.get(tablePath(id, "snapshot"), { limit: 0, branch: query.branch });
  const sections = QUESTIONS.map(([operation, title, question]) =>
    h(
      "section.verdict",
      { "aria-label": title },
      h("h3", null, title),
      note(question),
      later(() => verdict(dryRun(context, operation, schema, version))),
    ),
  );
  return [note(`Checked against version ${number(version)}, the newest.`), sections];
}

export function checkTab(context) {
  const onlyReads = rolesOn(context.caller, context.id, true).every((role) => role === "read");
  const verdicts = h(
    "div",
    { "aria-live": "polite" },
    onlyReads && notice("A check needs the role dry_run, or the role that the change would need."),
    note("Edit the schema or paste one, and check it."),
  );
  const check = ({ text }) => {
    try {
      const parsed = JSON.parse(text.trim());
      show(
        verdicts,
        later(() => answers(context, parsed?.schema ?? parsed)),
      );
    } catch (error) {
      show(verdicts, failure({ message: `This is not JSON: ${error.message}` }));
    }
  };
  const attributes = { name: "text", rows: 18, spellcheck: "false" };
  const editor = h("textarea", attributes, startingText(context.snapshot.schema));
  const actions = h(
    "div.actions",
    null,
    h("button.primary", null, "Check"),
    note("Nothing is written."),
  );
  const form = h("form", onSubmit(check), field("Schema in JSON", editor), actions);
  return h("div.columns.even", null, card("Proposed schema", form), card("Verdict", verdicts));
}

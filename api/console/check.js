// Dry runs of a pasted schema. Nothing is written.
import { tablePath } from "./api.js";
import { causes } from "./causes.js";
import { h, onSubmit, show } from "./dom.js";
import { schemaChanges } from "./schema.js";
import { badge, card, failure, field, later, note } from "./widgets.js";

const QUESTIONS = [
  ["append", "Append", "Can data of this schema be appended?"],
  ["merge", "Adopt", "Can the table take this schema without rewriting data?"],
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

// A merge drops fields only if its schema has ids. A list's item goes by position, not by name.
function withIds(schema, snapshot) {
  let lastId = snapshot.max_field_id;
  const convert = (fields, parent) => {
    if (!Array.isArray(fields)) return fields;
    const known = parent?.children ?? [];
    const isItem = parent?.type !== "struct" && known.length === 1;
    return fields.map((item) => {
      const old = known.find(({ name }) => isItem || name === item?.name);
      const paired = { id: old?.id ?? ++lastId, name: old?.name ?? item?.name };
      return {
        ...item,
        ...(item?.id === undefined && paired),
        children: convert(item?.children, old),
      };
    });
  };
  const top = { type: "struct", children: snapshot.schema.fields };
  return { ...schema, fields: convert(schema?.fields, top) };
}

async function verdict({ api, id, query: { branch }, snapshot }, operation, schema) {
  const body = { operation, schema, read_version: snapshot.version };
  if (operation === "merge") body.schema = withIds(schema, snapshot);
  try {
    const reply = await api.post(tablePath(id, "commit"), { dry_run: true, branch }, body);
    return [badge("Yes", "good"), schemaChanges(reply.schema_changes ?? []), causes(reply)];
  } catch (error) {
    if (!error.body) throw error;
    const judged = error.status === 400 && error.body.reason !== "invalid_input";
    return [judged ? badge("No", "bad") : badge("Could not tell", "warn"), causes(error.body)];
  }
}

export function checkTab(context) {
  const verdicts = h(
    "div",
    { "aria-live": "polite" },
    note("Edit the schema or paste one, and check it."),
  );
  const check = ({ text }) => {
    try {
      const parsed = JSON.parse(text.trim());
      const answers = QUESTIONS.map(([operation, title, question]) => {
        const answer = later(() => verdict(context, operation, parsed?.schema ?? parsed));
        return h(
          "section.verdict",
          { "aria-label": title },
          h("h3", null, title),
          note(question),
          answer,
        );
      });
      show(verdicts, answers);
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

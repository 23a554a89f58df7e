// Schemas as trees, and their differences.
import { h } from "./dom.js";
import { badge, facts, more, note, table } from "./widgets.js";

const EXTENSION = "ARROW:extension:name";
const IN_COLUMNS = [EXTENSION, "lance-schema:output-encoding"];
const PAGE = 200;

function metadata(field) {
  const entries = Object.entries(field.metadata ?? {}).filter(([key]) => !IN_COLUMNS.includes(key));
  return entries.length > 0 && h("details", null, h("summary", null, "metadata"), facts(entries));
}

function flatten(fields, above = []) {
  return fields.flatMap((field) => [
    { field, above },
    ...flatten(field.children ?? [], [...above, field]),
  ]);
}

export function schemaTree(schema) {
  const nodes = flatten(schema.fields);
  const hasEncodings = nodes.some(({ field }) => field.output_encoding);
  const folded = new Set();
  const body = h("tbody", null);
  const refold = () => {
    for (const { row, above } of nodes)
      if (row) row.hidden = above.some((field) => folded.has(field));
  };
  const toggle = (field) => (event) => {
    if (!folded.delete(field)) folded.add(field);
    event.currentTarget.ariaExpanded = String(!folded.has(field));
    refold();
  };
  const row = ({ field, above }) => {
    const name = field.children?.length
      ? h(
          "button.fold.name",
          { type: "button", "aria-expanded": "true", click: toggle(field) },
          field.name,
        )
      : h("span.leaf.name", null, field.name);
    const extension = field.metadata?.[EXTENSION];
    const head = h("th", { scope: "row" }, name);
    head.style.setProperty("--depth", above.length);
    return h(
      "tr",
      null,
      head,
      h("td", null, h("code", null, field.type), field.nullable === false && badge("not null")),
      hasEncodings &&
        h("td", null, field.output_encoding && h("code", null, field.output_encoding)),
      h("td", null, extension && badge(extension, "info"), metadata(field)),
    );
  };
  const add = (start) => {
    for (const node of nodes.slice(start, start + PAGE)) {
      node.row = row(node);
      body.append(node.row);
    }
    refold();
    return start + PAGE < nodes.length && start + PAGE;
  };
  const headings = hasEncodings ? ["Semantic type", "Output encoding"] : ["Type"];
  return h("div.tree", null, table(["Field", ...headings, "Extension"], body), more(add(0), add));
}

function describe(field, withName) {
  const extension = field.metadata?.[EXTENSION];
  const words = [withName && field.name, field.type, extension && `as ${extension}`];
  return h(
    "code",
    null,
    [...words, field.nullable === false && "not null"].filter(Boolean).join(" "),
  );
}

function change({ field, changes, before, after }) {
  const tone = (!before && "good") || (!after && "bad") || "warn";
  const renamed = changes.includes("renamed");
  const sides = [before, after].filter(Boolean).map((side) => describe(side, renamed));
  const differ = sides.length === 2 && sides[0].textContent !== sides[1].textContent;
  const kinds = changes.map((kind) => badge(kind, tone));
  return h("li", null, kinds, h("span.name", null, field), sides[0], differ && ["→", sides[1]]);
}

// With `shownMax`, the rest are only counted.
export function schemaChanges(changes, shownMax = Infinity) {
  const hidden = changes.length - shownMax;
  const rest = hidden > 0 && h("li", null, note(`and ${hidden} more`));
  return changes.length > 0 && h("ul.changes", null, changes.slice(0, shownMax).map(change), rest);
}

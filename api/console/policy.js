// The rules in force, each with where it was set.
import { namespacePath, tablePath } from "./api.js";
import { h } from "./dom.js";
import { namespaceHref, ROOT } from "./links.js";
import { badge, card, later, note } from "./widgets.js";

const EVOLUTIONS = {
  any: "Any change is allowed.",
  keep_readers: "No field may be dropped, renamed, retyped or made nullable.",
  keep_writers: "No field may be dropped, renamed, retyped, tightened or added as required.",
  keep_both: "Only nullable fields may be added.",
  frozen: "The schema may not change.",
};

const code = (text) => h("code", null, text);
const codes = (items) => (items.length > 0 ? items.map(code) : "none");
const asJson = (value) => code(JSON.stringify(value));

function settings(rule) {
  if (typeof rule === "string") return code(rule);
  const pairs = Object.entries(rule).map(([name, value]) => code(`${name}: ${value}`));
  return pairs.length > 0 ? pairs : "the defaults";
}

function pattern(value) {
  if (typeof value === "string") return value;
  const children = value.children ? `<${value.children.map(pattern).join(", ")}>` : "";
  const nullable = { true: "nullable", false: "not null" }[value.nullable];
  const words = [value.name, (value.type ?? "") + children, value.extension, nullable];
  return words.filter(Boolean).join(" ");
}

const registered = ([name, storage]) => `${name}: ${[storage].flat().map(pattern).join(" or ")}`;
const conversion = ({ from, to }) => `${from ?? "plain"} → ${to ?? "plain"}`;
const limited = (describe) => (value) => (value === "any" ? "any" : codes(describe(value)));

const RULES = {
  mode: [
    "Mode",
    (mode) => [code(mode), mode === "warn" && note("Broken rules are only recorded.")],
  ],
  trial: ["On trial", (names) => [codes(names), note("These rules only warn.")]],
  locked: ["Locked", (locked) => (locked ? "Policies below can only tighten these rules." : "no")],
  evolution: ["Evolution", (name) => [code(name), note(EVOLUTIONS[name])]],
  deny_operations: ["Denied operations", codes],
  required_fields: ["Required fields", (fields) => codes(fields.map(pattern))],
  min_data_version: ["Oldest data version", code],
  extension_types: ["Extension types", limited((types) => Object.entries(types).map(registered))],
  allowed_conversions: ["Allowed conversions", limited((pairs) => pairs.map(conversion))],
  require_input_schema: ["Input schema", (required) => (required ? "required" : "optional")],
  unique_key: [
    "Unique key",
    (key) => [codes(key), key.length > 0 && note("No two rows may share these values.")],
  ],
  upkeep: ["Upkeep", settings],
  retention: ["Retention", settings],
  keep_dropped: ["Dropped tables are kept", code],
};

const place = (id) => h("a", { href: namespaceHref(id) }, id === ROOT ? "the root" : id);
const source = (setAt, id) => (setAt === id ? "set here" : ["from ", place(setAt)]);

// Where a lock refuses something that the nearer setting allows, `also` has the locked setting.
function lockedToo(describe, also) {
  if (!also) return null;
  const heading = note("A lock also applies the setting from ", place(also.set_at), ":");
  return [heading, describe(also.value), lockedToo(describe, also.also)];
}

function rules({ effective }, id) {
  const items = Object.entries(effective).map(([rule, { value, set_at, locked_at, also }]) => {
    const [label, describe] = RULES[rule] ?? [rule, asJson];
    const marks = [
      locked_at &&
        rule !== "locked" &&
        h("span.badge.info", { title: `By the namespace ${locked_at}` }, "locked"),
      effective.trial?.value.includes(rule) && badge("on trial", "warn"),
    ];
    const term = h(
      "dt",
      null,
      h("span.label", null, label, marks),
      h("span.source", null, source(set_at, id)),
    );
    return h("div", null, term, h("dd", null, describe(value), lockedToo(describe, also)));
  });
  return items.length > 0 ? h("dl.rules", null, items) : note("No rule is in force.");
}

export function policyCard(api, id, isTable) {
  const path = (isTable ? tablePath : namespacePath)(id, "policy");
  const load = async () => rules(await api.get(path), id);
  return card("Policy", later(load));
}

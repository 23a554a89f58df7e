// The rules in force, each with where it was set.
import { namespacePath, tablePath } from "./api.js";
import { h } from "./dom.js";
import { namespaceHref, ROOT } from "./links.js";
import { card, later, note } from "./widgets.js";

const EVOLUTIONS = {
  any: "Any change is allowed.",
  keep_readers: "No field may be dropped, renamed, retyped or made nullable.",
  keep_writers: "No field may be dropped, renamed, retyped, tightened or added as required.",
  keep_both: "Only nullable fields may be added.",
  frozen: "The schema may not change.",
};

const code = (text) => h("code", null, text);
const codes = (items) => (items.length > 0 ? items.map(code) : "none");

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
  retention: ["Retention", (rule) => code(typeof rule === "string" ? rule : JSON.stringify(rule))],
  keep_dropped: ["Dropped tables are kept", code],
};

function source(setAt, id) {
  if (setAt === id) return "set here";
  return ["from ", h("a", { href: namespaceHref(setAt) }, setAt === ROOT ? "the root" : setAt)];
}

function rules(policy, id) {
  const items = Object.entries(policy.effective).map(([rule, { value, set_at }]) => {
    const [label, describe] = RULES[rule];
    const term = h("dt", null, label, h("span.source", null, source(set_at, id)));
    return h("div", null, term, h("dd", null, describe(value)));
  });
  return items.length > 0 ? h("dl.rules", null, items) : note("No rule is in force.");
}

export function policyCard(api, id, isTable) {
  const path = (isTable ? tablePath : namespacePath)(id, "policy");
  const load = async () => rules(await api.get(path), id);
  return card("Policy", later(load));
}

// Why something was refused, and what to do about it.
import { h } from "./dom.js";
import { facts } from "./widgets.js";

const ADVICE = {
  policy_violation: "Change the commit to meet the rule, or ask an admin of the place that set it.",
  type_mismatch: "Cast the input to the table's type and write the files again.",
  extension_mismatch: "Write with the table's extension type, or declare a conversion.",
  schema_mismatch: "Read the table's current schema and write to that.",
  file_mismatch: "Check that each file was uploaded whole and is described as it was written.",
  conflict: "Read the newest version and do the work again.",
  upgrade_blocked: "Remove each obstacle, then upgrade again.",
  unsupported_feature: "Use a client that understands the table's features.",
  idempotency_key_reused: "Give each different commit a key of its own.",
  unauthenticated: "Send a valid token.",
  permission_denied: "Ask an admin for a token with that role.",
  table_not_found: "Check the table's name, or create it first.",
  table_exists: "Choose another name, or append to that table.",
  table_damaged: "Verify the table, and restore a sound version.",
  outcome_unknown: "Look at the table's history before you commit again.",
  too_large: "Split the request.",
  busy: "Wait a little and try again.",
  unavailable: "Check the daemon's storage, then try again.",
};

export function findings(list) {
  return h(
    "ul.findings",
    null,
    list.map((finding) => h("li", null, finding.message)),
  );
}

// `body` is a reply or an audit event.
export function causes({ reason, error, violations = [], warnings = [], faults = [] }) {
  const advice = ADVICE[reason] ?? "Correct the request as the message says, and send it again.";
  return facts([
    error && ["Why", violations.length > 0 ? findings(violations) : error],
    error && ["What to do", advice],
    !error && violations.length > 0 && ["Breaks", findings(violations)],
    faults.length > 0 && ["Still breaks", findings(faults)],
    warnings.length > 0 && ["Warnings", findings(warnings)],
  ]);
}

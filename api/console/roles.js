// What the caller's grants allow. The console does not ask for more, since that would log a refusal.
import { ancestors, ROOT } from "./links.js";

// The caller's roles on a table or a namespace, from its own grants and those above it.
export function rolesOn(caller, id, isTable) {
  const namespaces = [ROOT, ...ancestors(id), ...(isTable ? [] : [id])];
  const covers = (grant) => namespaces.includes(grant.namespace) || (isTable && grant.table === id);
  return caller.grants.filter(covers).map((grant) => grant.role);
}

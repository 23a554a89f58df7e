// The daemon's public API, called with the user's token. Paths are relative, so that the console
// also works behind a proxy's prefix.

const TOKEN = "lance-commitd.token";

export class ApiError extends Error {
  constructor(status, body) {
    super(body.error);
    this.status = status;
    this.body = body;
  }
}

export const token = {
  get: () => sessionStorage.getItem(TOKEN),
  set: (secret) => sessionStorage.setItem(TOKEN, secret),
  clear: () => sessionStorage.removeItem(TOKEN),
};

export function withQuery(path, query = {}) {
  const given = Object.entries(query).filter(([, value]) => (value ?? "") !== "");
  const pairs = given.map(([name, value]) => `${name}=${encodeURIComponent(value)}`);
  return pairs.length > 0 ? `${path}?${pairs.join("&")}` : path;
}

export const tablePath = (id, route) => `v1/table/${encodeURIComponent(id)}/${route}`;
export const namespacePath = (id, route) => `v1/namespace/${encodeURIComponent(id)}/${route}`;

async function call(signal, path, query, body) {
  const headers = { "Lance-Features": "semantic_types, field_assignment" };
  if (token.get()) headers.Authorization = `Bearer ${token.get()}`;
  if (body) headers["Content-Type"] = "application/json";
  const options = { method: body ? "POST" : "GET", body: JSON.stringify(body), cache: "no-store" };
  let response, reply;
  try {
    response = await fetch(withQuery(path, query), { ...options, headers, signal });
    reply = await response.json();
  } catch {
    signal?.throwIfAborted();
    throw new ApiError(0, { reason: "unreachable", error: "The daemon did not answer." });
  }
  if (!response.ok) throw new ApiError(response.status, reply);
  return reply;
}

// Calls that end when `signal` does, which is when the user leaves the page.
export function client(signal) {
  return {
    signal,
    until: (other) => client(AbortSignal.any([signal, other])),
    get: (path, query) => call(signal, path, query),
    post: (path, query, body) => call(signal, path, query, body),
  };
}

// Runs `work` on each item, a few at a time, so that other requests still get a connection.
export async function eachLimited(items, work) {
  const queue = items.values();
  const worker = async () => {
    for (const item of queue) await work(item);
  };
  await Promise.all([worker(), worker(), worker()]);
}

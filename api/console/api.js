// The daemon's public API, called with the user's token. Paths are relative, so that the console
// also works behind a proxy's prefix.

const TOKEN = "lance-commitd.token";
const PROBE_MS = 1000;
export const RETRY_MS = 3000;

export class ApiError extends Error {
  constructor(status, body) {
    super(body.error);
    this.status = status;
    this.body = body;
  }

  // Whether the same call may succeed later.
  get passing() {
    return [0, 429, 503].includes(this.status);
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

// Fires "change" when the daemon stops or starts answering, and "rejected" when it turns the token
// down.
export const connection = Object.assign(new EventTarget(), { up: true });

export const pause = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

// Null if no daemon answered. A proxy answers for one that is down, but not with a `reason`.
async function send(address, options) {
  try {
    const response = await fetch(address, { ...options, cache: "no-store" });
    const body = await response.json();
    return response.ok || body.reason ? { ok: response.ok, status: response.status, body } : null;
  } catch {
    options?.signal?.throwIfAborted();
    return null;
  }
}

function setUp(up) {
  connection.up = up;
  connection.dispatchEvent(new Event("change"));
}

async function waitForDaemon() {
  if (await send("healthz")) return false;
  setUp(false);
  do await pause(PROBE_MS);
  while (!(await send("healthz")));
  setUp(true);
  return true;
}

// All the calls that got no answer share one wait. It gives whether the daemon was down.
let outage;
const awaitDaemon = () => (outage ??= waitForDaemon().finally(() => (outage = undefined)));

// Each request with a bad token is an event in the audit log, so the first refusal is the last.
let rejection;

function reject(error) {
  if (rejection) return;
  rejection = Object.assign(error, { ofToken: token.get() !== null });
  token.clear();
  connection.dispatchEvent(new Event("rejected"));
}

// The console changes nothing, so any of its calls may be repeated once the daemon is back.
async function call(signal, method, path, query, body) {
  const headers = { "Lance-Features": "semantic_types, field_assignment" };
  if (token.get()) headers.Authorization = `Bearer ${token.get()}`;
  if (body) headers["Content-Type"] = "application/json";
  const options = { method, headers, body: JSON.stringify(body), signal };
  for (let lostWhileUp = 0; lostWhileUp < 2; ) {
    if (rejection && path.startsWith("v1/")) throw rejection;
    const reply = await send(withQuery(path, query), options);
    if (reply?.ok) return reply.body;
    if (reply) {
      const error = new ApiError(reply.status, reply.body);
      if (error.status === 401) reject(error);
      throw error;
    }
    if (!(await awaitDaemon())) lostWhileUp++;
  }
  throw new ApiError(0, { reason: "unreachable", error: "The daemon did not answer." });
}

// Calls that end when `signal` does, which is when the user leaves the page.
export function client(signal) {
  return {
    signal,
    until: (other) => client(AbortSignal.any([signal, other])),
    get: (path, query) => call(signal, "GET", path, query),
    post: (path, query, body) => call(signal, "POST", path, query, body),
    put: (path, query, body) => call(signal, "PUT", path, query, body),
  };
}

// Each page of a list, from `load(page_token)`.
export async function* pages(load) {
  let pageToken;
  do {
    const page = await load(pageToken);
    pageToken = page.page_token;
    yield page;
  } while (pageToken);
}

// Runs `work` on each item, a few at a time, so that other requests still get a connection.
export async function eachLimited(items, work) {
  const queue = items.values();
  const worker = async () => {
    for (const item of queue) await work(item);
  };
  await Promise.all([worker(), worker(), worker()]);
}

// An OpenID Connect provider on loopback, which prints its URL and ends with its standard input.
// oidc-provider does the protocol. Routes under /test/ steer it, and sign tokens that it would not.
const crypto = require("node:crypto");
const http = require("node:http");
const { text } = require("node:stream/consumers");
const { Provider } = require("oidc-provider");

const GROUPS = { ada: ["analysts"] };
const shapes = {
  RS: ["rsa", { modulusLength: 2048 }],
  weak: ["rsa", { modulusLength: 1024 }],
  ES256: ["ec", { namedCurve: "P-256" }],
  ES384: ["ec", { namedCurve: "P-384" }],
  ES512: ["ec", { namedCurve: "P-521" }],
};
const keys = new Map();
const state = { published: ["RS"], consoles: [], down: false, overrides: {}, fetches: 0 };
let issuer, provider, serve;

// A key's name is its shape, then any suffix after a dash.
function key(name) {
  if (!keys.has(name))
    keys.set(name, crypto.generateKeyPairSync(...shapes[name.split("-")[0]]).privateKey);
  return keys.get(name);
}

function configure() {
  const workload = {
    client_id: "etl",
    client_secret: "secret",
    grant_types: ["client_credentials"],
    response_types: [],
  };
  const browser = {
    client_id: "console",
    token_endpoint_auth_method: "none",
    redirect_uris: state.consoles,
  };
  provider = new Provider(issuer, {
    jwks: { keys: state.published.map((kid) => ({ ...key(kid).export({ format: "jwk" }), kid })) },
    clients: [workload, ...(state.consoles.length > 0 ? [browser] : [])],
    claims: { openid: ["sub"], email: ["email"], groups: ["groups"] },
    conformIdTokenClaims: false,
    pkce: { required: () => true },
    cookies: { keys: ["test"] },
    clientBasedCORS: (_, origin, client) => client.redirectUris.some((uri) => uri.startsWith(`${origin}/`)),
    findAccount: (_, sub) => ({
      accountId: sub,
      claims: () => ({ sub, email: `${sub}@example.com`, groups: GROUPS[sub] ?? [] }),
    }),
    features: {
      devInteractions: { enabled: false },
      clientCredentials: { enabled: true },
      resourceIndicators: {
        enabled: true,
        getResourceServerInfo: () => ({ scope: "", audience: "lake", accessTokenFormat: "jwt" }),
      },
    },
  });
  serve = provider.callback();
}

function sign({ header, claims, key: name }) {
  const parts = [header, claims].map((part) => Buffer.from(JSON.stringify(part)));
  const body = parts.map((part) => part.toString("base64url")).join(".");
  const hash = `sha${header.alg.slice(2)}`;
  const options = { key: key(name), dsaEncoding: "ieee-p1363" };
  if (header.alg.startsWith("PS")) {
    options.padding = crypto.constants.RSA_PKCS1_PSS_PADDING;
    options.saltLength = crypto.constants.RSA_PSS_SALTLEN_DIGEST;
  }
  let signature = Buffer.alloc(0);
  if (header.alg.startsWith("HS")) {
    const pem = crypto.createPublicKey(key(name)).export({ format: "pem", type: "spki" });
    signature = crypto.createHmac(hash, pem).update(body).digest();
  } else if (header.alg !== "none") {
    signature = crypto.sign(hash, Buffer.from(body), options);
  }
  return `${body}.${signature.toString("base64url")}`;
}

async function logIn(request, response) {
  const { params } = await provider.interactionDetails(request, response);
  if (request.method === "GET") {
    response.setHeader("content-type", "text/html");
    return response.end('<form method="post"><input name="user" aria-label="User"></form>');
  }
  const accountId = new URLSearchParams(await text(request)).get("user");
  if (accountId === "")
    return provider.interactionFinished(request, response, { error: "access_denied" });
  const grant = new provider.Grant({ accountId, clientId: params.client_id });
  grant.addOIDCScope(params.scope);
  const result = { login: { accountId }, consent: { grantId: await grant.save() } };
  return provider.interactionFinished(request, response, result);
}

async function answer(request, response) {
  if (request.url === "/test/sign") return response.end(sign(JSON.parse(await text(request))));
  if (request.url === "/test/state") {
    const changes = JSON.parse(await text(request));
    Object.assign(state, changes);
    if (changes.published || changes.consoles) configure();
    if (changes.export) state.exported = crypto.createPublicKey(key(changes.export)).export({ format: "jwk" });
    return response.end(JSON.stringify(state));
  }
  if (state.down) return request.socket.destroy();
  if (request.url === "/jwks") state.fetches++;
  if (request.url in state.overrides) return response.end(JSON.stringify(state.overrides[request.url]));
  return request.url.startsWith("/interaction/") ? logIn(request, response) : serve(request, response);
}

console.info = console.warn = () => {}; // oidc-provider's advice for production
const server = http.createServer(answer).listen(0, "127.0.0.1", () => {
  issuer = `http://127.0.0.1:${server.address().port}`;
  configure();
  console.log(issuer);
});
process.stdin.resume().on("end", () => process.exit());

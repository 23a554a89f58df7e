// Single sign-on by authorisation code with PKCE. The browser goes to the provider with a random
// state, a nonce and the hash of a verifier, comes back with a code, and exchanges the code and the
// verifier for an ID token. The daemon checks that token; this page only checks that it answers the
// request that this tab made.
import { client, token } from "./api.js";

const PENDING = "lance-commitd.sign-in";

const base64url = (bytes) =>
  btoa(String.fromCharCode(...new Uint8Array(bytes)))
    .replaceAll("+", "-")
    .replaceAll("/", "_")
    .replaceAll("=", "");
const random = () => base64url(crypto.getRandomValues(new Uint8Array(32)));
const here = () => location.origin + location.pathname;

function claimsOf(jwt) {
  return JSON.parse(atob(jwt.split(".")[1].replaceAll("-", "+").replaceAll("_", "/")));
}

// The provider that the daemon trusts, or null.
export async function findProvider() {
  const provider = await client()
    .get("sign-in")
    .catch(() => null);
  return provider?.issuer ? provider : null;
}

export async function beginSignIn(provider) {
  if (!isSecureContext)
    throw new Error("Single sign-on needs the console to be served over HTTPS.");
  const [state, nonce, verifier] = [random(), random(), random()];
  const challenge = await crypto.subtle.digest("SHA-256", new TextEncoder().encode(verifier));
  const pending = { provider, state, nonce, verifier, page: location.hash };
  sessionStorage.setItem(PENDING, JSON.stringify(pending));
  const address = new URL(provider.authorization_endpoint);
  const query = {
    response_type: "code",
    client_id: provider.client_id,
    redirect_uri: here(),
    scope: provider.scope,
    state,
    nonce,
    code_challenge: base64url(challenge),
    code_challenge_method: "S256",
  };
  for (const [name, value] of Object.entries(query)) address.searchParams.set(name, value);
  location.assign(address);
}

async function exchange({ provider, verifier }, code) {
  const body = new URLSearchParams({
    grant_type: "authorization_code",
    client_id: provider.client_id,
    redirect_uri: here(),
    code,
    code_verifier: verifier,
  });
  const reply = await fetch(provider.token_endpoint, { method: "POST", body })
    .then((response) => response.json())
    .catch(() => ({ error: `it did not answer, or does not allow the origin ${location.origin}` }));
  if (reply.id_token) return reply.id_token;
  throw new Error(`The provider gave no ID token: ${reply.error_description ?? reply.error}`);
}

// Does nothing unless the provider has just sent the browser back.
export async function finishSignIn() {
  const answer = new URLSearchParams(location.search);
  if (!answer.has("state")) return;
  const pending = JSON.parse(sessionStorage.getItem(PENDING));
  sessionStorage.removeItem(PENDING);
  history.replaceState(null, "", here() + (pending?.page ?? ""));
  const foreign = new Error("That sign-in was not begun in this tab. Sign in again.");
  if (answer.get("state") !== pending?.state) throw foreign;
  if (answer.has("iss") && answer.get("iss") !== pending.provider.issuer) throw foreign;
  if (answer.has("error"))
    throw new Error(
      `The provider refused: ${answer.get("error_description") ?? answer.get("error")}`,
    );
  const jwt = await exchange(pending, answer.get("code"));
  if (claimsOf(jwt).nonce !== pending.nonce) throw foreign;
  token.set(jwt);
}

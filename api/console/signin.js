// The page that a visitor without a valid token sees.
import { token } from "./api.js";
import { h, onSubmit, show } from "./dom.js";
import { beginSignIn, findProvider } from "./oidc.js";
import { failure, field, note } from "./widgets.js";

export async function signInPage(error) {
  const provider = await findProvider();
  const problem = h("div", null, error.ofToken && failure(error));
  const withProvider = () => beginSignIn(provider).catch((cause) => show(problem, failure(cause)));
  const withToken = ({ secret }) => {
    token.set(secret.trim());
    location.reload();
  };
  const input = h("input", {
    name: "secret",
    type: "password",
    required: true,
    autofocus: !provider,
  });
  input.pattern = "\\s*[!-~]+\\s*";
  const form = h(
    "form.card.narrow",
    onSubmit(withToken),
    h("h1", null, "Sign in"),
    problem,
    provider &&
      h(
        "button.primary",
        { type: "button", click: withProvider },
        `Sign in with ${new URL(provider.issuer).host}`,
      ),
    note(
      `${provider ? "Or give" : "This daemon needs"} a token. It is kept in this tab until you close it.`,
    ),
    field("Token", input),
    h(provider ? "button" : "button.primary", null, "Sign in"),
  );
  return { title: "Sign in", content: form };
}

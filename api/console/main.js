// Routes the address to a page, and runs the bar above it.
import { client, connection, pause, RETRY_MS, token, withQuery } from "./api.js";
import { attentionPage } from "./attention.js";
import { auditPage, refusalsPage } from "./audit.js";
import { namespacePage } from "./browse.js";
import { h, onSubmit, show } from "./dom.js";
import { ROOT } from "./links.js";
import { finishSignIn } from "./oidc.js";
import { searchPage } from "./search.js";
import { signInPage } from "./signin.js";
import { tablePage } from "./table.js";
import { failure, note } from "./widgets.js";

const main = document.querySelector("main");
const searchBox = document.querySelector("#search input");
const identity = document.querySelector("#identity");

const backFromProvider = finishSignIn().catch((error) =>
  Promise.reject({ status: 401, message: error.message, ofToken: true }),
);

// A page takes { api, caller, id, tab, query } and gives { title, content }.
const pages = new Map([
  ["", namespacePage],
  ["namespace", namespacePage],
  ["table", tablePage],
  ["search", searchPage],
  ["attention", attentionPage],
  ["refusals", refusalsPage],
  ["audit", auditPage],
]);

function errorPage(error) {
  const titles = { 403: "Not allowed", 404: "Not found" };
  const title = titles[error.status] ?? "This page could not be shown";
  const next = error.passing
    ? note("The console keeps trying.")
    : h("a", { href: "#/" }, "Back to all tables");
  return { title, content: [h("h1", null, title), failure(error), next], again: error.passing };
}

function markSection(name) {
  const links = [...document.querySelectorAll("[data-section]")];
  const current = links.find((link) => link.dataset.section === name) ?? links[0];
  for (const link of links) link.ariaCurrent = link === current ? "page" : null;
}

let caller;

// Pages wait for this, so that a visit without a token leaves no refusals in the audit log.
async function identify(api) {
  await backFromProvider;
  if (caller) return;
  caller = await api.get("v1/whoami");
  if (!caller.authenticated) return;
  const signOut = () => {
    token.clear();
    location.reload();
  };
  show(
    identity,
    h("bdi", { title: caller.name }, caller.display_name ?? caller.name),
    h("button.quiet", { type: "button", click: signOut }, "Sign out"),
  );
}

async function loadPage(api) {
  await identify(api); // first, since a sign-in restores the address
  const [path, search] = location.hash.slice(1).split(/\?(.*)/s);
  const [, name = "", id, tab = ""] = path.split("/").map(decodeURIComponent);
  const query = Object.fromEntries(new URLSearchParams(search));
  markSection(name);
  if (name !== "search" || document.activeElement !== searchBox) searchBox.value = query.q ?? "";
  if (!pages.has(name)) return errorPage({ status: 404, message: "The console has no such page." });
  return pages.get(name)({ api, caller, id: id || ROOT, tab, query });
}

let visit;

async function render(event) {
  visit?.abort();
  visit = new AbortController();
  const { signal } = visit;
  main.ariaBusy = "true";
  const page = await loadPage(client(signal)).catch((error) =>
    error.status === 401 && !signal.aborted ? signInPage(error) : errorPage(error),
  );
  if (signal.aborted) return;
  document.title = `${page.title} · lance-commitd`;
  show(main, page.content);
  main.ariaBusy = null;
  if (event && !(document.activeElement === searchBox && searchBox.value)) {
    main.focus({ preventScroll: true });
    scrollTo(0, 0);
  }
  if (page.again) pause(RETRY_MS).then(() => signal.aborted || render());
}

function setUpConnection() {
  const outage = { message: "The daemon does not answer. The console goes on when it is back." };
  connection.addEventListener("change", () =>
    show(document.querySelector("#outage"), !connection.up && failure(outage)),
  );
  connection.addEventListener("rejected", () => {
    caller = undefined;
    show(identity);
    render();
  });
}

function setUpSearch() {
  searchBox.addEventListener("input", () => {
    const address = withQuery("#/search", { q: searchBox.value });
    if (location.hash.startsWith("#/search")) history.replaceState(null, "", address);
    else history.pushState(null, "", address);
    render();
  });
  const toResults = () => main.querySelector(".results a")?.focus();
  searchBox.form.addEventListener("submit", onSubmit(toResults).submit);
  addEventListener("keydown", (event) => {
    if (event.key !== "/" || event.ctrlKey || event.target.matches("input, textarea, select"))
      return;
    event.preventDefault();
    searchBox.focus();
    searchBox.select();
  });
}

function setUpTheme() {
  const key = "lance-commitd.theme";
  const button = document.querySelector("#theme");
  const system = matchMedia("(prefers-color-scheme: dark)");
  const isDark = () => (localStorage.getItem(key) ?? (system.matches && "dark")) === "dark";
  const apply = () => {
    document.documentElement.dataset.theme = isDark() ? "dark" : "light";
    button.textContent = isDark() ? "Light theme" : "Dark theme";
  };
  button.addEventListener("click", () => {
    localStorage.setItem(key, isDark() ? "light" : "dark");
    apply();
  });
  system.addEventListener("change", apply);
  apply();
}

document.querySelector("#skip").addEventListener("click", () => main.focus());
addEventListener("hashchange", render);
setUpTheme();
setUpConnection();
setUpSearch();
render();

// Routes the address to a page, and runs the bar above it.
import { client, token, withQuery } from "./api.js";
import { auditPage, refusalsPage } from "./audit.js";
import { namespacePage } from "./browse.js";
import { h, onSubmit, show } from "./dom.js";
import { ROOT } from "./links.js";
import { finishSignIn } from "./oidc.js";
import { searchPage } from "./search.js";
import { signInPage } from "./signin.js";
import { tablePage } from "./table.js";
import { failure } from "./widgets.js";

const main = document.querySelector("main");
const searchBox = document.querySelector("#search input");

// Pages wait for this, so that a visit without a token leaves no refusals in the audit log.
const identified = finishSignIn().then(showIdentity, (error) =>
  Promise.reject({ status: 401, message: error.message, ofProvider: true }),
);

// A page takes { api, caller, id, tab, query } and gives { title, content }.
const pages = new Map([
  ["", namespacePage],
  ["namespace", namespacePage],
  ["table", tablePage],
  ["search", searchPage],
  ["refusals", refusalsPage],
  ["audit", auditPage],
]);

function errorPage(error) {
  const titles = { 403: "Not allowed", 404: "Not found" };
  const title = titles[error.status] ?? "This page could not be shown";
  const back = h("a", { href: "#/" }, "Back to all tables");
  return { title, content: [h("h1", null, title), failure(error), back] };
}

async function loadPage(api) {
  const caller = await identified; // first, since a sign-in restores the address
  const [path, search] = location.hash.slice(1).split(/\?(.*)/s);
  const [, name = "", id, tab = ""] = path.split("/").map(decodeURIComponent);
  const query = Object.fromEntries(new URLSearchParams(search));
  const section = name === "refusals" || name === "audit" ? name : "tables";
  for (const link of document.querySelectorAll("[data-section]"))
    link.ariaCurrent = link.dataset.section === section ? "page" : null;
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
    error.status === 401 ? signInPage(error) : errorPage(error),
  );
  if (signal.aborted) return;
  document.title = `${page.title} · lance-commitd`;
  show(main, page.content);
  main.ariaBusy = null;
  if (event && !(document.activeElement === searchBox && searchBox.value)) {
    main.focus({ preventScroll: true });
    scrollTo(0, 0);
  }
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

async function showIdentity() {
  const caller = await client()
    .get("v1/whoami")
    .catch((error) => (error.status === 401 ? Promise.reject(error) : null));
  if (!caller?.authenticated) return caller;
  const signOut = () => {
    token.clear();
    location.reload();
  };
  const button = h("button.quiet", { type: "button", click: signOut }, "Sign out");
  show(
    document.querySelector("#identity"),
    h("bdi", { title: caller.name }, caller.display_name ?? caller.name),
    button,
  );
  return caller;
}

document.querySelector("#skip").addEventListener("click", () => main.focus());
addEventListener("hashchange", render);
setUpTheme();
setUpSearch();
render();

// Keeps a page current, says so when it cannot, and reports what each button did.
"use strict";

const EVERY = 2000;
const PATIENCE = 4000;
const byId = (id) => document.getElementById(id);
const served = new Map(); // Each live element's HTML as it came, before anyone opened a row of it.

// The address may hold a user name and password, which fetch would refuse.
function ask(address, method, body) {
  const url = new URL(address, document.baseURI);
  return fetch(location.origin + url.pathname + url.search, { method, body, signal: AbortSignal.timeout(PATIENCE) });
}

// The timeline keeps the span that it has, so that its bars stay where they are.
function pinned() {
  const url = new URL(location.href);
  if (byId("timeline")) url.searchParams.set("pin", byId("timeline").dataset.pin);
  return url;
}

function warn(text) {
  byId("outdated").textContent = text;
  byId("outdated").hidden = !text;
}

function report(text) {
  byId("outcome-text").textContent = `${new Date().toLocaleTimeString()}: ${text}`;
  byId("outcome").hidden = false;
}

// A control that is replaced or moved while it is pressed loses the click.
const isPressing = () => document.querySelector(":is(a, button, summary):active");

function outdated(cause) {
  if (isPressing()) return;
  const since = byId("as-of").querySelector("time").textContent;
  warn(cause && `This page is out of date. It shows the state of ${since}. ${cause}`);
  document.body.classList.toggle("outdated", Boolean(cause));
}

// Replaces an element's content, and keeps the rows that are open, the focus and any selected text.
function update(old, fresh) {
  const html = fresh.innerHTML;
  const selection = getSelection();
  if (served.get(old.id) === html) return true;
  if (!selection.isCollapsed && old.contains(selection.anchorNode)) return false;
  served.set(old.id, html);
  for (const row of fresh.querySelectorAll("details")) row.open = Boolean(byId(row.id)?.open);
  const name = (each) => each.getAttribute("href") ?? each.dataset.post ?? each.parentElement.id;
  const focused = old !== document.activeElement && old.contains(document.activeElement) && name(document.activeElement);
  const scrolled = [old, ...old.children].map((each) => each.scrollTop);
  old.replaceChildren(...fresh.childNodes);
  Object.assign(old.dataset, fresh.dataset);
  [old, ...old.children].forEach((each, at) => { if (scrolled[at]) each.scrollTop = scrolled[at]; });
  const controls = focused ? [...old.querySelectorAll("a, button, summary, [tabindex]")] : [];
  controls.find((each) => name(each) === focused)?.focus({ preventScroll: true });
  return true;
}

async function refresh() {
  let page;
  try {
    const response = await ask(pinned(), "GET");
    page = new DOMParser().parseFromString(await response.text(), "text/html");
    if (!page.getElementById("main")) return outdated(`The server answered ${response.status}.`);
  } catch {
    return outdated("The dashboard does not answer.");
  }
  if ("outage" in page.body.dataset) return outdated(`${page.getElementById("message").textContent}.`);
  if (isPressing()) return;
  const ids = (root) => [...root.querySelectorAll("[data-live]")].map((each) => each.id);
  const scrolled = scrollY;
  if (ids(page).join() !== ids(document).join()) { // An outage is over, or what the page showed has gone.
    byId("main").replaceWith(page.getElementById("main").cloneNode(true));
    document.title = page.title;
    served.clear();
    follow(page);
  }
  const kept = ids(page).filter((id) => !update(byId(id), page.getElementById(id)));
  if (scrollY !== scrolled) scrollTo(scrollX, scrolled);
  outdated("");
  if (kept.length) warn("The part that you have selected is not being refreshed.");
}

// A failed job's page goes on as that of its key, and the latest night's as that of its day.
function follow(page) {
  if (page.body.dataset.address) history.replaceState(null, "", new URL(page.body.dataset.address, document.baseURI).pathname);
}

function confirmed(question) {
  const dialog = byId("confirmation-modal");
  byId("question").textContent = question;
  dialog.returnValue = "";
  dialog.showModal();
  return new Promise((resolve) => { dialog.onclose = () => resolve(dialog.returnValue === "yes"); });
}

document.addEventListener("click", async (event) => {
  if (event.target.id === "outcome-close") byId("outcome").hidden = true;
  if (event.target.id === "print") print();
  const { post, question, body } = event.target.closest("[data-post]")?.dataset ?? {};
  if (!post || (question && !(await confirmed(question)))) return;
  report("Working…");
  try {
    const answer = await (await ask(post, "POST", new URLSearchParams(body))).json();
    report(answer.status === "OK" ? answer.message : `That did not work: ${answer.message}`);
  } catch {
    report("No answer came, so that may not have happened.");
  }
  refresh();
});

// After Back, a browser may restore what was typed, beside the results of something else.
addEventListener("pageshow", () => document.querySelectorAll("form:not([method])").forEach((form) => form.reset()));

(async () => {
  follow(document);
  for (;;) {
    await new Promise((resolve) => setTimeout(resolve, EVERY));
    if (!byId("autorefresh-switch").checked) outdated("Refresh is off.");
    else if (!document.hidden) await refresh();
  }
})();
document.addEventListener("visibilitychange", () => !document.hidden && byId("autorefresh-switch").checked && refresh());

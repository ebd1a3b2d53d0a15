// Keeps the parts of a page that are marked `data-live` up to date. They are patched in place rather than replaced,
// so focus, selected text and opened details stay as they are. Nothing that can be typed into is inside one.
"use strict";

const EVERY_MS = 2500;

const alike = (a, b) => a.nodeName === b.nodeName && a.id === b.id;

function patch(node, fresh) {
  // A form keeps its token, so that a second click is still the same form.
  if (node.isEqualNode(fresh) || node.name === "form") return;
  if (node.nodeType !== Node.ELEMENT_NODE) {
    node.nodeValue = fresh.nodeValue;
    return;
  }
  for (const name of node.getAttributeNames()) {
    if (name !== "open" && !fresh.hasAttribute(name)) node.removeAttribute(name);
  }
  for (const { name, value } of fresh.attributes) {
    if (node.getAttribute(name) !== value) node.setAttribute(name, value);
  }
  const wanted = [...fresh.childNodes].filter(matters);
  const unmatched = [...node.childNodes].filter(matters);
  for (const child of wanted) {
    const at = unmatched.findIndex((old) => alike(old, child));
    if (at < 0) {
      node.insertBefore(document.importNode(child, true), unmatched[0] ?? null);
    } else {
      // Moving an element would take its focus away, so what stands before it goes instead.
      unmatched.splice(0, at).forEach((gone) => gone.remove());
      patch(unmatched.shift(), child);
    }
  }
  unmatched.forEach((gone) => gone.remove());
}

// The line breaks between rows all look alike, and would be matched across the rows between them.
const matters = (node) => node.nodeType !== Node.TEXT_NODE || !/^\s*\n\s*$/.test(node.nodeValue);

const rowsOf = (part) => [...part.querySelectorAll(".rows > li, .banner")].map((row) => row.id).join();

// Rows must not move while someone may be about to press one. A finger gives no warning.
function isAimedAt(part) {
  const touched = matchMedia("(hover: none)").matches && part.querySelector(".rows > li");
  return touched || part.querySelector(":is(.rows, .banner):hover");
}

let latest = null;

function show(evenIfAimedAt) {
  const parts = [...document.querySelectorAll("[data-live]")].map((part) => [part, latest.getElementById(part.id)]);
  const moves = ([part, fresh]) => rowsOf(part) !== rowsOf(fresh);
  const held = !evenIfAimedAt && parts.some(([part]) => isAimedAt(part)) ? parts.filter(moves) : [];
  for (const pair of parts) if (!held.includes(pair)) patch(...pair);
  document.getElementById("changed").hidden = held.length === 0;
}

const main = document.querySelector("main");
// A report, or what an MCP server says of a tool, is not worked out again just to keep the frame around it fresh.
const source = main.querySelector("[data-live]") ? location.href : main.dataset.refresh;

async function refresh() {
  const answer = await fetch(source, { redirect: "error", signal: AbortSignal.timeout(20000) });
  latest = new DOMParser().parseFromString(await answer.text(), "text/html");
  show(false);
}

async function keepUp() {
  if (!document.hidden) {
    document.getElementById("stale").hidden = await refresh().then(() => true, () => false);
  }
  setTimeout(keepUp, EVERY_MS);
}

// The second half of a double click may land on the next page, where another button has taken the first one's place.
document.addEventListener("click", (event) => event.detail > 1 && event.target.closest("button") && event.preventDefault());
document.getElementById("changed").addEventListener("click", () => show(true));
if (main.dataset.refresh) setTimeout(keepUp, EVERY_MS);

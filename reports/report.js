// Shows, hides and copies content that is already on the page. It creates no markup and fetches nothing.
"use strict";
document.documentElement.classList.add("scripted");

const findAll = (scope, selector) => [...scope.querySelectorAll(selector)];

let lastZoomed = null;

function zoom(trigger) {
  const map = (lastZoomed = trigger.closest(".map"));
  const from = map.querySelector(".view:not([hidden])");
  const to = map.querySelector(`[data-view="${trigger.dataset.zoom}"]`);
  from.hidden = true;
  to.hidden = false;
  // When zooming out, focus the tile that was just left.
  const origin = to.querySelector(`.tile[data-zoom="${from.dataset.view}"] > button`);
  (origin ?? to.querySelector("[aria-pressed=true]") ?? to).focus({ preventScroll: true });
}

// Returns a row's text, plus the headings, messages and fixes that it shares with other rows.
function searchText(row) {
  let text = row.textContent;
  for (let list = row; (list = list.parentElement.closest("[data-list]")); ) {
    for (const part of findAll(list, ":scope > [data-search-text], :scope > .remedy > span")) text += ` ${part.textContent}`;
  }
  return text.toLowerCase();
}

function filter(form) {
  const section = form.closest("section");
  const { text, ...chosen } = Object.fromEntries(new FormData(form));
  const terms = text.toLowerCase().split(/\s+/).filter(Boolean);
  const choices = Object.entries(chosen).filter(([, value]) => value);
  const isActive = terms.length + choices.length > 0;
  const rows = findAll(section, "[data-row]");
  for (const row of rows) {
    const card = row.closest(".finding").dataset;
    const rowText = terms.length ? searchText(row) : "";
    const isChosen = choices.every(([key, value]) => card[key] === value);
    row.hidden = !(isChosen && terms.every((term) => rowText.includes(term)));
  }
  for (const list of findAll(section, "[data-list]")) {
    list.hidden = !list.querySelector("[data-row]:not([hidden])");
  }
  for (const details of findAll(section, "details")) details.open = isActive;
  const matching = rows.filter((row) => !row.hidden).length;
  section.querySelector(".matching").textContent = matching.toLocaleString("en");
  section.querySelector(".empty").hidden = matching > 0;
  section.classList.toggle("filtered", isActive);
}

function clear(form) {
  form.reset();
  filter(form);
}

async function copy(button) {
  const source = button.parentElement.querySelector("[data-source]");
  let isCopied = true;
  try {
    await navigator.clipboard.writeText(source.textContent);
  } catch {
    // Over plain HTTP, browsers offer no clipboard API.
    getSelection().selectAllChildren(source);
    isCopied = document.execCommand("copy");
  }
  button.textContent = isCopied ? "Copied" : "Selected";
  clearTimeout(button.resetTimer);
  button.resetTimer = setTimeout(() => (button.textContent = "Copy"), 2500);
}

addEventListener("click", ({ target }) => {
  const trigger = target.closest("[data-zoom]");
  if (trigger) zoom(trigger);
  if (target.matches(".copy")) copy(target);
  if (target.matches(".clear")) clear(target.form);
  // A link must not lead to a finding that the filter hides.
  if (target.closest(".blockers a")) findAll(document, ".filtered form").forEach(clear);
});
addEventListener("keydown", ({ key, target }) => {
  if (key !== "Escape" || target.matches("input, select")) return;
  // A click elsewhere takes the focus out of the map.
  const view = (target.closest(".map") ?? lastZoomed)?.querySelector(".view:not([hidden])");
  const parent = view?.querySelector(".crumbs button:last-of-type");
  if (parent) zoom(parent);
});
addEventListener("input", ({ target }) => filter(target.form));
addEventListener("submit", (event) => event.preventDefault());

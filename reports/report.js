// Shows, hides and copies what the page already holds. It makes no markup and fetches nothing.
"use strict";
document.documentElement.classList.add("scripted");

const all = (scope, selector) => [...scope.querySelectorAll(selector)];

function zoom(trigger) {
  const map = trigger.closest(".map");
  const from = map.querySelector(".view:not([hidden])");
  const to = map.querySelector(`[data-view="${trigger.dataset.zoom}"]`);
  from.hidden = true;
  to.hidden = false;
  // Going up, the keyboard lands on the tile that it came from.
  const origin = to.querySelector(`.tile[data-zoom="${from.dataset.view}"] > button`);
  (origin ?? to.querySelector("[aria-pressed=true]") ?? to).focus({ preventScroll: true });
}

// A row's own words, and those that the lists around it say once for all their rows.
function wordsOf(row) {
  let words = row.textContent;
  for (let list = row; (list = list.parentElement.closest("[data-list]")); ) {
    for (const part of all(list, ":scope > [data-words], :scope > .remedy > span")) words += ` ${part.textContent}`;
  }
  return words.toLowerCase();
}

function filter(form) {
  const section = form.closest("section");
  const { text, ...chosen } = Object.fromEntries(new FormData(form));
  const terms = text.toLowerCase().split(/\s+/).filter(Boolean);
  const choices = Object.entries(chosen).filter(([, value]) => value);
  const isActive = terms.length + choices.length > 0;
  const rows = all(section, "[data-row]");
  for (const row of rows) {
    const card = row.closest(".finding").dataset;
    const words = terms.length ? wordsOf(row) : "";
    const isChosen = choices.every(([key, value]) => card[key] === value);
    row.hidden = !(isChosen && terms.every((term) => words.includes(term)));
  }
  for (const list of all(section, "[data-list]")) {
    list.hidden = !list.querySelector("[data-row]:not([hidden])");
  }
  for (const fold of all(section, "details")) fold.open = isActive;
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
    // A page that is served over plain HTTP has no clipboard API.
    getSelection().selectAllChildren(source);
    isCopied = document.execCommand("copy");
  }
  button.textContent = isCopied ? "Copied" : "Selected";
  clearTimeout(button.restoring);
  button.restoring = setTimeout(() => (button.textContent = "Copy"), 2500);
}

addEventListener("click", ({ target }) => {
  const trigger = target.closest("[data-zoom]");
  if (trigger) zoom(trigger);
  if (target.matches(".copy")) copy(target);
  if (target.matches(".clear")) clear(target.form);
  // A link must not lead to a finding that the filter hides.
  if (target.closest(".blockers a")) all(document, ".filtered form").forEach(clear);
});
addEventListener("keydown", ({ key, target }) => {
  const parent = target.closest(".view")?.querySelector(".crumbs button:last-of-type");
  if (key === "Escape" && parent) zoom(parent);
});
addEventListener("input", ({ target }) => filter(target.form));
addEventListener("submit", (event) => event.preventDefault());

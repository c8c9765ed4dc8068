// Filters and the details of a node. It only shows, hides and copies what the template has escaped.
"use strict";

const byId = (id) => document.getElementById(id);
const all = (selector) => [...document.querySelectorAll(selector)];
const isPressed = (button) => button.getAttribute("aria-pressed") === "true";
const press = (button, pressed) => button.setAttribute("aria-pressed", pressed);

const sections = all("#sections template").map((template) => template.content);
const statusButtons = all("nav [data-status]");
const groupButtons = all("[data-group]");
const tiles = new Map(all(".tile").map((tile) => [tile.dataset.node, tile]));
const rows = new Map(all("#grid tbody tr").map((row) => [row.dataset.node, row]));
const sectionsOf = (row) => row.dataset.sections.split(" ").map((index) => sections[index]);

const searchable = new Map();
function textOf(section) {
  if (!searchable.has(section)) {
    // Text of neighbouring cells must not run together.
    const walker = document.createTreeWalker(section, NodeFilter.SHOW_TEXT);
    const parts = [];
    while (walker.nextNode()) parts.push(walker.currentNode.data);
    searchable.set(section, parts.join(" ").replace(/\s+/g, " ").toLowerCase());
  }
  return searchable.get(section);
}

function filter() {
  const statuses = statusButtons.filter(isPressed).map((button) => button.dataset.status);
  const group = groupButtons.find(isPressed)?.dataset.group;
  const check = byId("check").value;
  const text = byId("text").value.trim().replace(/\s+/g, " ").toLowerCase();
  let shown = 0;
  for (const [name, row] of rows) {
    const matches =
      (!statuses.length || statuses.includes(row.dataset.status)) &&
      (!group || row.dataset.groups.split(" ").includes(group)) &&
      (!check || row.querySelectorAll(".c")[check].classList.contains("fail")) &&
      (!text || name.toLowerCase().includes(text) || sectionsOf(row).some((each) => textOf(each).includes(text)));
    row.hidden = !matches;
    // Tiles keep their places, so that a pattern such as one bad rack shows.
    tiles.get(name)?.classList.toggle("dim", !matches);
    if (matches) shown += 1;
  }
  byId("shown").textContent = `${shown} of ${rows.size}`;
  byId("nothing").hidden = shown > 0;
  byId("clear").hidden = !(statuses.length || group || check || text);
}

function clearFilters() {
  [...statusButtons, ...groupButtons].forEach((button) => press(button, false));
  byId("text").value = byId("check").value = "";
}

function showNode(name) {
  if (!rows.has(name)) return;
  byId("name").textContent = name;
  byId("details").replaceChildren(...sectionsOf(rows.get(name)).map((section) => section.cloneNode(true)));
  if (!byId("node").open) byId("node").showModal();
  byId("node").scrollTop = 0;
}

function followLink() {
  showNode(new URLSearchParams(location.hash.slice(1)).get("node"));
}

document.addEventListener("click", ({ target }) => {
  const button = target.closest("button");
  const node = target.closest("[data-node]")?.dataset.node;
  if (node !== undefined) {
    showNode(node);
    history.replaceState(null, "", `#${new URLSearchParams({ node })}`);
  } else if (target === byId("node") || button === byId("close")) {
    byId("node").close(); // the dialog itself is hit only on its backdrop
  } else if (button) {
    if (button === byId("clear")) clearFilters();
    else if (statusButtons.includes(button)) press(button, !isPressed(button));
    else groupButtons.forEach((each) => press(each, each === button && !isPressed(each)));
    filter();
  }
});
byId("node").addEventListener("close", () => {
  if (!byId("node").open) history.replaceState(null, "", "#");
});
byId("text").addEventListener("input", filter);
byId("check").addEventListener("change", filter);
window.addEventListener("hashchange", followLink);
filter();
followLink();

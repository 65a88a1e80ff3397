"use strict";

function sortBy(header) {
  const body = header.closest("table").tBodies[0];
  const direction = header.getAttribute("aria-sort") === "ascending" ? -1 : 1;
  for (const other of header.parentNode.cells) other.removeAttribute("aria-sort");
  header.setAttribute("aria-sort", direction > 0 ? "ascending" : "descending");
  const rows = [...body.rows].sort((first, second) => {
    const [a, b] = [first, second].map((row) => row.cells[header.cellIndex]);
    if (!header.classList.contains("number")) {
      return direction * a.textContent.localeCompare(b.textContent, undefined, { numeric: true });
    }
    const [x, y] = [a.dataset.value, b.dataset.value];
    // Absent figures go last in either direction.
    return (x === undefined) - (y === undefined) || direction * (x - y) || 0;
  });
  body.append(...rows);
}

for (const header of document.querySelectorAll("table.sortable th")) {
  const button = document.createElement("button");
  button.append(...header.childNodes);
  header.append(button);
  header.addEventListener("click", () => sortBy(header));
}

function addRow(body, cells, classes) {
  const row = body.insertRow();
  row.className = classes.join(" ");
  cells.forEach((text, at) => {
    const cell = row.insertCell();
    cell.textContent = text;
    if (at !== 1 && at !== 2) cell.className = "number";
  });
}

function search(box, index, query) {
  const [mostColumns, mostLevels] = [10, 50];
  const closeness = ([feature, level]) => {
    const name = level.toLowerCase();
    const full = `${index.features[feature].toLowerCase()}=${name}`;
    return name === query || full === query ? 2 : Number((query.includes("=") ? full : name).includes(query));
  };
  const found = (query ? index.columns : [])
    .map((column) => [column[2].reduce((best, level) => Math.max(best, closeness(level)), 0), column])
    .filter(([best]) => best)
    .sort((a, b) => b[0] - a[0]);
  const body = box.querySelector("tbody");
  body.replaceChildren();
  for (const [best, [column, total, levels]] of found.slice(0, mostColumns)) {
    const ordered = [...levels].sort((a, b) => (closeness(b) === best) - (closeness(a) === best)).slice(0, mostLevels);
    ordered.forEach((level, at) => {
      const [feature, name, count, sign] = level;
      const cells = [column < 0 ? "none" : column, index.features[feature], name, count.toLocaleString("en"), ["−", "", "+"][sign + 1]];
      addRow(body, cells, [closeness(level) === best ? "match" : "", at ? "" : "first"]);
    });
    if (total > ordered.length) addRow(body, ["", "", `and ${(total - ordered.length).toLocaleString("en")} more`, "", ""], []);
  }
  box.querySelector(".scroll").hidden = !found.length;
  const shown = found.length > mostColumns ? `; the first ${mostColumns} are shown` : "";
  const count = `Found in ${found.length.toLocaleString("en")} column${found.length === 1 ? "" : "s"}${shown}.`;
  box.querySelector("[role=status]").textContent = !query ? "" : found.length ? count : "No level in this page matches.";
}

for (const box of document.querySelectorAll(".search")) {
  const index = JSON.parse(box.querySelector("script").textContent);
  box.hidden = false;
  box.querySelector("input").addEventListener("input", (event) => search(box, index, event.target.value.trim().toLowerCase()));
}

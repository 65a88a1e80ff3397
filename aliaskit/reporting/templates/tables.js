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

// Phones hide scroll bars, so say in words when there is more to the side, and let the keyboard reach it.
const overflow = new ResizeObserver((changes) => {
  for (const { target } of changes) {
    const hasMore = target.scrollWidth > target.clientWidth + 1;
    target.previousElementSibling.hidden = !hasMore;
    target.tabIndex = hasMore ? 0 : -1;
  }
});
for (const box of document.querySelectorAll(".scroll")) {
  box.insertAdjacentHTML("beforebegin", '<p class="hint" hidden>Scroll sideways for more →</p>');
  overflow.observe(box);
}

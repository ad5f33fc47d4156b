// Tables that sort by a click on a heading.

const collator = new Intl.Collator("en", { numeric: true });

// Sorts by `key`, with blanks last whichever way it runs.
function ordering(key, direction) {
  return (first, second) => {
    const a = key(first), b = key(second);
    const noA = a === null || a === "", noB = b === null || b === "";
    if (noA || noB) return noA - noB;
    return direction * (typeof a === "number" ? a - b : collator.compare(a, b));
  };
}

// Makes each heading a button that calls `sort(heading, 1 or -1)`.
function sortOnClick(table, sort) {
  const headings = table.querySelectorAll("th");
  for (const heading of headings) {
    const button = document.createElement("button");
    button.append(...heading.childNodes);
    heading.append(button);
    button.addEventListener("click", () => {
      const ascending = heading.ariaSort !== "ascending";
      headings.forEach((other) => other.removeAttribute("aria-sort"));
      heading.ariaSort = ascending ? "ascending" : "descending";
      sort(heading, ascending ? 1 : -1);
    });
  }
}

function setUpTable(table) {
  const body = table.tBodies[0];
  sortOnClick(table, (heading, direction) => {
    const key = (row) => {
      const cell = row.cells[heading.cellIndex];
      return "value" in cell.dataset ? Number(cell.dataset.value) : cell.textContent;
    };
    body.append(...[...body.rows].sort(ordering(key, direction)));
  });
}

onLoad(() => document.querySelectorAll("table.sortable").forEach(setUpTable));

// Figures, tables and text that leave the page, as files or by the clipboard.

function save(name, type, content) {
  const href = URL.createObjectURL(new Blob([content], { type }));
  element("a", { href, download: name.replace(/[^\p{L}\p{N}.+-]+/gu, "_") }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

// Text that a spreadsheet would run as a formula gets an apostrophe, as in the CSV tables.
function inert(value) {
  return typeof value === "string" && /^'*[=+\-@\t\r]/.test(value) ? `'${value}` : value;
}

// `rows` are arrays, the header first. The mark at the start tells Excel that the file is UTF-8.
function saveCsv(name, rows) {
  save(`${name}.csv`, "text/csv", `\ufeff${d3.csvFormatRows(rows.map((row) => row.map(inert)))}\n`);
}

function saveSvg(name, svg) {
  save(`${name}.svg`, "image/svg+xml", new XMLSerializer().serializeToString(svg));
}

function copyButton(text) {
  const made = button("Copy", async () => {
    await navigator.clipboard.writeText(text());
    made.textContent = "Copied";
    setTimeout(() => (made.textContent = "Copy"), 1500);
  });
  made.hidden = !navigator.clipboard; // a page served without encryption has none
  return made;
}

function offer(after, ...buttons) {
  after.after(element("div", { className: "saving screen" }, ...buttons));
}

// As they are shown and sorted, with numbers as a spreadsheet reads them.
function rowsOf(table) {
  return [...table.rows].map((row) => [...row.cells].map((cell) => {
    const text = cell.textContent.trim();
    const number = Number(text.replaceAll(",", "").replace("−", "-"));
    return "value" in cell.dataset && !Number.isNaN(number) ? number : text;
  }));
}

onLoad(() => {
  for (const table of document.querySelectorAll("table[data-name]")) {
    const tabbed = () => d3.tsvFormatRows(rowsOf(table).map((row) => row.map(inert)));
    offer(table.parentNode, button("Save CSV", () => saveCsv(table.dataset.name, rowsOf(table))), copyButton(tabbed));
  }
  for (const image of document.querySelectorAll("img[data-file]")) {
    const { file } = image.dataset;
    offer(image.closest("figure").lastElementChild, button(`Save ${file.slice(-3).toUpperCase()}`, () => element("a", { href: image.src, download: file }).click()));
  }
  for (const text of document.querySelectorAll("[data-copy]")) offer(text, copyButton(() => text.innerText));
});

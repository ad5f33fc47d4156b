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

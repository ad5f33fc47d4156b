// The table of all tests.

const ROWS_PER_PAGE = 50;
const SHORT_NAME = 12;
const SAVED_COLUMNS = {
  ...{ feature: "Feature", about: "Description", kind: "Kind", against: "Against", test: "Test", term: "Term", time: "Visits", n: "n" },
  ...{ estimate: "Effect", low: "95% CI low", high: "95% CI high", effect: "Measured as" },
  ...{ p: "p", q: "Family q", q_primary: "q", result: "Result", note: "Note" },
};

function spell(value) {
  if (value === null) return "";
  const tiny = value !== 0 && Math.abs(value) < 1e-4;
  const text = tiny ? value.toExponential(1) : String(value);
  return text.replace("Infinity", "∞").replaceAll("-", "−");
}

// A short name, such as "week 12", stays on one line.
function unbroken(name) {
  return name.length > SHORT_NAME ? name : name.replaceAll(" ", "\u00a0");
}

function addCell(row, text, ...remarks) {
  const cell = row.insertCell();
  cell.textContent = text;
  for (const remark of remarks.filter(Boolean)) {
    cell.appendChild(document.createElement("small")).textContent = remark;
  }
  return cell;
}

function addTest(body, get, level, wanted) {
  const row = body.insertRow();
  const addNumber = (column) => {
    const cell = addCell(row, spell(get(column)));
    cell.className = "number";
    return cell;
  };
  const [low, high] = [spell(get("low")), spell(get("high"))];
  const interval = low && high ? ` (${low} to ${high})` : "";
  const name = addCell(row, unbroken(get("feature")), get("about")).firstChild;
  if (wanted.kind !== "patient_group") {
    const link = element("a", { href: "#features" }, name.textContent);
    link.dataset.show = JSON.stringify(wanted);
    name.replaceWith(link);
  }
  addCell(row, get("against"));
  addCell(row, get("test"), get("term"));
  addCell(row, [get("since"), get("visit")].filter(Boolean).map(unbroken).join(" to "));
  addNumber("n");
  addCell(row, spell(get("estimate")) + interval, get("effect"), get("note"));
  addNumber("p");
  addNumber("q");
  addNumber("q_primary").classList.toggle("passes", (get("q_primary") ?? 1) < level);
}

// Only one page of rows is ever in the document, so tens of thousands stay quick.
function setUpTests({ rows, words, links, numbers, level }) {
  const [table, search, count, previous, next] = ["all-tests", "search", "count", "previous", "next"]
    .map((id) => document.getElementById(id));
  const selects = [...document.querySelectorAll("#tests .filters select")];
  const order = Array.from({ length: rows }, (_, row) => row);
  let shown = order;
  let start = 0;
  // A cluster is also found by its name in the tables.
  const searched = [...Object.values(words), links.feature].map(({ names, codes }) => ({ texts: names.map(searchable), codes }));

  function get(column, row) {
    if (column in words) return words[column].names[words[column].codes[row]];
    return numbers[column][row] === null ? null : Number(numbers[column][row]);
  }

  // Text is ranked once by name, which is far quicker than collating it row by row.
  function sortKeys(column) {
    if (column in numbers) return numbers[column].map((_, row) => get(column, row));
    const { names, codes } = words[column];
    const ranks = new Map(names.filter(Boolean).sort(collator.compare).map((name, rank) => [name, rank]));
    return codes.map((code) => ranks.get(names[code]) ?? null);
  }

  function show(from) {
    start = from;
    const page = shown.slice(start, start + ROWS_PER_PAGE);
    table.tBodies[0].replaceChildren();
    for (const row of page) {
      const wanted = Object.entries(links).map(([column, { names, codes }]) => [column, names[codes[row]]]);
      addTest(table.tBodies[0], (column) => get(column, row), level, Object.fromEntries(wanted));
    }
    const [first, last, some, all] = [start + 1, start + page.length, shown.length, rows]
      .map((value) => value.toLocaleString("en"));
    const filtered = shown.length < rows ? ` that match, among ${all}` : "";
    count.textContent = page.length ? `Rows ${first} to ${last} of ${some}${filtered}` : "No row matches";
    previous.disabled = start === 0;
    next.disabled = start + ROWS_PER_PAGE >= shown.length;
  }

  function filter() {
    const wanted = searchTerms(search.value, searched.flatMap(({ texts }) => texts)).map(({ pattern, number }) => {
      const hits = searched.map(({ texts }) => texts.map((text) => pattern.test(text)));
      const counted = Number.isNaN(number) ? [] : Object.values(numbers);
      return (row) => searched.some(({ codes }, at) => hits[at][codes[row]]) || counted.some((column) => column[row] === number);
    });
    const chosen = selects.filter((select) => select.value);
    shown = order.filter((row) =>
      wanted.every((found) => found(row)) &&
      chosen.every((select) => get(select.dataset.column, row) === select.value));
    show(0);
  }

  for (const select of selects) {
    words[select.dataset.column].names.forEach((name) => select.add(new Option(name, name)));
    select.addEventListener("change", filter);
  }
  for (const link of document.querySelectorAll("a[data-against]")) {
    link.addEventListener("click", () => {
      search.value = "";
      for (const select of selects) {
        select.value = select.dataset.column === "against" ? link.dataset.against : "";
      }
      filter();
    });
  }
  sortOnClick(table, (heading, direction) => {
    const keys = sortKeys(heading.dataset.column);
    order.sort(ordering((row) => keys[row], direction));
    filter();
  });
  search.addEventListener("input", filter);
  previous.addEventListener("click", () => show(start - ROWS_PER_PAGE));
  next.addEventListener("click", () => show(start + ROWS_PER_PAGE));
  const columns = Object.keys(SAVED_COLUMNS);
  const matching = () => [Object.values(SAVED_COLUMNS), ...shown.map((row) => columns.map((column) => get(column, row)))];
  offer(table.parentNode, button("Save CSV", () => saveCsv("tests", matching())));
  filter();
  table.ariaBusy = "false";
}

onLoad(async () => {
  const data = document.getElementById("test-data");
  if (!data) return;
  setUpTests(await unpacked(data.textContent));
});

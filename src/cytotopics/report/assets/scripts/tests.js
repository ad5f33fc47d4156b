// The table of all tests.

const ROWS_PER_PAGE = 50;
const SHORT_NAME = 12;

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

function addTest(body, get, level) {
  const row = body.insertRow();
  const addNumber = (column) => {
    const cell = addCell(row, spell(get(column)));
    cell.className = "number";
    return cell;
  };
  const [low, high] = [spell(get("low")), spell(get("high"))];
  const interval = low && high ? ` (${low} to ${high})` : "";
  addCell(row, unbroken(get("feature")));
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
function setUpTests({ rows, words, numbers, level }) {
  const [table, search, count, previous, next] = ["all-tests", "search", "count", "previous", "next"]
    .map((id) => document.getElementById(id));
  const selects = [...document.querySelectorAll(".filters select")];
  const order = Array.from({ length: rows }, (_, row) => row);
  let shown = order;
  let start = 0;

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
    page.forEach((row) => addTest(table.tBodies[0], (column) => get(column, row), level));
    const [first, last, some, all] = [start + 1, start + page.length, shown.length, rows]
      .map((value) => value.toLocaleString("en"));
    const filtered = shown.length < rows ? ` that match, among ${all}` : "";
    count.textContent = page.length ? `Rows ${first} to ${last} of ${some}${filtered}` : "No row matches";
    previous.disabled = start === 0;
    next.disabled = start + ROWS_PER_PAGE >= shown.length;
  }

  function filter() {
    const wanted = search.value.trim().toLowerCase();
    const searched = Object.values(words).map(({ names, codes }) => {
      const hits = names.map((name) => name.toLowerCase().includes(wanted));
      return (row) => hits[codes[row]];
    });
    const chosen = selects.filter((select) => select.value);
    shown = order.filter((row) =>
      searched.some((hit) => hit(row)) &&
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
  show(0);
}

onLoad(() => {
  const data = document.getElementById("test-data");
  if (data) setUpTests(JSON.parse(data.textContent));
});

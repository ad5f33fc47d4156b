// The controls and the frame that the explorers share.

const LABEL_SIZE = 12;

// A row for controls, at the end of `parent`.
function controls(parent) {
  return parent.appendChild(element("div", { className: "filters screen" }));
}

// A labelled menu. `offer(options, chosen)` fills it with names or [value, name] pairs. It keeps the
// choice if that is still on offer, and hides a menu with nothing to choose.
function menu(row, label, options, onchange) {
  const select = element("select", { onchange, autocomplete: "off", ariaLabel: label });
  const whole = row.appendChild(element("label", {}, label, select));
  select.offer = (offered, chosen = select.value) => {
    const pairs = offered.map((each) => (Array.isArray(each) ? each : [each, each]));
    select.replaceChildren(...pairs.map(([value, name]) => new Option(name, value)));
    if (pairs.some(([value]) => String(value) === String(chosen))) select.value = chosen;
    whole.hidden = pairs.length < 2;
  };
  select.offer(options);
  return select;
}

// A plot that fits its place, with buttons to save it. `draw(width)` gives { svg, name, rows }: one
// SVG that stands by itself, its file's name, and a function for the rows of its CSV, if it has any.
// Returns the function that draws it again.
function framed(parent, draw) {
  const holder = parent.appendChild(element("div", { className: "plot" }));
  const asCsv = button("Save CSV", () => saveCsv(drawn.name, drawn.rows()));
  const asSvg = button("Save SVG", () => saveSvg(drawn.name, drawn.svg));
  parent.append(element("div", { className: "saving screen" }, asSvg, asCsv));
  let drawn, width;
  function redraw() {
    width = holder.clientWidth;
    drawn = draw(Math.max(width, 280));
    holder.replaceChildren(drawn.svg);
    asCsv.hidden = !drawn.rows;
  }
  redraw();
  new ResizeObserver(() => {
    if (holder.clientWidth && holder.clientWidth !== width) requestAnimationFrame(redraw);
  }).observe(holder);
  return redraw;
}

// Observable Plot in the page's style.
function plot(options) {
  return Plot.plot({ ...options, style: { fontSize: `${LABEL_SIZE}px`, color: "#222", ...options.style } });
}

const ruler = element("canvas").getContext("2d");

function textWidth(text, weight = "normal") {
  ruler.font = `${weight} ${LABEL_SIZE}px system-ui, sans-serif`;
  return ruler.measureText(text).width;
}

// `text`, cut short if it is wider than `width`.
function fitted(text, width) {
  if (textWidth(text) <= width) return text;
  let letters = [...text];
  while (letters.length > 1 && textWidth(`${letters.join("")}…`) > width) letters = letters.slice(0, -1);
  return `${letters.join("")}…`;
}

// Lines break at spaces, and inside a word that is wider than a line.
function wrapped(text, width, weight) {
  const lines = [], fits = (line) => textWidth(line, weight) <= width;
  const add = (part, gap) => (lines.length && fits(lines.at(-1) + gap + part) ? (lines[lines.length - 1] += gap + part) : lines.push(part));
  for (const word of text.split(" ")) (fits(word) ? [word] : [...word]).forEach((part, at) => add(part, at ? "" : " "));
  return lines;
}

// One SVG of a title, lines of `notes`, a `key` of [name, colour] pairs, and `plots` in as many rows as
// they need, so that the saved file says all that the page does. `alt` is read out in its place.
function sheet(width, { title = "", notes = [], key = [], plots, alt }) {
  const svg = d3.create("svg").attr("role", "img").attr("aria-label", alt).attr("fill", "#222")
    .attr("font-family", "system-ui, sans-serif").attr("font-size", LABEL_SIZE);
  const paper = svg.append("rect").attr("fill", "white").attr("width", width);
  const line = 1.4 * LABEL_SIZE;
  const write = (text, x, y) => svg.append("text").attr("x", x).attr("y", y + LABEL_SIZE).text(text);
  let x = 0, y = 0, rowHeight = 0;
  function place(itemWidth, itemHeight) {
    if (x && x + itemWidth > width) endRow();
    rowHeight = Math.max(rowHeight, itemHeight);
    x += itemWidth;
    return [x - itemWidth, y];
  }
  function endRow() {
    [x, y, rowHeight] = [0, y + rowHeight, 0];
  }
  for (const text of title ? wrapped(title, width, "bold") : []) write(text, ...place(width, line)).attr("font-weight", "bold");
  for (const text of notes.flatMap((note) => wrapped(note, width))) write(text, ...place(width, line)).attr("fill", "#57606a");
  for (const [name, colour] of key) {
    const text = fitted(name, width - 30);
    const [left, top] = place(textWidth(text) + 30, line);
    svg.append("rect").attr("x", left).attr("y", top + 3).attr("width", 10).attr("height", 10).attr("fill", colour);
    write(text, left + 14, top);
  }
  endRow();
  for (const each of plots) {
    const [left, top] = place(Number(each.getAttribute("width")), Number(each.getAttribute("height")));
    svg.append("g").attr("transform", `translate(${left},${top})`).append(() => each);
  }
  endRow();
  paper.attr("height", y);
  return svg.attr("width", width).attr("height", y).attr("viewBox", [0, 0, width, y].join(" ")).node();
}

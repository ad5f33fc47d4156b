// Populations by markers. Each view is one question, measure, panel and comparison.
{
  const MENUS = { question: "Question", panel: "Panel", measure: "Measure", comparison: "Comparison" };
  const colour = (shade) => d3.interpolateRdBu(1 - shade);
  const squaresOf = ({ squares }) => squares.feature.map((_, at) => Object.fromEntries(Object.entries(squares).map(([name, values]) => [name, values[at]])));
  const isStrongest = (square) => square.comparison === square.strongest;

  // In a place `pitch` wide. One that was not tested has no square.
  function mark(place, pitch, square) {
    const middle = pitch / 2;
    if (!square) return place.append("path").attr("d", `M${middle - 3},${middle + 3}l6,-6`).attr("stroke", "#aab1b9");
    const side = square.passes && isStrongest(square) ? pitch - 1 : 0.55 * pitch;
    const ink = Math.abs(square.shade - 0.5) > 0.3 ? "white" : "#222";
    place.append("rect").attr("width", pitch).attr("height", pitch).attr("fill", "transparent");
    place.append("rect").attr("x", middle - side / 2).attr("y", middle - side / 2).attr("width", side).attr("height", side)
      .attr("fill", colour(square.shade)).attr("stroke", "#8c959f").attr("stroke-width", 0.5);
    if (square.passes) {
      place.append("circle").attr("cx", middle).attr("cy", middle).attr("r", 2.8).attr("stroke", ink).attr("fill", isStrongest(square) ? ink : "none");
    }
  }

  function told(view, square) {
    const test = isStrongest(square) ? square.q : `the primary test is of ${square.strongest}, ${square.q}`;
    return `${view.markers[square.column]} in ${view.rows[square.row][0]}, ${square.comparison}. ${view.scale}: ${d3.format(",.3~r")(square.estimate)}; ${test}`;
  }

  // The markers are cut into as many blocks as the width needs.
  function blocks(view, squares, width) {
    const names = view.rows.map(([name, depth]) => [fitted(name, 0.45 * width - 10 * depth), 10 * depth]);
    const left = d3.max(names, ([name, indent]) => textWidth(name) + indent) + 8;
    const room = width - left;
    const size = Math.ceil(view.markers.length / Math.ceil((view.markers.length * 20) / room));
    const pitch = Math.floor(Math.min(room / size, view.rows.length > 16 ? 24 : 34));
    const at = d3.index(squares, (each) => each.row, (each) => each.column);
    return d3.range(0, view.markers.length, size).map((first) => {
      const markers = view.markers.slice(first, first + size).map((name) => fitted(name, 110));
      const top = d3.max(markers, (name) => textWidth(name)) + 16;
      const svg = d3.create("svg").attr("width", width).attr("height", top + pitch * names.length + 4);
      const write = (text) => svg.append("text").attr("dy", "0.35em").text(text);
      markers.forEach((name, column) => write(name).attr("transform", `translate(${left + (column + 0.5) * pitch},${top - 5}) rotate(-90)`));
      names.forEach(([name, indent], row) => {
        write(name).attr("x", indent).attr("y", top + (row + 0.5) * pitch);
        svg.append("path").attr("d", `M0,${top + row * pitch}H${left + markers.length * pitch}`).attr("stroke", indent ? "#f0f2f4" : "#d8dee4");
        markers.forEach((_, column) => {
          const square = at.get(row)?.get(first + column);
          const place = svg.append(square ? "a" : "g").attr("transform", `translate(${left + column * pitch},${top + row * pitch})`);
          if (square) {
            place.attr("href", "#features").attr("data-show", JSON.stringify({ kind: "marker_level", feature: square.feature, ...view.tests }));
            place.append("title").text(told(view, square));
          }
          mark(place, pitch, square);
        });
      });
      return svg.node();
    });
  }

  function key(squares, level) {
    const example = { shade: 0.5, comparison: "", strongest: "" };
    const entries = [
      [`q < ${level}`, { ...example, passes: true }],
      squares.some((each) => each.passes && !isStrongest(each)) && [`q < ${level}, for another comparison`, { ...example, passes: true, strongest: "other" }],
      ["Tested, and does not pass", example],
      ["Not tested"],
    ];
    return entries.filter(Boolean).map(([text, square]) => {
      const svg = d3.create("svg").attr("width", textWidth(text) + 42).attr("height", 24);
      mark(svg.append("g").attr("transform", "translate(1,1)"), 20, square);
      svg.append("text").attr("x", 26).attr("y", 15).text(text);
      return svg.node();
    });
  }

  explorers.changes = (stage, { views, level }) => {
    const row = controls(stage);
    const menus = Object.entries(MENUS).map(([field, label], place) => [field, menu(row, label, [], () => (choose(place + 1), redraw()))]);
    const found = (view) => d3.sum(view.squares.passes, (passes, at) => passes && view.squares.comparison[at] === view.squares.strongest[at]);
    let view;

    // The first menus stay as they are. The others go to the view in which most squares pass.
    function choose(settled) {
      const fitting = (until) => views.filter((each) => menus.slice(0, until).every(([field, select]) => each[field] === select.value));
      view = d3.greatest(fitting(settled), found);
      menus.forEach(([field, select], place) => select.offer([...new Set(fitting(place).map((each) => each[field]))], view[field]));
    }

    function draw(width) {
      const squares = squaresOf(view);
      const title = `${[view.question, view.comparison, view.panel && `panel ${view.panel}`].filter(Boolean).join(", ")}: ${view.measure.toLowerCase()}`;
      const passing = d3.sort(squares.filter((each) => each.passes && isStrongest(each)), (each) => -Math.abs(each.shade - 0.5));
      const tally = `${passing.length || "None"} of ${squares.length} tested ${passing.length === 1 ? "passes" : "pass"} here.`;
      const largest = passing.slice(0, 3).map((each) => `${view.markers[each.column]} in ${view.rows[each.row][0]} (${each.shade > 0.5 ? "red" : "blue"})`);
      const alt = `A heat map of populations by markers. ${title}. ${view.note} ${tally}${largest.length ? ` Largest: ${largest.join(", ")}.` : ""}`;
      const plots = [...blocks(view, squares, width), colourBar(width, view.scale, colour, view.ticks), ...key(squares, level)];
      const rows = () => [
        ["population", "marker", "comparison", view.scale, "comparison of the primary test", "q of the primary test"],
        ...squares.map((each) => [view.rows[each.row][0], view.markers[each.column], each.comparison, each.estimate, each.strongest, each.q_value]),
      ];
      const svg = sheet(width, { title, notes: [`${view.note} ${tally}`], plots, alt });
      svg.setAttribute("role", "group"); // an image would hide its links from a screen reader
      return { name: title, rows, svg };
    }

    choose(0);
    const redraw = framed(stage, draw);
  };
}

// A scale of colours, as a plot for a `sheet`. `colour` and the `ticks`, [place, label], run from 0 to 1.
function colourBar(width, name, colour, ticks) {
  const [left, length, steps] = [16, Math.min(width - 40, 280), 64];
  const lines = wrapped(name, width - 4);
  const top = 10 + 16 * lines.length;
  const svg = d3.create("svg").attr("width", width).attr("height", top + 34);
  lines.forEach((text, line) => svg.append("text").attr("y", 20 + 16 * line).text(text));
  svg.selectAll("rect").data(d3.range(steps)).join("rect").attr("x", (step) => left + (step * length) / steps)
    .attr("y", top).attr("width", length / steps + 0.5).attr("height", 10).attr("fill", (step) => colour((step + 0.5) / steps));
  for (const [place, label] of ticks.filter(([, label]) => label)) {
    const tick = svg.append("g").attr("transform", `translate(${left + place * length},${top + 10})`);
    tick.append("line").attr("y2", 4).attr("stroke", "#222");
    tick.append("text").attr("y", 17).attr("text-anchor", "middle").text(label);
  }
  return svg.node();
}

// Any sample's gates and quality control, and any gate across the samples.
{
  const ALERT = "#b2182b", GREY = "#57606a", INSIDE = "#3d85b8", OUTSIDE = "#c9ced3", OUTLINE = "#d81b60";
  const LINE = 1.35 * LABEL_SIZE, GAP = 14, WHOLE = [0, 1000], PAGE = 12, LEVELS = 84;
  const MARGINS = { marginLeft: 60, marginRight: 16, marginTop: 8, marginBottom: 38 };
  const COLOURS = d3.range(LEVELS + 1).map((level) => d3.rgb(d3.interpolateViridis(level / LEVELS)));

  const levels = (letters) => Array.from(letters, (letter) => letter.charCodeAt(0) - 40);
  const heights = (letters) => levels(letters).map((level) => level / LEVELS);
  const marked = (sample) => (sample.flags.length ? `⚠ ${sample.name}` : sample.name);
  const reasons = (sample, plots, gate = "") =>
    sample.flags.filter((flag) => flag[0] === plots && flag[1] === gate).map((flag) => flag[2]);
  const short = (value, _, all) => d3.format(d3.max(all, Math.abs) < 1e4 ? ",~r" : "~s")(value).replace("k", "K");

  // A plot with a heading and one line above it, and warnings and notes below.
  function tile(width, { title, line, picture, warnings = [], notes = [] }) {
    const svg = d3.create("svg").attr("class", "tile");
    let y = 6;
    const write = (text, colour) => svg.append("text").attr("y", (y += LINE) - 4).attr("fill", colour).text(text);
    write(fitted(warnings.length ? `⚠ ${title}` : title, 0.85 * (width - GAP)), warnings.length ? ALERT : null).attr("font-weight", "bold");
    write(fitted(line, width - GAP), GREY);
    if (picture) {
      svg.append("g").attr("transform", `translate(0,${y})`).append(() => picture);
      y += Number(picture.getAttribute("height"));
    }
    for (const [texts, colour] of [[notes, GREY], [warnings, ALERT]]) {
      texts.flatMap((text) => wrapped(text, width - GAP)).forEach((text) => write(fitted(text, width - GAP), colour));
    }
    return svg.attr("width", width).attr("height", y + 8).node();
  }

  // The marks of an axis, "X" or "Y", whose `ticks` are [place, label] pairs or a number to aim for.
  function axis(letter, name, length, ticks) {
    const draw = Plot[`axis${letter}`];
    const named = { label: fitted(name, length), labelAnchor: "center", labelArrow: "none", labelOffset: letter === "X" ? 33 : 57 };
    if (!Array.isArray(ticks)) return draw({ ...named, ticks, tickFormat: short, tickSize: 5 });
    const labels = new Map(ticks.filter(([, label]) => label));
    return [
      draw(ticks.map(([place]) => place), { text: null, label: null, tickSize: 2.5 }),
      draw([...labels.keys()], { ...named, tickFormat: (place) => labels.get(place), tickSize: 5 }),
    ];
  }

  function density({ heights: letters, extent: [across, up], outline }) {
    const side = Math.sqrt(letters.length), image = new ImageData(side, side);
    levels(letters).forEach((level, at) => {
      const { r, g, b } = COLOURS[level];
      if (level) image.data.set([r, g, b, 255], 4 * ((side - 1 - (at % side)) * side + Math.floor(at / side)));
    });
    const canvas = element("canvas", { width: side, height: side });
    canvas.getContext("2d").putImageData(image, 0, 0);
    return [
      (_, { x, y }) => d3.create("svg:image").attr("href", canvas.toDataURL()).attr("preserveAspectRatio", "none")
        .attr("style", "image-rendering:pixelated").attr("x", x(across[0])).attr("y", y(up[1]))
        .attr("width", x(across[1]) - x(across[0])).attr("height", y(up[0]) - y(up[1])).node(),
      Plot.line(outline, { curve: "linear-closed", stroke: OUTLINE, strokeWidth: 2, clip: true }),
    ];
  }

  // Points on the outline of even bins from `start` to `end`.
  function steps(values, [start, end]) {
    const edge = (at) => start + ((end - start) * at) / values.length;
    return values.flatMap((value, at) => [[edge(at), value], [edge(at + 1), value]]);
  }

  const area = (points, fill, more) => Plot.areaY(points, { x: ([x]) => x, y2: ([, y]) => y, y1: 0, fill, ...more });

  function histogram({ heights: letters, extent, outline, inside }) {
    const points = steps(heights(letters).map((height) => 1000 * height ** 2), extent[0]);
    const [low, high] = d3.extent(outline.flat());
    // The rest of the outline folds onto the gate's ends, where it has no area.
    const within = points.map(([x, y]) => [Math.max(low, Math.min(x, high)), y]).filter(([x]) => x >= 0 && x <= 1000);
    return [
      area(points, inside ? OUTSIDE : INSIDE),
      area(within, inside ? INSIDE : OUTSIDE),
      Plot.ruleX([low, high].filter((x) => x >= 0 && x <= 1000), { stroke: OUTLINE, strokeWidth: 2 }),
    ];
  }

  function yieldOf({ count, percent, parent }) {
    if (count === null) return "Count and share unknown";
    if (percent === null) return count ? `${count.toLocaleString("en")} events, share unknown` : "No events";
    const share = percent > 99.9 && percent < 100 ? percent : d3.format(".3~r")(percent);
    return `${count.toLocaleString("en")} events, ${share}% of ${parent}`;
  }

  function gateTile(width, panel, sample, gate, title) {
    const about = { title, line: yieldOf(gate), warnings: reasons(sample, "gates", gate.name) };
    if (!gate.axes) return tile(width, { ...about, notes: gate.count === null ? [] : ["This gate has no axes of its own to plot."] });
    const [across, up] = gate.axes.map((at) => panel.axes[at]);
    const inner = width - MARGINS.marginLeft - MARGINS.marginRight, tall = inner * (up ? 1 : 0.62);
    const picture = plot({
      ...MARGINS, width, height: tall + MARGINS.marginTop + MARGINS.marginBottom,
      x: { domain: WHOLE }, y: { domain: WHOLE },
      marks: [
        up ? density(gate) : histogram(gate),
        Plot.frame({ stroke: about.warnings.length ? ALERT : GREY }),
        axis("X", across.name, inner, across.ticks),
        axis("Y", up?.name ?? "Events, % of peak", tall + 16, up?.ticks ?? [[0, "0"], [500, "50"], [1000, "100"]]),
      ],
    });
    const keeps = gate.cut ? [`Keeps ${gate.cut}.`] : [];
    return tile(width, { ...about, picture, notes: [...keeps, ...gate.piles.map((pile) => `${pile}.`)] });
  }

  // A plot along the acquisition, with the removed stretches shaded.
  function along(width, qc, colours, name, domain, marks) {
    const shaded = qc.removed.slice(0, 2).map((letters, at) =>
      area(steps(heights(letters).map((share) => domain[share < 0.5 ? 0 : 1]), qc.ends), colours[at], { y1: domain[0], fillOpacity: 0.18 }));
    return plot({
      ...MARGINS, width, height: 180, x: { domain: qc.ends }, y: { domain },
      marks: [shaded, marks, Plot.frame({ stroke: GREY }), axis("X", qc.across, width - 76, 4), axis("Y", name, 150, 3)],
    });
  }

  function rateTile(width, data, sample, title) {
    const { qc } = sample, colours = data.removed.map(([, colour]) => colour);
    const rate = heights(qc.rate).map((height) => height * (qc.timed ? qc.top : 100));
    const lost = qc.removed.map((letters, at) => [heights(letters).map((share, bin) => share * rate[bin]), colours[at]]);
    const layers = [[rate, data.kept[1]], ...d3.sort(lost, ([values]) => -d3.sum(values))];
    const marks = layers.map(([values, colour]) => area(steps(values, qc.ends), colour));
    const picture = along(width, qc, colours, qc.timed ? "Events per second" : "% of events", [0, 1.05 * d3.max(rate)], marks);
    return tile(width, { title, line: qc.told, picture, warnings: reasons(sample, "qc"), notes: qc.notes });
  }

  function signalTile(width, data, { qc }, { name, ends: [low, high], heights: letters }) {
    const filled = levels(qc.rate), air = 0.05 * (high - low);
    const medians = heights(letters).map((height, bin) => (filled[bin] ? low + height * (high - low) : NaN));
    const line = Plot.line(steps(medians, qc.ends), { strokeWidth: 1.2 });
    const picture = along(width, qc, data.removed.map(([, colour]) => colour), `Median ${name}`, [low - air, high + air], line);
    return tile(width, { title: "Signal", line: name, picture });
  }

  explorers.tube = (stage, data) => {
    const row = controls(stage);
    const panelMenu = menu(row, "Panel", data.panels.map(({ name }, at) => [at, name]), () => update());
    const viewMenu = menu(row, "Show", [], () => update());
    const sampleMenu = menu(row, "Sample", [], () => update());
    const [previous, next] = [["Previous", -1], ["Next", 1]].map(([text, way]) => button(text, () => turn(way)));
    const place = element("span", { role: "status" }), elsewhere = element("a");
    stage.append(element("div", { className: "pager screen" }, previous, next, place, elsewhere));
    let panel, order, redraw;

    // The menu's views are "sample", "qc", and the gates by their number.
    const gateName = () => panel.gates[viewMenu.value];
    const perPage = () => (viewMenu.value === "sample" ? 1 : PAGE);
    const first = () => sampleMenu.selectedIndex - (sampleMenu.selectedIndex % perPage());

    function update({ view = viewMenu.value, sample = sampleMenu.value } = {}) {
      panel = data.panels[panelMenu.value];
      const across = panel.gates.map((name, at) => [at, `Gate “${name}” across samples`]);
      viewMenu.offer([["sample", "One sample"], ...across, ...(panel.qc ? [["qc", "Quality control across samples"]] : [])], view);
      const here = (each) => reasons(each, viewMenu.value === "qc" ? "qc" : "gates", gateName()).length;
      order = viewMenu.value === "sample" ? panel.samples : d3.sort(panel.samples, (each) => !here(each));
      sampleMenu.offer(order.map((each) => [each.name, marked(each)]), sample);
      const start = first(), end = Math.min(start + perPage(), order.length), { file } = order[sampleMenu.selectedIndex];
      previous.disabled = !start;
      next.disabled = end === order.length;
      place.textContent = `${end - start > 1 ? `${start + 1} to ${end}` : end} of ${order.length.toLocaleString("en")}`;
      const wanted = encodeURIComponent(JSON.stringify({ sample: sampleMenu.value, panel: panel.name }));
      Object.assign(elsewhere, { hidden: !file, href: `${file}#${wanted}`, textContent: "Open this sample's plots" });
      redraw ? redraw() : (redraw = framed(stage, draw));
    }

    function turn(way) {
      update({ sample: order[first() + way * perPage()].name });
    }

    function tiles(width, sample) {
      const view = viewMenu.value;
      if (sample.file) return [tile(width, { title: marked(sample), line: `In ${sample.file}` })];
      if (view === "sample") {
        const checks = sample.qc ? [rateTile(width, data, sample, "Flow rate"), ...sample.qc.signals.map((each) => signalTile(width, data, sample, each))] : [];
        return [...sample.gates.map((gate) => gateTile(width, panel, sample, gate, gate.name)), ...checks];
      }
      const gate = sample.gates.find(({ name }) => name === gateName());
      if (view === "qc" ? !sample.qc : !gate) return [tile(width, { title: sample.name, line: "No plot for this sample" })];
      return [view === "qc" ? rateTile(width, data, sample, sample.name) : gateTile(width, panel, sample, gate, sample.name)];
    }

    function draw(width) {
      const view = viewMenu.value, shown = order.slice(first(), first() + perPage()), [sample] = shown;
      const each = Math.floor(width / Math.max(1, Math.floor(width / 280)));
      const subject = view === "sample" ? `Sample ${sample.name}` : view === "qc" ? "Quality control" : `Gate “${gateName()}”`;
      const title = subject + (panel.name && `, panel ${panel.name}`);
      const gates = shown.flatMap((one) => (one.gates ?? []).filter(({ name }) => view === "sample" || name === gateName()).map((gate) => [one, gate]));
      const hasChecks = ["sample", "qc"].includes(view) && shown.some(({ qc }) => qc);
      const told = [
        ...gates.map(([one, gate]) => `${view === "sample" ? gate.name : one.name}: ${yieldOf(gate)}`),
        ...shown.filter(({ qc }) => hasChecks && qc).map(({ name, qc }) => `${name}: ${qc.told}`),
      ];
      const svg = sheet(width, {
        title, alt: `${title}. ${told.join(". ")}.`,
        notes: view === "sample" ? reasons(sample, "gates").map((reason) => `⚠ ${reason}`) : [],
        plots: [...shown.flatMap((one) => tiles(each, one)), ...(hasChecks ? [sheet(width, { key: [data.kept, ...data.removed], plots: [], alt: "Key" })] : [])],
      });
      const rows = () => [
        ["sample", "gate", "parent", "count", "percent_of_parent", "keeps", "flag"],
        ...gates.map(([one, gate]) => [one.name, gate.name, gate.parent, gate.count, gate.percent, gate.cut, reasons(one, "gates", gate.name).join(" ")]),
      ];
      return { svg, name: title, rows: gates.length ? rows : null };
    }

    // A gate is shown across samples, on the page of `sample`. A sample alone is shown whole.
    function show({ sample, gate, panel: name, plots }) {
      // Unless a panel is named, it is the one in which the sample has most flags.
      const claim = (each) => (name ? each.name === name : each.samples.find((one) => !sample || one.name === sample)?.flags.length ?? -1);
      panelMenu.value = d3.maxIndex(data.panels, (each) => Number(claim(each)));
      const at = data.panels[panelMenu.value].gates.indexOf(gate);
      update({ view: at >= 0 ? at : sample ? "sample" : plots ?? "sample", sample: sample ?? null });
    }

    viewMenu.onchange = () => update(viewMenu.value === "sample" ? {} : { sample: null });
    show(location.hash.startsWith("#%7B") ? JSON.parse(decodeURIComponent(location.hash.slice(1))) : {});
    return show;
  };
}

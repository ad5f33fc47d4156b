// The map beside two markers. Places run from 0 to 1, and the cells come in random order.
{
  const MARGINS = { marginLeft: 58, marginRight: 16, marginTop: 8, marginBottom: 42 };
  const SHARPNESS = 2; // the image's pixels for each of the screen's
  const OTHERS = "#e6e6e6";
  const MOST_IN_KEY = 30;
  const count = d3.format(",");

  // A place comes as one of 256 steps. Cells are spread over their step, or they would stand in stripes.
  const unpackedPlaces = new Map();
  function places(text) {
    if (!unpackedPlaces.has(text)) {
      const [bytes, random] = [atob(text), d3.randomLcg(1 / (unpackedPlaces.size + 2))];
      unpackedPlaces.set(text, new Float32Array(bytes.length).map((_, cell) => (bytes.charCodeAt(cell) + random()) / 256));
    }
    return unpackedPlaces.get(text);
  }

  function pixelOf(colour) {
    const { r, g, b } = d3.rgb(colour);
    return new Uint32Array(Uint8Array.of(r, g, b, 255).buffer)[0];
  }

  // The `shown` cells in their colours, over the `others`.
  function dots(side, across, up, { shown, others, pixel }) {
    const size = side * SHARPNESS;
    const image = new ImageData(size, size);
    const pixels = new Uint32Array(image.data.buffer);
    const pale = pixelOf(OTHERS);
    for (const [cells, colour] of [[others, () => pale], [shown, pixel]]) {
      const many = cells === shown ? shown.length : across.length;
      const radius = Math.min(Math.max((0.3 * size) / Math.sqrt(many), 1.2), 4.5);
      const reach = d3.range(-Math.floor(radius), Math.floor(radius) + 1);
      const disc = d3.cross(reach, reach).filter(([x, y]) => Math.hypot(x, y) <= radius).map(([x, y]) => y * size + x);
      const within = (place) => Math.min(Math.max(Math.floor(place * size), reach.at(-1)), size - 1 - reach.at(-1));
      for (const cell of cells) {
        const [centre, value] = [within(1 - up[cell]) * size + within(across[cell]), colour(cell)];
        for (const offset of disc) pixels[centre + offset] = value;
      }
    }
    const canvas = element("canvas", { width: size, height: size });
    canvas.getContext("2d", { willReadFrequently: true }).putImageData(image, 0, 0);
    return canvas.toDataURL();
  }

  function scatter(side, x, y, cells, marks = []) {
    const axis = (make, { name, unit, ticks = [] }, labelOffset) => {
      const [named, whole] = [new Map(ticks.filter(([, label]) => label)), `${name} (${unit})`];
      const label = unit && textWidth(whole) <= side ? whole : fitted(name, side);
      return [
        make([...named.keys()], { tickFormat: (place) => named.get(place), label, labelAnchor: "center", labelArrow: false, labelOffset }),
        make(ticks.map(([place]) => place), { tickSize: 3, text: null, label: null }),
      ];
    };
    const src = dots(side, places(x.values), places(y.values), cells);
    return plot({
      ...MARGINS,
      width: side + MARGINS.marginLeft + MARGINS.marginRight,
      height: side + MARGINS.marginTop + MARGINS.marginBottom,
      x: { domain: [0, 1] },
      y: { domain: [0, 1] },
      marks: [
        Plot.image([0.5], { x: Plot.identity, y: Plot.identity, width: side, height: side, src: () => src }),
        Plot.frame({ stroke: "#57606a" }),
        axis(Plot.axisX, x, x.ticks ? 38 : 20),
        axis(Plot.axisY, y, y.ticks ? 56 : 22),
        marks,
      ],
    });
  }

  // Each group's tag on its middle cell, the largest first. One that would touch another is left out.
  function tags(side, [across, up], groups, names) {
    const placed = [];
    for (const [level, cells] of groups) {
      const some = cells.slice(0, 300);
      const [x, y] = [across, up].map((axis) => d3.median(some, (cell) => axis[cell]));
      const heart = d3.least(some, (cell) => Math.hypot(across[cell] - x, up[cell] - y));
      const text = fitted(names[level] ?? "", side / 2.5);
      const [wide, high] = [(textWidth(text, "bold") + 6) / side / 2, 8 / side];
      const clamp = (place, half) => Math.min(Math.max(place, half), 1 - half);
      const tag = { text, wide, x: clamp(across[heart], wide), y: clamp(up[heart] + (cells.length < 200) * 1.5 * high, high) };
      if (placed.every((other) => Math.abs(other.x - tag.x) > other.wide + wide || Math.abs(other.y - tag.y) > 2 * high)) placed.push(tag);
    }
    return Plot.text(placed, { x: "x", y: "y", text: "text", fill: "#222", stroke: "white", strokeWidth: 3, fontWeight: "bold" });
  }

  explorers.cells = (stage, panels) => {
    const numbered = (list, name = (each) => each.name) => list.map((each, place) => [place, name(each)]);
    const row = controls(stage);
    const again = () => (offerLevels(), redraw());
    const panel = menu(row, "Panel", numbered(panels), () => (offer(), again()));
    const [population, patient, colouring] = ["Population", "Patient", "Colour by"].map((label) => menu(row, label, [], again));
    const level = menu(row, "Only", [], again);
    const [across, up] = ["Across", "Up"].map((label) => menu(row, label, [], again));

    const chosen = () => panels[panel.value];
    const chosenPopulation = () => chosen().populations[population.value];
    const chosenColouring = () => [...chosen().colourings, ...chosen().markers][colouring.value];

    function offer() {
      const { populations, patient_order, colourings, markers, codes } = chosen();
      population.offer([["", `All ${chosen().noun}`], ...numbered(populations, ({ depth, name }) => "\u2003".repeat(depth) + name)], "");
      patient.offer([["", "All patients"], ...patient_order]);
      colouring.offer(numbered([...colourings, ...markers]), 0);
      offerAxes(populations.find(({ cells }) => cells > 0 && cells < 0.9 * codes.sample.length) ?? populations[0]);
    }

    function offerAxes({ axes }) {
      [across, up].forEach((select, axis) => select.offer(numbered(chosen().markers), axes[axis]));
    }

    // A group of samples can be seen alone, where the others would cover it.
    function offerLevels() {
      const { by, key, of } = chosenColouring();
      const levels = by === "sample" ? d3.sort(new Set(of)).map((place) => [`${colouring.value} ${place}`, key[place][0]]) : [];
      level.offer([["", "All"], ...levels]);
    }

    function draw(width) {
      const { name, noun, codes, markers, patients, map, draw: drawn } = chosen();
      const [kind, colours, x, y] = [chosenPopulation(), chosenColouring(), markers[across.value], markers[up.value]];
      const [inside, only] = [new Set(kind?.codes), level.value && Number(level.value.split(" ")[1])];
      const levelOf = (cell) => colours.of[codes[colours.by][cell]];
      const cells = { shown: [], others: [] }, who = patient.value;
      codes.sample.forEach((sample, cell) => {
        const isShown = (!kind || inside.has(codes[kind.by][cell])) && (!who || patients[sample] === who)
          && (only === "" || levelOf(cell) === only);
        cells[isShown ? "shown" : "others"].push(cell);
      });
      const side = Math.floor(width / (width > 620 ? 2 : 1)) - MARGINS.marginLeft - MARGINS.marginRight;
      let key, marks;
      if (colours.values) {
        const [values, shades] = [places(colours.values), d3.quantize(d3.interpolateViridis, 256).map(pixelOf)];
        cells.pixel = (cell) => shades[Math.min(Math.floor(256 * values[cell]), 255)];
        key = colourBar(width, `${colours.name} (${colours.unit})`, d3.interpolateViridis, colours.ticks);
      } else {
        const shades = colours.key.map(([, colour]) => pixelOf(colour));
        const groups = d3.sort(d3.group(cells.shown, levelOf), ([, members]) => -members.length);
        const listed = groups.slice(0, MOST_IN_KEY);
        cells.pixel = (cell) => shades[levelOf(cell)];
        marks = colours.tags && tags(side, map.map(places), listed, colours.tags);
        const notes = [colours.note, groups.length > MOST_IN_KEY && `The key has the ${MOST_IN_KEY} largest of ${count(groups.length)}.`];
        key = sheet(width, { notes: notes.filter(Boolean), key: d3.sort(listed, ([place]) => place).map(([place]) => colours.key[place]), plots: [], alt: "Key" });
      }
      const whose = [kind?.name ?? `All ${noun}`, patient.value && `patient ${patient.value}`, only !== "" && `${colours.name} ${colours.key[only][0]}`, name && `panel ${name}`];
      const title = `${whose.filter(Boolean).join(", ")}, coloured by ${colours.values || colours.by === "sample" ? colours.name : colours.name.toLowerCase()}`;
      const [all, shown] = [count(codes.sample.length), count(cells.shown.length)];
      const note = cells.others.length
        ? `${cells.shown.length ? shown : "None"} of ${all} ${noun}, with the others in pale grey. The ${all} are ${drawn}.`
        : `${all} ${noun}: ${drawn}.`;
      const plots = [
        scatter(side, { name: "UMAP 1", values: map[0] }, { name: "UMAP 2", values: map[1] }, cells, marks),
        scatter(side, x, y, cells),
        key,
      ];
      const alt = `A map of ${shown} cells beside a plot of their ${y.name} against ${x.name}. ${title}.`;
      return { name: `cells ${title}`, svg: sheet(width, { title, notes: [note], plots, alt }) };
    }

    offer();
    offerLevels();
    const redraw = framed(stage, draw);

    return (wanted) => {
      const holds = (each) => each.populations.some(({ id }) => id === wanted.population) || each.patients.includes(wanted.patient);
      if (!holds(chosen()) && panels.some(holds)) {
        panel.value = panels.findIndex(holds);
        offer();
      }
      const place = chosen().populations.findIndex(({ id }) => id === wanted.population);
      population.value = place < 0 ? "" : place;
      if (place >= 0) offerAxes(chosenPopulation());
      const { patient_order } = chosen(); // one without cells is offered too, so as not to show others' in their place
      patient.offer([["", "All patients"], ...new Set([...patient_order, ...[wanted.patient].filter(Boolean)])], wanted.patient ?? "");
      level.value = "";
      again();
    };
  };
}

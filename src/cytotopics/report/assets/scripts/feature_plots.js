// One feature under one view: patients by level, a scatter, or Kaplan–Meier curves.
// `patients` has each specimen's patient. The rest is described in explorers/features.py.

const drawFeature = (() => {
  const FEWEST_FOR_A_BOX = 4;
  const LOW = "#777777";
  const LINE = 1.25 * LABEL_SIZE;
  const rounded = (value) => d3.format(Math.abs(value) >= 1000 ? ",.0f" : ".3~r")(value);
  const tickText = d3.format(",~g");
  const isUsed = (hex, place) => !hex || (parseInt(hex[place >> 2], 16) & (8 >> place % 4)) > 0;
  const levelName = (factor, level, width) => `${fitted(factor.name, 0.4 * width)}: ${factor.levels[level]}`;
  const widest = (texts) => d3.max(texts, (text) => textWidth(text)) ?? 0;

  // A point for each patient and cell of the layout: the mean of their specimens there, as the test
  // takes it. In a cell that the test compares, a patient whom it leaves out is not `counted`.
  function pointsOf(patients, values, { x, by }, used) {
    const specimens = values
      .map((value, at) => ({
        value,
        patient: patients[at],
        x: x.values ? x.values[at] : x.codes[at],
        by: by ? by.codes[at] : 0,
        used: isUsed(used, at),
      }))
      .filter((each) => each.value !== null && each.by >= 0 && (x.values ? each.x !== null : each.x >= 0));
    const cell = (each) => `${x.values ? "" : each.x} ${each.by}`;
    const compared = new Set(specimens.filter((each) => each.used).map(cell));
    const points = d3.groups(specimens, (each) => `${each.x} ${each.by} ${each.patient}`).map(([, own]) => {
      const tested = own.filter((each) => each.used);
      const kept = tested.length ? tested : own;
      const counted = tested.length > 0 || !compared.has(cell(own[0]));
      return { ...own[0], value: d3.mean(kept, (each) => each.value), specimens: kept.length, counted };
    });
    return d3.sort(points, (each) => each.x, (each) => each.by);
  }

  // `at` gives a value's height. On a log axis, zeros have a line of their own below the rest.
  function valueAxis(values, shape, log, height) {
    const count = Math.max(3, height / 55);
    const [least, most] = d3.extent(values.filter((value) => value > 0));
    if (!log || !least) {
      const [low = 0, high = 1] = d3.extent(values);
      const domain = [shape === "level" || low > high / 2 ? low : 0, high];
      if (domain[0] === domain[1]) [domain[0], domain[1]] = [Math.min(0, low), Math.max(1, high)];
      const scale = d3.scaleLinear(domain, [0, 1]).nice(count);
      return { at: (value) => value, domain: scale.domain(), ticks: scale.ticks(count), text: tickText };
    }
    const scale = d3.scaleLog([least / 1.15, most * 1.15], [0, 1]);
    const format = scale.tickFormat(count, tickText);
    const ticks = scale.ticks(count).filter(format).map(Math.log10);
    const [low, high] = scale.domain().map(Math.log10);
    const zero = low - (high - low) / 9, hasZero = values.includes(0);
    return {
      at: (value) => (value > 0 ? Math.log10(value) : zero),
      domain: [hasZero ? zero : low, high],
      ticks: hasZero ? [zero, ...ticks] : ticks,
      text: (tick) => (tick === zero ? "0" : tickText(10 ** tick)),
    };
  }

  // The options of a plot with that axis on its left.
  function frameOf(axis, name, width, height, marginBottom) {
    const marginLeft = widest(axis.ticks.map(axis.text)) + 34;
    return {
      ...{ width, height: height + marginBottom, marginLeft, marginBottom, marginTop: 10, marginRight: 12 },
      y: { domain: axis.domain, inset: 6, axis: null },
      style: { overflow: "visible" },
      axes: [
        Plot.gridY(axis.ticks, { strokeOpacity: 0.08 }),
        Plot.axisY(axis.ticks, { tickFormat: axis.text, label: fitted(name, height), labelAnchor: "center", labelArrow: "none" }),
        Plot.frame({ anchor: "left" }),
        Plot.frame({ anchor: "bottom" }),
      ],
    };
  }

  const named = (name, width) => ({ label: fitted(name, width), labelAnchor: "center", labelArrow: "none" });

  function pointMarks(points, { feature, view, width }, x, y, colour) {
    const few = Math.min(1, 8 / Math.sqrt(points.length));
    const r = 1.6 + 1.9 * few;
    const z = (each) => (view.by?.apart && !view.x.values ? `${each.by} ${each.patient}` : each.patient);
    const title = (each) => [each.patient, ...placeOf(each, view), `${feature.axis}: ${rounded(each.value)}`].join("\n");
    return [
      Plot.line(view.x.unjoined ? [] : points, { x, y, z, stroke: "#888", strokeWidth: 0.8, strokeOpacity: 0.1 + 0.3 * few }),
      Plot.dot(points, { x, y, r, stroke: colour, strokeWidth: 1, fill: (each) => (each.counted ? colour(each) : "white"), opacity: 0.4 + 0.45 * few }),
      Plot.tip(points, Plot.pointer({ x, y, title, fontSize: LABEL_SIZE, lineWidth: (0.6 * width) / LABEL_SIZE })),
    ];
  }

  function placeOf(point, { x, by }) {
    const along = x.name ? [`${x.name}: ${x.values ? rounded(point.x) : x.levels[point.x]}`] : [];
    return by ? [...along, `${by.name}: ${by.levels[point.by]}`] : along;
  }

  function byLevel(points, given, axis) {
    const { feature, view: { x: factor, by }, height } = given;
    const levels = d3.sort(new Set(points.map((each) => each.x)));
    const groups = d3.sort(new Set(points.map((each) => each.by)));
    const width = Math.min(given.width, 190 + levels.length * (70 + 50 * groups.length));
    const half = Math.min(0.27, 0.34 / groups.length);
    const centre = (each) => levels.indexOf(each.x) + (0.8 * (groups.indexOf(each.by) - (groups.length - 1) / 2)) / groups.length;
    const order = new Map(d3.sort(new Set(given.patients)).map((patient, place) => [patient, place]));
    const x = (each) => centre(each) + 1.3 * half * (((order.get(each.patient) * 0.618 + 0.5) % 1) - 0.5);
    const colour = (each) => (by ? by.colours[each.by] : factor.own ? factor.colours[each.x] : feature.colour);
    const boxes = d3.groups(points.filter((each) => each.counted), (each) => `${each.x} ${each.by}`).map(([, own]) => {
      const [low, median, high] = [0.25, 0.5, 0.75].map((p) => axis.at(d3.quantile(own, p, (each) => each.value)));
      return { ...own[0], low, median, high, n: own.length };
    });
    const sides = { x1: (each) => centre(each) - half, x2: (each) => centre(each) + half };

    // Names that do not fit side by side stand upright, and the numbers of patients then go.
    const slot = (width - 80) / levels.length;
    const names = levels.map((level) => factor.levels[level]);
    const upright = widest(names) > slot - 4 && slot < 80;
    const texts = names.map((name) => fitted(name, upright ? 110 : slot - 4));
    const counts = upright || widest(boxes.map(({ n }) => `${n}`)) + 3 > (0.8 * slot) / groups.length ? [] : boxes;
    const below = 12 + (upright ? widest(texts) : LINE) + (counts.length ? LINE : 0) + (factor.name ? LINE + 4 : 0);
    const ticks = d3.range(0, levels.length, Math.ceil(LINE / slot));
    const { axes, ...frame } = frameOf(axis, feature.axis, width, height, below);
    const underneath = { frameAnchor: "bottom", lineAnchor: "top", dy: 10 + LINE, fill: "#57606a" };
    return plot({
      ...frame,
      x: { domain: [-0.5, levels.length - 0.5], axis: null },
      marks: [
        axes,
        Plot.axisX(ticks, { tickFormat: (at) => texts[at], tickRotate: upright ? -90 : 0, ...named(factor.name, width - 80) }),
        Plot.text(counts, { x: centre, text: "n", ...underneath }),
        Plot.text(counts.slice(0, 1), { x: -0.5, text: () => "n", textAnchor: "end", ...underneath }),
        Plot.rect(boxes.filter((each) => each.n >= FEWEST_FOR_A_BOX), { ...sides, y1: "low", y2: "high", fill: colour, fillOpacity: 0.16, stroke: colour }),
        pointMarks(points, given, x, (each) => axis.at(each.value), colour),
        by && !factor.own && !factor.unjoined ? Plot.line(boxes, { x: centre, y: "median", z: "by", stroke: colour, strokeWidth: 1.8 }) : null,
        Plot.ruleY(boxes, { ...sides, y: "median", strokeWidth: 2.2, className: "medians" }),
      ],
    });
  }

  function scatter(points, given, axis) {
    const { feature, view: { x, by }, height } = given;
    const width = Math.min(given.width, 560);
    const { axes, ...frame } = frameOf(axis, feature.axis, width, height, 40);
    const colour = (each) => (by ? by.colours[each.by] : feature.colour);
    return plot({
      ...frame,
      x: { inset: 10, nice: true, ticks: width / 90, tickFormat: tickText, ...named(x.name, width - 80) },
      marks: [axes, pointMarks(points, given, "x", (each) => axis.at(each.value), colour)],
    });
  }

  function ofPatients(given, values) {
    const { patients, feature, view, test, log, height } = given;
    const { x, by } = view;
    const points = pointsOf(patients, values, view, test?.used);
    if (!points.length) return {};
    const axis = valueAxis(points.map((each) => each.value), feature.shape, log, height);
    const shown = d3.sort(new Set(points.map((each) => each.by)));
    const [low, high] = d3.extent(points, (each) => each.value).map(rounded);
    const factors = [x, by].filter((each) => each?.name);
    return {
      plots: [(x.values ? scatter : byLevel)(points, given, axis)],
      key: by ? shown.map((level) => [levelName(by, level, given.width), by.colours[level]]) : [],
      notes: [
        points.some((each) => each.specimens > 1) && "A point is the mean of a patient’s samples.",
        points.some((each) => !each.counted) && "Hollow: not in the test or the boxes.",
      ],
      alt: `A point for each of ${new Set(points.map((each) => each.patient)).size} patients` +
        `${factors.map((each) => ` by ${each.name}`).join(" and")}; ${feature.axis} runs from ${low} to ${high}.`,
      rows: () => [
        ["patient", ...factors.map((each) => each.name), `${feature.title}: ${feature.axis}`, "samples averaged", "counted"],
        ...points.map((each) => [
          each.patient,
          ...(x.name ? [x.values ? each.x : x.levels[each.x]] : []),
          ...(by ? [by.levels[each.by]] : []),
          ...[Number(each.value.toPrecision(6)), each.specimens, each.counted],
        ]),
      ],
    };
  }

  // The steps of a Kaplan–Meier curve from time 0, with Greenwood's interval on the log scale.
  function curveOf(members) {
    const ends = d3.group(members, (each) => each.time);
    let atRisk = members.length, survival = 100, variance = 0;
    return d3.sort(new Set([0, ...ends.keys()])).map((time) => {
      const ended = ends.get(time) ?? [], events = d3.sum(ended, (each) => each.event);
      survival *= 1 - events / atRisk;
      variance += events / (atRisk * (atRisk - events));
      const factor = Math.exp(1.959964 * Math.sqrt(variance));
      const [low, high] = survival > 0 ? [survival / factor, Math.min(100, survival * factor)] : [null, null];
      const step = { time, survival, low, high, atRisk, events, censored: ended.length - events, ended };
      atRisk -= ended.length;
      return step;
    });
  }

  function curves(strata, heading, end, width, { feature, test, height }) {
    const axis = { domain: [0, 100], ticks: [0, 25, 50, 75, 100], text: String };
    const below = 42 + LINE * (1 + strata.length);
    const { axes, ...frame } = frameOf(axis, "Event-free (%)", width, height - (heading ? 30 : 15), below);
    const ticks = d3.ticks(0, end, Math.max(2, (width - 80) / 70));
    const row = (place, more) => ({ frameAnchor: "bottom", lineAnchor: "top", dy: 40 + LINE * place, ...more });
    const label = (text, place, fill) => Plot.text([text], row(place, { x: 0, dx: 2 - frame.marginLeft, textAnchor: "start", fill }));
    const step = { x: "time", curve: "step-after" };
    const title = ({ ended }) => ended.slice(0, 5).map((each) =>
      `${each.patient}: ${each.event ? "event" : "last seen"} at ${rounded(each.time)}\n${feature.axis}: ${rounded(each.value)}`).join("\n");
    return plot({
      ...frame,
      marginTop: heading ? 24 : 10,
      x: { domain: [0, end], ticks, tickFormat: tickText, labelOffset: 34, ...named(test.axis, width - 80) },
      marks: [
        axes,
        Plot.text([fitted(heading, width - 80)], { frameAnchor: "top", dy: -18, fontWeight: "bold" }),
        label("At risk", 0, "#57606a"),
        strata.map(({ name, colour, steps, members }, place) => [
          Plot.areaY(steps.map((each, at) => (each.low === null ? { ...steps[at - 1], time: each.time } : each)), { ...step, y1: "low", y2: "high", fill: colour, fillOpacity: 0.12 }),
          Plot.line([{ time: 0, survival: 100 }, ...steps], { ...step, y: "survival", stroke: colour, strokeWidth: 2, strokeDasharray: name === "Low" ? "5 3" : null }),
          Plot.vector(steps.filter((each) => each.censored), { x: "time", y: "survival", length: 8, stroke: colour, strokeWidth: 1, shape: { draw: (path) => (path.moveTo(0, 0), path.lineTo(0, -8)) } }),
          label(name, place + 1, "#222"),
          Plot.text(ticks, row(place + 1, { x: (tick) => tick, text: (tick) => `${d3.sum(members, (each) => each.time >= tick)}`, className: "at-risk" })),
        ]),
        Plot.tip(strata.flatMap(({ steps }) => steps.filter((each) => each.ended.length)), Plot.pointer({ x: "time", y: "survival", title, fontSize: LABEL_SIZE, lineWidth: (0.6 * width) / LABEL_SIZE })),
      ],
    });
  }

  function ofSurvival(given, values) {
    const { patients, feature, view: { time, by }, test } = given;
    const members = [...test.sides]
      .map((side, at) => ({ side, patient: patients[at], value: values[at], time: time.values[at], event: time.events[at], by: by ? by.codes[at] : 0 }))
      .filter((each) => each.side !== "-" && each.by >= 0);
    if (!members.length) return {};
    const looks = { 1: { name: "High", colour: feature.colour }, 0: { name: "Low", colour: LOW } };
    const panels = d3.groups(d3.sort(members, (each) => each.by, (each) => -each.side), (each) => each.by, (each) => each.side)
      .map(([level, sides]) => [level, sides.map(([side, own]) => ({ ...looks[side], members: own, steps: curveOf(own) }))]);
    const end = 1.03 * d3.max(members, (each) => each.time) || 1;
    const width = panels.length > 1 && given.width >= 600 ? Math.floor(given.width / 2) : Math.min(given.width, 560);
    const sizes = [1, 0].map((side) => members.filter((each) => each.side === `${side}`));
    const split = `Split at the median${test.at && ` at ${test.at}`}`;
    return {
      plots: panels.map(([level, strata]) => curves(strata, by ? levelName(by, level, width - 80) : "", end, width, given)),
      key: [1, 0].map((side, at) => [`${looks[side].name} (n = ${sizes[at].length})`, looks[side].colour]),
      notes: [`${split}; q is for the unsplit values. ${time.about}`],
      alt: `Kaplan–Meier curves of ${time.name}. ${split}: ${d3.sum(sizes[0], (each) => each.event)} events among the ` +
        `${sizes[0].length} patients above it, and ${d3.sum(sizes[1], (each) => each.event)} among the ${sizes[1].length} others.`,
      rows: () => [
        [...(by ? [by.name] : []), "side of the median", test.axis, "event-free (%)", "95% CI low", "95% CI high", "at risk", "events", "censored", "patients"],
        ...panels.flatMap(([level, strata]) => strata.flatMap(({ name, steps }) => steps.map((each) => [
          ...(by ? [by.levels[level]] : []),
          ...[name, each.time, each.survival, each.low, each.high, each.atRisk, each.events, each.censored],
          each.ended.map(({ patient }) => patient).join("; "),
        ]))),
      ],
    };
  }

  // What `framed` takes. `given` has patients, feature, view, test, log, width and height.
  return (given) => {
    const { feature, view, test, width } = given;
    const values = feature.values.split(",").map((text) => (text ? Number(text) : null));
    const nothing = "No sample has the values that this plot needs.";
    const { plots = [], key, notes = [nothing], alt = nothing, rows } = (view.time ? ofSurvival : ofPatients)(given, values);
    const verdict = test ? `${test.asks}: ${test.brief}.` : "";
    const svg = sheet(width, {
      ...{ title: feature.title, key, plots },
      notes: [[verdict, ...notes].filter(Boolean).join(" ")].filter(Boolean),
      alt: `${feature.title}. ${alt} ${test?.passes ? test.verdict : verdict}`.trim(),
    });
    return { svg, name: [feature.title, (view.time ?? view.x).name, view.by?.name].filter(Boolean).join(" by "), rows };
  };
})();

// One patient's θ, in numbers and against the cohort.

explorers.patient = (stage, { topics, occasions, patients }) => {
  const picker = menu(controls(stage), "Patient", patients.map((each) => each.id), () => update());
  const about = stage.appendChild(element("div", { className: "whose" }));
  const patient = () => patients[picker.selectedIndex];
  const scored = () => patient().samples.filter((each) => each.theta);
  const percent = (value) => value.toFixed(1);

  function panel(topic, place, width) {
    const boxes = topic.cohort.map(([low, median, high], x) => ({ x, low, median, high }));
    const points = d3.groups(scored(), (each) => each.occasion).flatMap(([occasion, tubes]) =>
      tubes.map(({ id, theta: { [place]: [value, low, high] } }, tube) => {
        const x = occasions.indexOf(occasion) + (0.5 * (tube - (tubes.length - 1) / 2)) / tubes.length;
        return { id, x, value, low, high };
      }));
    const course = d3.flatRollup(scored(), (tubes) => d3.mean(tubes, (each) => each.theta[place][0]), (each) => each.line, (each) => each.occasion);
    const top = Math.max(1, ...[...boxes, ...points].flatMap((each) => [each.high ?? 0, each.value ?? 0]));
    const slot = (width - 60) / occasions.length;
    const widest = d3.max(occasions, (name) => textWidth(name));
    const upright = widest > slot - 4 && slot < 80;
    const below = 14 + (upright ? Math.min(widest, 110) : LABEL_SIZE);
    const sides = { x1: ({ x }) => x - 0.3, x2: ({ x }) => x + 0.3 };
    const stroke = topic.colour;
    return plot({
      ...{ width, height: 165 + below, marginTop: 30, marginLeft: 46, marginRight: 14, marginBottom: below },
      x: {
        domain: [-0.5, occasions.length - 0.5],
        ticks: d3.range(0, occasions.length, Math.ceil(15 / slot)),
        tickFormat: (at) => fitted(occasions[at], upright ? 110 : slot - 4),
        ...{ tickRotate: upright ? -90 : 0, label: null, line: true },
      },
      y: { domain: [0, top], nice: true, ticks: 4, line: true, label: "θ (% of cells)", labelAnchor: "center", labelArrow: "none" },
      marks: [
        Plot.text([fitted(topic.name, width - 16)], { frameAnchor: "top-left", dx: -44, dy: -22 }),
        Plot.rect(boxes, { ...sides, y1: "low", y2: "high", fill: "#dddddd" }),
        Plot.ruleY(boxes, { ...sides, y: "median", stroke: "#777", strokeWidth: 1.5 }),
        Plot.ruleX(points, { x: "x", y1: "low", y2: "high", stroke }),
        Plot.line(course, { z: "0", x: ([, occasion]) => occasions.indexOf(occasion), y: "2", stroke, className: "course" }),
        Plot.dot(points, { x: "x", y: "value", r: 4, fill: stroke, title: (each) => `${each.id}: ${percent(each.value)}%` }),
      ],
    });
  }

  const redraw = framed(stage, (width) => {
    const { id } = patient();
    const columns = Math.max(1, Math.min(topics.length, Math.floor(width / Math.max(215, 60 + 22 * occasions.length))));
    const largest = scored().map(({ id, occasion, theta }) => {
      const place = d3.maxIndex(theta, ([value]) => value);
      return `${occasion || id}: most in ${topics[place].name}, ${percent(theta[place][0])}%.`;
    });
    return {
      name: `patient ${id}`,
      svg: sheet(width, {
        title: `Patient ${id}`,
        key: [["Middle half of all patients", "#dddddd"]],
        plots: topics.map((topic, place) => panel(topic, place, Math.min(440, Math.floor(width / columns)))),
        alt: [`The topics of patient ${id}, over boxes for the cohort.`, ...largest].join(" "),
      }),
      rows: () => [
        ["patient", "sample", "taken", "topic", "θ (%)", "95% low", "95% high"],
        ...scored().flatMap((each) => topics.map(({ name }, place) => [id, each.id, each.occasion, name, ...each.theta[place]])),
      ],
    };
  });
  const numbers = stage.appendChild(element("div", { className: "scroll", tabIndex: 0 }));

  function update() {
    const { id, samples, outcomes } = patient();
    const link = element("a", { href: "#cells", className: "screen" }, "See this patient’s cells");
    link.dataset.show = JSON.stringify({ patient: id });
    about.replaceChildren(
      ...outcomes.map(([name, value]) => element("p", {}, element("b", {}, `${name}: `), value)),
      ...samples.filter((each) => each.remark).map((each) => element("p", { className: "caveats" }, `Sample ${each.id}. ${each.remark}`)),
      document.getElementById("cells") && scored().length ? element("p", {}, link) : "",
    );
    const table = element("table");
    const heading = (...words) => element("th", { scope: "col" }, ...words);
    table.createTHead().insertRow().append(heading("θ (%)"), ...scored().map((each) =>
      each.occasion ? heading(each.occasion, element("small", {}, each.id)) : heading(each.id)));
    const body = table.createTBody();
    const label = (name) => element("td", { className: "short" }, name.split(": ")[0], element("small", {}, name.replace(/.*?: /, "")));
    topics.forEach(({ name }, place) => body.insertRow().append(label(name), ...scored().map(({ theta }) => {
      const [value, ...ends] = theta[place].map(percent);
      return element("td", { className: "short" }, value, element("small", {}, ends.length ? `(${ends.join(" to ")})` : ""));
    })));
    numbers.replaceChildren(scored().length ? table : "");
    redraw();
  }

  update();
  return (wanted) => {
    picker.value = wanted.patient;
    update();
  };
};

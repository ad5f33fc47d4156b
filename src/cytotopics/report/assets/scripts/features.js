// The feature explorer, and one finding's plot by itself.

explorers.finding = (stage, { patients, feature, view }) => {
  const [test] = feature.tests;
  framed(stage, (width) => drawFeature({ patients, feature, view, test, log: feature.shape === "log", width, height: 200 }));
};

explorers.features = (stage, { patients, subjects, features, kinds, first }) => {
  const byKind = d3.group(d3.sort(features, (each) => each.place), (each) => each.kind, (each) => each.population);
  const row = controls(stage);
  const kind = menu(row, "Kind", [], () => update());
  const population = menu(row, "Population", [], () => update());
  const marker = menu(row, "Marker", [], () => update());
  const against = menu(row, "Against", [], () => update({ question: null }));
  const question = menu(row, "Show", [], () => update());
  const scale = menu(row, "Axis", [], () => update());
  const missing = stage.appendChild(element("p", { className: "note", role: "status" }));
  const place = stage.appendChild(element("div"));
  const said = stage.appendChild(element("div", { className: "verdicts" }));
  let chosen, redraw;

  const testsOf = (feature, outcome) => feature.tests.filter((each) => each.outcome === outcome);
  const marked = (name, passes) => (passes ? `● ${name}` : name);

  // Fill each menu from those before it. What is not `wanted` stays as it is, where it can.
  function update(wanted = {}) {
    const subject = subjects.find((each) => each.id === (wanted.outcome ?? against.value)) ?? subjects[0];
    const passes = (feature) => testsOf(feature, subject.id).some((each) => each.passes);
    const target = features.find((each) => each.kind === wanted.kind && each.id === wanted.feature);
    missing.textContent = wanted.feature && !target ? "That feature is only in the tables, to keep the page small." : "";

    const offered = kinds.filter(([id]) => byKind.has(id));
    kind.offer(offered.map(([id, name]) => [id, marked(name, [...byKind.get(id).values()].flat().some(passes))]), target?.kind);
    const populations = byKind.get(kind.value);
    population.parentNode.firstChild.textContent = offered.find(([id]) => id === kind.value)[2];
    population.offer([...populations].map(([name, own]) => [name, marked(name, own.some(passes))]), target?.population);
    const own = d3.sort(populations.get(population.value), (a, b) => collator.compare(a.marker, b.marker));
    marker.offer(own.map((each) => [each.marker, marked(each.marker, passes(each))]), target?.marker);
    const feature = target ?? own.find((each) => each.marker === marker.value);
    against.offer(subjects.map(({ id, name }) => [id, marked(name, testsOf(feature, id).some((each) => each.passes))]), subject.id);

    const tests = testsOf(feature, subject.id);
    const testOf = (view) => tests.find((each) => each.question === view.question);
    const clearest = "question" in wanted ? (wanted.question ?? d3.least(tests, (each) => each.q ?? 2)?.question) : undefined;
    question.offer(subject.views.map((each) => [each.question, marked(each.name, testOf(each)?.passes)]), clearest);
    const view = subject.views.find((each) => each.question === question.value);
    const usual = feature.shape === chosen?.feature.shape ? undefined : feature.shape === "log" ? "Log" : "Linear";
    scale.offer(feature.shape === "level" ? ["Linear"] : ["Linear", "Log"], usual);
    scale.parentNode.hidden ||= Boolean(view.time);

    chosen = { patients, feature, view, test: testOf(view), log: scale.value === "Log" };
    said.replaceChildren(...d3.sort(tests, (each) => each !== chosen.test).map((each) =>
      element("p", {}, element("span", { className: "note" }, each.asks), element("b", {}, each.verdict), ` ${each.words}`)));
    redraw ? redraw() : (redraw = framed(place, (width) => drawFeature({ ...chosen, width, height: width < 500 ? 240 : 310 })));
  }

  update(first);
  return (wanted) => update({ question: null, ...wanted });
};

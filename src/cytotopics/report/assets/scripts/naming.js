// The table of annotations, edited beside the clusters' profiles.
explorers.naming = (stage, { file, setting, panels }) => {
  const nameOf = (cluster) => cluster.name.trim() || cluster.suggested;
  // Names that differ only in case or spacing are one, as they are to the run.
  const folded = (cluster) => nameOf(cluster).normalize().toUpperCase().toLowerCase().split(/\s+/).join(" ");
  const states = () => panels.flatMap((each) => each.clusters.map((cluster) => `${cluster.drop} ${nameOf(cluster)}`));
  const unsaved = () => states().filter((state, at) => state !== lastSaved[at]).length;
  const shades = d3.range(101).map((level) => d3.interpolateLab("white", "#08306b")(level / 100));
  let lastSaved = states(), rows = [];

  const choices = controls(stage);
  const panel = menu(choices, "Panel", panels.map((each, place) => [place, each.name]), list);
  const order = menu(choices, "Order", ["Largest first", "Alike together"], list);
  const table = element("div", { className: "scroll long", tabIndex: 0 });
  const status = element("span", { role: "status" });
  const download = button(`Save ${file}.csv`, () => {
    const lines = panels.flatMap(({ clusters, clustering }) => clusters.map((each) => [each.id, nameOf(each), each.cells, clustering, each.drop ? "yes" : "no"]));
    saveCsv(file, [["cluster", "name", "cells", "clustering", "drop"], ...lines]);
    lastSaved = states();
    refresh();
  });
  stage.append(
    table,
    element("div", { className: "pager" }, download, status),
    element("p", { className: "note" }, `Put the file${panels.length > 1 ? ", which has every panel," : ""} beside study.toml, and set this there:`),
    element("pre", {}, setting),
  );

  function rowOf(cluster, { clusters, markers }) {
    const { tag } = cluster;
    const edit = (changes) => (Object.assign(cluster, changes), refresh());
    const name = element("input", { value: cluster.name, placeholder: cluster.suggested, ariaLabel: `Name of ${tag}`, autocomplete: "off", oninput: () => edit({ name: name.value }) });
    const drop = element("input", { type: "checkbox", checked: cluster.drop, ariaLabel: `Drop ${tag}`, onchange: () => edit({ drop: drop.checked }) });
    // Its choices are made when they are wanted: there may be hundreds for each of hundreds.
    const merge = element("select", { ariaLabel: `Merge ${tag} with` }, new Option("Merge…", ""));
    merge.onfocus = merge.onpointerdown = () => {
      const others = clusters.filter((each) => !each.drop && folded(each) !== folded(cluster));
      merge.length = 1;
      merge.append(...others.map((each) => new Option(`${each.tag} ${nameOf(each)}`, nameOf(each))));
    };
    merge.onchange = () => {
      if (merge.value) edit({ name: (name.value = merge.value) });
      merge.value = "";
    };
    const link = element(cluster.now ? "a" : "span", cluster.now ? { href: "#cells" } : {}, tag);
    if (cluster.now) link.dataset.show = JSON.stringify({ population: cluster.now });
    const merged = element("small");
    const fields = element("div", { className: "fields" }, element("span", {}, link, " ", element("small", {}, cluster.share)), name, merge, element("label", {}, drop, "Drop"), merged);
    const stops = cluster.levels.map((level, at) => `${shades[level]} 0 ${(100 * (at + 1)) / markers.length}%`);
    const profile = element("div", { className: "profile", role: "img", style: `background: linear-gradient(to right, ${stops})` });
    const brightest = d3.sort(d3.range(markers.length).filter((at) => cluster.levels[at] >= 50), (at) => -cluster.levels[at]);
    profile.ariaLabel = `${tag} is bright in ${d3.permute(markers, brightest).join(", ") || "no marker"}`;
    profile.onpointermove = ({ offsetX }) => {
      const at = Math.floor((markers.length * offsetX) / profile.clientWidth);
      profile.title = at in markers ? `${markers[at]} in ${tag}: ${cluster.levels[at]}% of its range` : "";
    };
    return { cluster, merged, merge, row: element("div", { className: "cluster" }, fields, profile) };
  }

  function list() {
    const own = panels[panel.value];
    const heads = own.markers.map((name) => element("span", { title: name }, fitted(name, 90)));
    rows = (order.selectedIndex ? d3.permute(own.clusters, own.alike) : own.clusters).map((cluster) => rowOf(cluster, own));
    table.style.setProperty("--markers", heads.length);
    table.replaceChildren(
      element("div", { className: "heads" }, element("div", { className: "fields" }, "Cluster, share of cells and name"), element("div", { className: "profile" }, ...heads)),
      ...rows.map(({ row }) => row),
    );
    refresh();
  }

  function refresh() {
    const groups = d3.group(panels[panel.value].clusters.filter((each) => !each.drop), folded);
    for (const { cluster, merged, merge, row } of rows) {
      const others = cluster.drop ? [] : groups.get(folded(cluster)).filter((each) => each !== cluster).map((each) => each.tag);
      const text = others.length ? `Merged with ${others.slice(0, 6).join(", ")}${others.length > 6 ? ` and ${others.length - 6} more` : ""}` : "";
      if (merged.textContent !== text) merged.textContent = text;
      row.classList.toggle("dropped", (merge.disabled = cluster.drop));
    }
    const changed = unsaved();
    download.disabled = panels.some(({ clusters }) => clusters.every((each) => each.drop));
    status.textContent = download.disabled
      ? `Keep at least one cluster${panels.length > 1 ? " of each panel" : ""}.`
      : `${rows.length} found, ${groups.size} after merging and dropping.${changed ? ` Changes to ${changed} not yet saved.` : ""}`;
  }

  addEventListener("beforeunload", (event) => unsaved() && event.preventDefault());
  list();
};

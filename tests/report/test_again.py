"""A second report makes only what changed, and is the report of a fresh run."""

import pickle

from cytotopics.report.explorers import tubes
from cytotopics.report.page import draft_page
from cytotopics.report.run_data import RunData
from cytotopics.store.folder import open_results

NAMED = 'method = "kmeans"\nn_clusters = 4\nannotations = "names.csv"'
OUTCOME = '[[outcomes]]\nname = "arm"\ncolumn = "arm"'


def report_in(folder):
    return {x.name: x.read_bytes() for x in (folder / "report.html", *folder.glob("figures/*"))}


def test_after_a_new_name_and_after_a_new_outcome(lab):
    names = lab.run("report").annotations
    names.loc[0, "name"] = "helpers"
    names.to_csv(lab.folder / "names.csv", index=False)
    for step, outcome in enumerate(["", OUTCOME]):
        before = report_in(lab.out)
        lab.write(cluster=NAMED, topics=f"k = 2\n{outcome}")
        made = lab.run("report").run["stages"]["report"]["files"]["drawing figures"]
        lab.run("report", fresh := lab.folder / f"fresh{step}")
        after = report_in(lab.out)
        assert after == report_in(fresh)
        changed = {x for x in after if x.endswith(".svg") and after[x] != before.get(x)}
        assert ("topics_by_arm.svg" if outcome else "marker_heatmap.svg") in changed
        assert made["computed"] == len(changed) < made["reused"]


def test_a_draft_can_come_from_another_process(trial):
    draft = pickle.loads(pickle.dumps(draft_page(trial.results)))
    assert draft.page([], {}, None) == trial.html


def test_the_tubes_plots_need_nothing_but_their_sources(small_results, other_lab):
    other_lab.run("preprocess")  # cleaned up, where the other has a template
    for folder in (small_results, other_lab.out):
        run = RunData(open_results(folder))
        whole = {file: each.sealed() for file, each in tubes.plan(run).items()}
        assert whole and tubes.as_kept(tubes.to_keep(tubes.sources(run))) == whole

"""What the primary tests found, one subject at a time."""

from collections.abc import Mapping
from dataclasses import dataclass
from operator import itemgetter
from typing import Any

import pandas as pd

from cytotopics.effects import LEVEL
from cytotopics.features import POPULATION_KINDS
from cytotopics.notices import Notice
from cytotopics.report import sentences
from cytotopics.report.caveats import STAINING, caveats
from cytotopics.report.run_data import Row, RunData, Shown, rows_of
from cytotopics.report.sentences import visit_name
from cytotopics.stats.leading import MOST_LEADING, told
from cytotopics.wording.explanations import explain
from cytotopics.wording.warnings import asked
from cytotopics.wording.words import counted, p_value, quoted, sentence, series

KINDS = {
    "topic": "topics",
    "ratio": "ratios",
    "cell_type": "cell types",
    "gate": "gates",
    "absolute": "absolute counts",
    "marker_level": "marker levels",
    "cluster": "single clusters",
}
MOST_TOLD = 30  # findings on populations, of one kind and on one subject
# These stand elsewhere: as a caveat, once above all the clusters, or in the methods.
_SAID_ELSEWHERE = (
    "yield_differs_too",
    "changing_hazard",
    "no_majority",
    "few_clusters",
    "capped_df",
    "thinned",
    *STAINING,
)


@dataclass(frozen=True)
class Finding:
    """A primary `row` of tests.csv that passes, in words. `beside` has those told under it."""

    row: pd.Series
    colour: str
    headline: str
    numbers: str
    beside: str
    caveats: list[str]

    @property
    def shown(self) -> Shown:
        return self.row["kind"], self.row["feature"], self.row["outcome"]


@dataclass(frozen=True)
class Subject:
    """An outcome, a pair of them, or the visits and conditions (`outcome` is "").

    `verdicts` say, by kind of feature, that none passes or how many do. `tested` holds the primary
    rows that have a p-value, and `untested` a sentence for each question without any.
    """

    outcome: str
    title: str
    about: str
    tested: pd.DataFrame
    not_computed: int
    untested: dict[str, str]
    verdicts: dict[str, str]
    findings: list[Finding]

    @property
    def is_interaction(self) -> bool:
        return bool((self.tested["question"] == "interaction").any())

    def of_kind(self, kind: str) -> list[Finding]:
        return [each for each in self.findings if each.row["kind"] == kind]

    def in_view(self, kind: str) -> int:
        """How many findings of a kind stand open. The others are folded away."""
        found = len(self.of_kind(kind))
        is_long = kind in POPULATION_KINDS or (kind == "cluster" and found > MOST_LEADING + 1)
        return min(found, MOST_LEADING) if is_long else found


def subjects(run: RunData) -> list[Subject]:
    if not run.has("tests"):
        return []
    tests = run.tests
    tests = tests[tests["primary"] & (tests["mirror_of"] == "") & tests["kind"].isin(KINDS)]
    return [_subject(run, str(name), rows) for name, rows in tests.groupby("outcome", sort=False)]


def searched(subjects: list[Subject]) -> str:
    """How wide the search was, and so how many false findings to expect."""
    tested = [each for each in subjects if not each.tested.empty]
    families = sum(each.tested["kind"].nunique() for each in tested)
    if not families:
        return ""
    kinds = [
        name for kind, name in KINDS.items() if any(kind in set(x.tested["kind"]) for x in tested)
    ]
    against = [each.title.lower() for each in tested if not each.outcome]
    pairs = sum(each.is_interaction for each in tested)
    sizes = {"outcome": len(tested) - len(against) - pairs, "interaction": pairs}
    if ties := series(counted(size, noun) for noun, size in sizes.items() if size):
        against.append(f"ties to {ties}")
    return (
        f"The search covered {counted(len(kinds), 'kind')} of feature ({series(kinds)}), for "
        f"{' and for '.join(against)}. That makes {counted(families, 'set')} of tests, each "
        f"corrected by itself. Where there is nothing to find, about one set in {1 / LEVEL:.0f} "
        "still gives a finding."
    )


def on_populations(subjects: list[Subject]) -> str:
    """How to read the findings on populations."""
    found = {each.row["kind"] for subject in subjects for each in subject.findings}
    notes = {
        "A population's share is of its parent, so it also rises when its siblings fall.": {
            "cell_type",
            "gate",
        },
        "A marker's level is its median over a population's cells. It depends on the staining too, "
        "so compare only samples that were stained together, or name their batch.": {
            "marker_level"
        },
        "Findings that are one fact are told once, under the broadest population that shows it "
        "nearly as strongly as any.": set(POPULATION_KINDS),
    }
    return " ".join(text for text, kinds in notes.items() if kinds & found)


def _subject(run: RunData, outcome: str, rows: pd.DataFrame) -> Subject:
    tested = rows[rows["p"].notna()]
    passing = tested[tested["q_primary"] < LEVEL]
    plain = _in_order(run, passing[passing["population"] == ""])
    shown = pd.concat([plain, told(passing).groupby("kind").head(MOST_TOLD)])
    passing = passing.assign(named=~passing["population"].isin(run.legend.clusters))
    ranked = passing.sort_values(["named", "size"], ascending=False)
    others = dict(zip(ranked.index, rows_of(ranked), strict=True))
    findings = [_finding(run, row, others) for _, row in shown.iterrows()]
    untested = {
        str(question): f"Not tested: {asked(outcome, str(question))}. {_commonest_reason(own)}"
        for question, own in rows.groupby("question", sort=False)
        if own["p"].isna().all()
    }
    verdicts = {
        kind: _verdict(run, kind, own)
        for kind in KINDS
        if len(own := rows[rows["kind"] == kind]) and len(tested)
    }
    is_pair = (rows["question"] == "interaction").any()
    title = f"{'Interaction' if is_pair else 'Outcome'}: {outcome}" if outcome else within(run)
    about = _about(run, outcome) if outcome and not is_pair else ""
    # Many populations are too rare to test in any study. Their verdicts count them.
    missing = int((rows["p"].isna() & (rows["population"] == "")).sum())
    return Subject(outcome, title, about, tested, missing, untested, verdicts, findings)


def _in_order(run: RunData, passing: pd.DataFrame) -> pd.DataFrame:
    """Topics by number, and the others with the clearest first."""
    places = passing["feature"].map({topic: i for i, topic in enumerate(run.legend.topics)})
    order = places.where(passing["kind"] == "topic", passing["p"])
    return passing.loc[order.sort_values(kind="stable").index]


def within(run: RunData) -> str:
    parts = {"visits": run.legend.visits, "conditions": run.legend.conditions}
    return f"Change between {series(name for name, levels in parts.items() if len(levels) > 1)}"


def _finding(run: RunData, row: pd.Series, passing: Mapping[Any, Row]) -> Finding:
    # Thinning is a precaution, taken on slight evidence. It is news only where yield does differ.
    elsewhere = set(_SAID_ELSEWHERE) - ({"thinned"} if row["yield_differs"] else set())
    remarks = explain(each for each in row["note"] if each.kind not in elsewhere)
    beside = ""
    if row["population"]:
        fact = itemgetter("kind", "question", "told_under")
        own = fact(row)
        others = [x for place, x in passing.items() if place != row.name and fact(x) == own]
        beside = sentences.told_with(run, row, others)
    return Finding(
        row,
        run.legend.feature_colour(row["kind"], row["feature"]),
        sentences.headline(run, row),
        f"{sentences.numbers(run, row)} {remarks}".strip(),
        beside,
        list(caveats(run, row)),
    )


def _about(run: RunData, outcome: str) -> str:
    known = run.outcome(outcome)
    if outcome in run.legend.levels:
        sizes = known.reset_index().groupby("level")["patient"].nunique()
        levels = [f"{sizes.get(x, 0):,} {quoted(x)}" for x in run.legend.levels[outcome]]
        who = "Patients ever at each level" if run.varies(outcome) else "Patients"
        text = f"{who}: {series(levels) or 'none'}"
    elif outcome in run.outcomes("survival"):
        known = known.dropna(subset=["value", "event"])
        text = (
            f"Time to {run.endpoint(outcome)}: {counted(len(known), 'patient')} followed, "
            f"with {counted(int(known['event'].sum()), 'event')}"
        )
    else:
        text = f"Known for {counted(known.index.nunique(), 'patient')}"
    if missing := run.summary["cohort"]["patients"] - known.index.nunique():
        text += f"; not known for {missing:,}"
    if run.varies(outcome):
        changing = (known.groupby("patient")[["level", "value"]].nunique() > 1).any(axis=1).sum()
        text += f". It changes within {counted(int(changing), 'patient')}"
    for each in map(Notice.model_validate, run.results.record["notices"]):
        if each.kind == "no_landmarks" and each.facts["outcome"] == outcome:
            visits = series(map(visit_name, each.facts["visits"]), last="or")
            text += f". It was not tested from {visits}, for want of a landmark"
    return f"{text}."


def _commonest_reason(rows: pd.DataFrame) -> str:
    reasons = rows["note"].map(lambda notes: explain(notes[:1])).mode()
    return sentence(reasons.iloc[0].removeprefix("Not computed: ").removesuffix("."))


def _verdict(run: RunData, kind: str, rows: pd.DataFrame) -> str:
    """Empty where the findings speak for themselves."""
    tested, name = rows[rows["p"].notna()], KINDS[kind].removesuffix("s")
    if kind == "topic" and len(run.legend.topics) == 1:
        return "There is only one topic, so it cannot differ between samples."
    if tested.empty:
        return f"No {name} could be tested. {_commonest_reason(rows)}"
    passing = tested[tested["q_primary"] < LEVEL]
    if passing.empty:
        lowest = p_value(tested["q_primary"].min())
        text = f"No {name} passes ({counted(len(tested), 'test')}; the lowest q is {lowest})."
        return text + " That does not show that there is no effect." * (kind == "topic")
    if kind == "topic":
        silent = tested[~tested["question"].isin(passing["question"])].drop_duplicates("question")
        questions = series(map(asked, silent["outcome"], silent["question"]), last="or")
        return questions and f"No topic passes the test of {questions}."
    if kind == "ratio":
        return ""
    found, of = passing["feature"].nunique(), tested["feature"].nunique()
    left = rows["feature"].nunique() - of
    rest = f"; {left:,} more could not be tested" * bool(left)
    text = f"{KINDS[kind].capitalize()}: {found:,} of {of:,} pass{'es' * (found == 1)}{rest}."
    if kind != "cluster":
        return text + f" The {MOST_TOLD} largest findings follow." * (
            len(told(passing)) > MOST_TOLD
        )
    for question, own in passing.groupby("question", sort=False):
        why = explain(x for x in own["note"].iloc[0] if x.kind in ("no_majority", "few_clusters"))
        if why and tested["question"].nunique() > 1:
            why = f"For {asked(own['outcome'].iloc[0], str(question))}: {why[0].lower()}{why[1:]}"
        text += why and f" {why}"
    counted_too = run.summary["stats"]["passing"].get("absolute") is not None
    return text + " Only absolute counts can show a change in the number of cells." * (
        not counted_too
    )

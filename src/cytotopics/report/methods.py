"""The methods, ready to paste. Each sentence is there only if this run did what it says."""

from collections.abc import Iterator

from cytotopics.cells.steps import frozen_steps
from cytotopics.effects import LEVEL
from cytotopics.report import content
from cytotopics.report.introduction import cohort_size
from cytotopics.report.primary_methods import primary_methods
from cytotopics.report.run_data import RunData
from cytotopics.report.sentences import visit_name
from cytotopics.topics.em import RARE_ALPHA
from cytotopics.topics.programmes import FEWEST_CELLS, FEWEST_CLUSTERS, FOUND_BELOW
from cytotopics.topics.selection import DISTINCT_BELOW, RESAMPLES, STABLE_FROM
from cytotopics.wording.words import counted, percent, sentence, series

_LIBRARIES = {"numpy": "NumPy", "scipy": "SciPy", "scikit-learn": "scikit-learn"}
_STABILITY = "the median cosine similarity of each resample's worst-matched topic"


def methods(run: RunData) -> list[str]:
    """Paragraphs: the cells, the topics and the tests."""
    topics = _projection(run) if run.projected else _topics(run)
    panels = map(_of_panel, run.by_panel if run.results.panels else ())
    parts = _data(run), *panels, topics, _statistics(run), content.methods(run)
    return list(filter(None, map(" ".join, parts)))


def cleanup_note(run: RunData) -> str:
    """What the cleanup removed and what it did not, to stand beside its plots as well."""
    if run.results.panels:
        notes = ((panel.panel, cleanup_note(panel)) for panel in run.by_panel)
        return " ".join(f"Panel {name}: {note}" for name, note in notes if note)
    steps = frozen_steps(run.results) if "preprocess" in run.summary else ()
    return " ".join(
        s for step in steps if step.name == "cleanup" for s in step.describe(run.results)
    )


def _data(run: RunData) -> Iterator[str]:
    record = run.results.record
    versions = record["versions"]
    libraries = ", ".join(f"{name} {versions[key]}" for key, name in _LIBRARIES.items())
    yield (
        f"Data were analysed with cytotopics {versions['cytotopics']} (Python "
        f"{versions['python']}, {libraries}; random seed {record['settings']['seed']})."
    )
    if run.projected:
        yield (
            "Samples were projected onto a model that had been fitted earlier; neither its "
            "clusters nor its topics were refitted."
        )
    if panels := run.results.panels:
        yield (
            f"The analysis included {cohort_size(run)}, stained with up to "
            f"{counted(len(panels), 'panel')}. Each panel was taken to clusters by itself."
        )
    else:
        yield from _of_panel(run)


def _of_panel(run: RunData) -> Iterator[str]:
    if run.panel:
        yield f"Panel {run.panel}:"
    if "preprocess" in run.summary:
        yield from _from_files(run)
    else:
        clusters = counted(len(run.legend.clusters), "cluster")
        yield f"The input was a table of counts of {clusters} in {cohort_size(run)}."


def _from_files(run: RunData) -> Iterator[str]:
    for step in frozen_steps(run.results):
        if step.name == "clusters":
            yield f"The analysis included {cohort_size(run)}."
        yield from step.describe(run.results)
    if "annotations" in run.summary:
        left = f", and those of one name merged, leaving {len(run.legend.clusters)}"
        merged = run.summary["annotations"]["merged"]
        yield f"Clusters were named from a supplied table{left if merged else ''}."
        if dropped := run.summary["annotations"].get("dropped"):
            which = series([f"{cluster} ({name})" for cluster, name in dropped.items()], 1000)
            cells = counted(int(run.samples["dropped"].sum()), "cell")
            yield (
                f"That table dropped {which}, whose {cells} took no part in the counts, cell "
                "types, marker levels, topics or tests."
            )
    yield (
        f"For display only, {counted(len(run['embedding']), 'cell')} of these samples were laid "
        "out by UMAP (McInnes et al. 2018)."
    )


def _projection(run: RunData) -> Iterator[str]:
    yield (
        f"Each sample's topic weights (θ) were estimated from its cluster counts, with the "
        f"{counted(len(run.legend.topics), 'topic')} of the stored latent Dirichlet allocation "
        "model (Blei et al. 2003; Peng et al. 2023; El Hachem et al. 2023) held fixed."
    )
    yield "Misfit was the Hellinger distance between observed and fitted cluster fractions."


def _topics(run: RunData) -> Iterator[str]:
    done, asked = run.summary["topics"], run.settings["topics"]
    yield (
        "Cluster counts were modelled by latent Dirichlet allocation (Blei et al. 2003), with "
        "samples as documents and clusters as words (Peng et al. 2023; El Hachem et al. 2023)."
    )
    if done.get("panels", 1) > 1:
        yield (
            f"The {done['panels']} panels shared each specimen's topic weights (θ), and each had "
            "its own cluster weights (β). A specimen's tubes had an equal say, unless one had very "
            "few cells. Where a tube was missing, the prior on θ was centred on the cohort's mean."
        )
    if rare := run["topic_clusters"].query("not in_model")["cluster"].nunique():
        least = asked["min_abundance"]
        floor = f"under {percent(least)} of all" if least else "no"
        yield f"We left {counted(rare, 'cluster')} with {floor} cells out of this model."
    fit = "by expectation–maximisation to the posterior mode, from several starts"
    if done["method"] == "gibbs":
        fit = (
            f"by Gibbs sampling from the posterior mode ({counted(asked['chains'], 'chain')} of "
            f"{asked['sweeps']:,} sweeps, the first {asked['burn_in']:,} discarded, thinning "
            f"{asked['thin']})"
        )
    scaled = " (scaled by each sample's cells over the mean)" * done["alpha_scaled"]
    equal = ", with samples weighted equally" * (asked["weighting"] == "equal")
    yield (
        f"The model had K = {counted(done['k'], 'topic')} and priors α = {done['alpha']:.4g}"
        f"{scaled} and η = {asked['eta']:g}. It was fitted {fit}{equal}."
    )
    if done["method"] == "gibbs":
        yield (
            f"The largest split R-hat was {done['split_r_hat']:.2f}, and the means of the "
            f"half-chains differed by at most {done['half_chain_gap']:.2g} in any weight."
        )
    if not done["converged"]:
        yield "The fit did not meet its criterion of convergence."
    yield _choice_of_k(run)
    yield from _rare_topics(run)
    if done["bootstrap"]:
        yield (
            f"Intervals (95%) on the topics are widened percentile intervals from "
            f"{done['bootstrap']:,} bootstrap resamples of patients."
        )


def _rare_topics(run: RunData) -> Iterator[str]:
    """Whether the model is the papers' LDA, and why. Older results hold no search."""
    done, asked = run.summary["topics"], run.settings["topics"]
    if "programmes" not in done:
        return
    if asked["k"] != "auto" or not done["programmes_sought"]:
        why = "K was set" if asked["k"] != "auto" else "there were so few patients"
        yield f"As {why}, no topic was added for rare programmes."
        return
    yield (
        "LDA can lose a rare programme in the scatter of large clusters, so the small clusters "
        f"were searched for sets of {FEWEST_CLUSTERS} or more, with at least {FEWEST_CELLS} cells "
        "in the average tube, that moved together beyond what the topics explained (negative "
        f"binomial residuals; sign-flip test, p ≤ {FOUND_BELOW})."
    )
    if not done["programmes"]:
        yield "None needed a topic of its own, so the model is plain LDA."
    for number, found in enumerate(done["programmes"], done["k"] - len(done["programmes"]) + 1):
        names = series(run.legend.feature_name("cluster", each) for each in found["clusters"])
        yield (
            f"One was {names} (mean correlation {found['correlation']:.2f}, p = {found['p']:.2g}). "
            f"So topic {number} was confined to these clusters, which were modelled however rare, "
            f"and given {RARE_ALPHA:g} times the α."
        )


def _choice_of_k(run: RunData) -> str:
    done, asked = run.summary["topics"], run.settings["topics"]
    if asked["k"] != "auto":
        if done["stability"] is None:
            return "K was set by the analyst."
        return (
            f"K was set by the analyst; over {RESAMPLES} resamples of patients its stability "
            f"({_STABILITY}) was {done['stability']:.2f}."
        )
    if not done["stable"]:
        return done["k_reason"]
    tried = run["k_selection"]["k"]
    return (
        f"K was chosen from {tried.min()} to {tried.max()} as the largest for which every added "
        f"topic stood out from between-patient scatter (sign-flip test, p ≤ {DISTINCT_BELOW}) "
        f"and stability over {RESAMPLES} resamples of patients ({_STABILITY}) "
        f"was at least {STABLE_FROM}; it was {done['stability']:.2f}."
    )


def _statistics(run: RunData) -> Iterator[str]:
    stats = run.summary["stats"]
    if stats["tests"]:
        averaged = ", and repeated tubes were pooled"
        yield f"The patient was the unit of analysis{averaged * bool(stats['repeated_tubes'])}."
        yield from primary_methods(run)
        yield from _tests(run)
    if run.has("patient_groups"):
        chosen = run.settings["stats"]["patient_groups"] is None
        yield (
            f"As an exploratory analysis, patients were divided into {len(run.legend.groups)} "
            f"groups{' (the best mean silhouette)' * chosen} by complete-linkage clustering of "
            f"their topic weights{_group_tests(run)}."
        )
    averaged = ", averaged over samples" * (len(run.legend.occasions) > 1)
    if run.has("stratification") and run["stratification"]["auc"].notna().any():
        yield (
            "How well topics separate outcome groups was summarised by the cross-validated AUC of "
            f"a logistic regression on the square roots of each patient's topic weights{averaged}."
        )
    if stats["tests"]:
        yield (
            "Tests were two-sided. Primary p-values were corrected (Benjamini and Hochberg 1995) "
            "across all features of one kind and all questions on one outcome, or on visits and "
            f"conditions; findings were called at q < {LEVEL}."
        )


def _tests(run: RunData) -> Iterator[str]:
    settings, tests = run.settings, run["tests"]
    tests = tests[
        tests["p"].notna() & (tests["kind"] != "patient_group") & tests["q_outcome"].notna()
    ]
    ran = set(tests["test"].mask(tests["term"] == "paired", "paired"))
    covariates = run.summary["stats"]["covariates"]
    adjusted = f", adjusted for {series(covariates, 100)}" if covariates else ""
    kinds = {"topic": "topic weights", "cluster": "cluster fractions", "ratio": "ratios"}
    features = series(name for kind, name in kinds.items() if kind in set(tests["kind"]))
    complete = ", in patients with every visit" * settings["stats"]["complete_patients_only"]
    model = "linear regression with jackknife (HC3) standard errors"
    if len(run.legend.visits) > 1:
        model = "linear mixed models with a random intercept for patient and jackknife errors"
    scales = "logit scale, or log scale for ratios" if "ratios" in features else "logit scale"
    used = {
        "rank_anova": f"the rank-based ANOVA-type statistic (Brunner et al. 2002{complete})",
        "paired": "Wilcoxon signed-rank tests between visits",
        "wilcoxon": "Wilcoxon rank-sum tests between two outcome groups",
        "kruskal": "Kruskal–Wallis tests for outcomes with more than two groups",
        "spearman": "Spearman's correlation with numeric outcomes",
        "mixed": f"{model} ({scales}{adjusted})",
    }
    named = [text for test, text in used.items() if test in ran]
    if features and named:
        yield sentence(f"as supporting analyses, {features} were tested by {series(named)}")
    if {"paired", "wilcoxon"} & ran:
        yield "Wilcoxon effects are Hodges–Lehmann estimates."
    if {"cox", "logrank"} & ran:
        yield _survival(run, ran, adjusted if "adjusted" in set(tests["term"]) else "")
    if run.legend.levels:
        fewest = settings["stats"]["min_group"]
        yield f"An outcome group needed {fewest} patients to enter an approximate supporting test."


def _survival(run: RunData, ran: set[str], adjusted: str) -> str:
    used = {
        "logrank": "log-rank tests of a split at the median",
        "cox": f"Cox models (Efron ties; unadjusted{adjusted.replace(',', ' and', 1)})",
    }
    named = series(text for test, text in used.items() if test in ran)
    text = f"Times to events were also tested by {named}"
    if len(run.legend.visits) == 1:
        return f"{text}."
    landmarks = [
        f"{outcome['name']}: {at:g} for {visit_name(visit)}"
        for outcome in run.settings["outcomes"]
        for visit, at in outcome["landmarks"].items()
    ]
    if landmarks:
        return f"{text}, at the baseline and from landmarks ({'; '.join(landmarks)})."
    return f"{text}, using values at the baseline."


def _group_tests(run: RunData) -> str:
    if not run.has("tests"):
        return ""
    tests = run["tests"].query("kind == 'patient_group'").dropna(subset="p")
    names = {
        "chi_squared": "χ² or Fisher's exact",
        "wilcoxon": "Wilcoxon",
        "kruskal": "Kruskal–Wallis",
        "logrank": "log-rank",
    }
    used = [names[test] for test in tests["test"].unique()]
    return f", and the groups were compared by {series(used)} tests" if used else ""

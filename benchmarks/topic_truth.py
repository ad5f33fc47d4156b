"""Measure the topic model against planted truth and published results.

python benchmarks/topic_truth.py [PART ...] [--cohorts N]

The parts are planted, debris, panels, programme, no_programme, melanoma, genus and aml.

The real tables are read from CYTOTOPICS_DATA, by default ../shared/data. The rule for K and the
stretch of the intervals were settled on planted seeds under 1,000, so the default seeds are fresh.
"""

import argparse
import os
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist
from sklearn.exceptions import ConvergenceWarning
from threadpoolctl import threadpool_limits

from cytotopics.simulate.counts import planted_counts, planted_panels, with_programme
from cytotopics.topics import TopicModel, analyse_topics, stratify

DATA = Path(os.environ.get("CYTOTOPICS_DATA", Path(__file__).parents[2] / "shared" / "data"))
AML_PUBLISHED = {2: 0.743, 4: 0.937, 6: 0.889, 8: 0.705}
SEEDS = range(5)


def melanoma():
    """The counts of the 20 modelled clusters, the patients, and the published θ and β."""
    folder = DATA / "melanoma"
    table = pd.read_csv(folder / "supplementary_s1.csv", index_col=0).dropna(subset="cluster0")
    theta = pd.read_csv(folder / "published_theta.csv", index_col=0).loc[table.index]
    beta = pd.read_csv(folder / "published_beta.csv", index_col=0)
    return table[beta.columns], table["PatientID"], theta, beta


def genus():
    counts = pd.read_csv(DATA / "crohn" / "genus_counts.tsv", sep="\t", index_col=0)
    return counts, pd.read_csv(DATA / "crohn" / "metadata.csv", index_col=0)["Health status"]


def partners(fitted, true):
    """The row of `true` for each row of `fitted`."""
    return linear_sum_assignment(cdist(np.sqrt(fitted), np.sqrt(true), "sqeuclidean"))[1]


def coverage(analysis, planted):
    """A row for each planted weight above 0.01: is it in its interval, and how wide is that?"""
    k = len(planted.beta)
    clusters, samples = analysis.topic_clusters, analysis.sample_topic_intervals
    order = partners(clusters["weight"].fillna(0).to_numpy().reshape(k, -1), planted.beta)
    beta, theta = planted.beta.to_numpy()[order], planted.theta.to_numpy()[:, order].ravel()
    cells = planted.counts.sum()
    tubes = cells.groupby(planted.panels).transform("sum") if planted.panels else cells.sum()
    lift = np.log(beta / (cells / tubes).to_numpy())
    quantities = {
        "β": (beta.ravel(), beta.ravel(), clusters["weight_low"], clusters["weight_high"]),
        "lift": (beta.ravel(), lift.ravel(), clusters["lift_low"], clusters["lift_high"]),
        "θ": (theta, theta, samples["low"], samples["high"]),
    }
    return pd.concat(
        pd.DataFrame({"of": name, "covered": (low <= true) & (true <= high), "width": high - low})[
            weight > 0.01
        ]
        for name, (weight, true, low, high) in quantities.items()
    )


def report_planted(options):
    """Cohorts of 50 patients by three visits, over K from 2 to 6 and four sizes of scatter."""
    choices, intervals = [], []
    for number in range(options.cohorts):
        k, stray = 2 + number % 5, (0.15, 0.23, 0.32, 0.4)[number % 4]
        planted = planted_counts(k, stray=stray, seed=options.first_seed + number)
        analysis = analyse_topics(planted.counts, planted.patients, {})
        found = analysis.diagnostics["k"]
        if found != k:
            analysis = analyse_topics(planted.counts, planted.patients, {}, k=k)
        choices.append({"k": k, "stray": stray, "right": found == k, "too_many": found > k})
        intervals.append(coverage(analysis, planted).assign(k=k, stray=stray))
    choices, intervals = pd.DataFrame(choices), pd.concat(intervals)
    print(f"auto K: {choices['right'].sum()} of {len(choices)} right (target 85%),", end=" ")
    print(f"{choices['too_many'].sum()} too many")
    print("95% intervals at the planted K (target 90% covered)")
    print(intervals.groupby("of").agg({"covered": "mean", "width": "median"}).round(3))
    for by in ("k", "stray"):
        shares = intervals.pivot_table("covered", by, "of")
        print(shares.assign(k_right=choices.groupby(by)["right"].mean()).round(2))


def report_debris(options):
    """The same cohorts, with one more cluster of 0.2% that scatters widely."""
    right = 0
    for number in range(options.cohorts):
        k, stray = 2 + number % 5, (0.15, 0.23, 0.32, 0.4)[number % 4]
        planted = planted_counts(k, stray=stray, seed=options.first_seed + number)
        share = 0.002 * np.random.default_rng(number).lognormal(0, 1, len(planted.counts))
        counts = planted.counts.assign(debris=(share * planted.counts.sum(axis=1)).astype(int))
        right += analyse_topics(counts, planted.patients, {}, bootstrap=0).diagnostics["k"] == k
    print(f"auto K beside a rare, noisy cluster: {right} of {options.cohorts} right")


def report_panels(options):
    """Three panels, each blind to one difference, with a fifth of the tubes lost at random."""
    rows, intervals = [], []
    for number in range(options.cohorts):
        k, stray = 3 + number % 3, (0.15, 0.25)[number % 2]
        planted = planted_panels(k, stray=stray, seed=options.first_seed + number)
        given = planted.counts, planted.patients, {}
        analysis = analyse_topics(*given, panels=planted.panels, max_k=k + 1, bootstrap=100)
        found, rare = analysis.diagnostics["k"], bool(analysis.programmes)
        if found != k or rare:
            analysis = analyse_topics(*given, panels=planted.panels, k=k, bootstrap=100)
        beta = analysis.topic_clusters["weight"].fillna(0).to_numpy().reshape(k, -1)
        true = planted.theta.to_numpy()[:, partners(beta, planted.beta)]
        theta = analysis.sample_topics.iloc[:, 1:].to_numpy()
        tubes = planted.counts.notna().T.groupby(planted.panels).any().sum().to_numpy()
        ends = analysis.sample_topic_intervals[["low", "high"]].to_numpy().T.reshape(2, -1, k)
        row = {"k": k, "stray": stray, "k_right": found == k, "rare": rare}
        for name, among in {"all": tubes > 0, "2+": tubes > 1, "1": tubes == 1}.items():
            row[f"r {name}"] = np.corrcoef(theta[among].ravel(), true[among].ravel())[0, 1]
        row["covered 1"] = ((ends[0] <= true) & (true <= ends[1]))[tubes == 1].mean()
        rows.append(row)
        intervals.append(coverage(analysis, planted))
    rows = pd.DataFrame(rows)
    print("panels: r of θ with the truth (target 0.97), by the tubes that a specimen has")
    print(rows.groupby(["k", "stray"]).mean().round(3), rows.mean().round(3), sep="\n")
    print(pd.concat(intervals).groupby("of").agg({"covered": "mean", "width": "median"}).round(3))
    counts, _, theta, _ = melanoma()
    for seed in SEEDS:
        dealt = np.random.default_rng(seed).permutation(counts.shape[1]) % 2
        model = TopicModel(3, panels=dict(zip(counts, np.array(["a", "b"])[dealt], strict=True)))
        fitted = model.fit_transform(counts).to_numpy()
        published = theta.to_numpy()[:, partners(fitted.T, theta.T)]
        r, gaps = np.corrcoef(fitted.ravel(), published.ravel())[0, 1], np.abs(fitted - published)
        print(
            f"melanoma in two panels: r {r:.3f}, gap mean {gaps.mean():.3f}, most {gaps.max():.2f}"
        )


def report_programme(options):
    """Four clusters of 0.2% each that move together, beside three large topics."""
    real = melanoma()[:2]
    for name, stray in ("planted", 0.3), ("planted", 0.5), ("melanoma", 0.3), ("melanoma", 0.5):
        rows = []
        for seed in range(options.first_seed, options.first_seed + options.cohorts):
            planted = planted_counts(3, stray=stray, seed=seed)
            counts, patients = real if name == "melanoma" else (planted.counts, planted.patients)
            counts, level = with_programme(counts, patients, stray=stray, seed=seed)
            analysis = analyse_topics(counts, patients, {}, bootstrap=0)
            theta = analysis.sample_topics.set_index("sample")
            broad = theta.shape[1] - len(analysis.programmes)
            plain = TopicModel(4).fit_transform(counts)
            followed = (each.corrwith(level, method="spearman").max() for each in (theta, plain))
            rows.append((*followed, broad == 3))
        ours, plain, right = np.transpose(rows)
        print(
            f"programme in {name} counts, scatter {stray}: median Spearman {np.median(ours):.3f} "
            f"(target 0.9 at 0.3), lowest {ours.min():.2f}, plain LDA with K = 4 "
            f"{np.median(plain):.2f}; three broad topics in {right.sum():.0f} of {len(right)}"
        )


def report_no_programme(options):
    """How often a topic is added where no programme was planted."""
    kinds, rows = ("plain", "noisy cluster", "one patient's clusters", "unequal yield"), []
    for number in range(options.cohorts):
        kind, stray = kinds[number % 4], (0.15, 0.3, 0.5)[number % 3]
        seed, rng = options.first_seed + number, np.random.default_rng(number)
        planted = planted_counts(3, stray=stray, seed=seed)
        counts, _ = with_programme(
            planted.counts, planted.patients, spread=0, stray=stray, seed=seed
        )
        cells = counts.sum(axis=1)
        if kind == "noisy cluster":
            counts["debris"] = rng.poisson(0.002 * rng.lognormal(0, 1, len(cells)) * cells)
        elif kind == "one patient's clusters":
            for each in "abc"[: 1 + number // 4 % 3]:
                counts[each] = rng.poisson(np.where(planted.patients == "P01", 0.05, 1e-5) * cells)
        elif kind == "unequal yield":
            counts[:] = rng.binomial(counts, 10 ** rng.uniform(-3, 0, (len(cells), 1)))
        analysis = analyse_topics(counts, planted.patients, {}, max_k=5, bootstrap=0)
        rows.append((kind, bool(analysis.programmes), analysis.diagnostics["k"] > 3))
    rows = pd.DataFrame(rows, columns=["kind", "rare topic", "any extra topic"])
    print("no programme planted (target 10%)", rows.groupby("kind").agg(["sum", "size"]), sep="\n")


def flagged_when_new(counts, patients, k):
    """The share of samples marked as a poor fit by a model that never met their patient."""
    folds = pd.factorize(patients)[0] % 4
    flags = []
    for fold in range(4):
        model = analyse_topics(counts[folds != fold], patients, {}, k=k, bootstrap=0).model
        flags += list(model.score(counts[folds == fold])[1]["poor_fit"])
    return np.mean(flags)


def report_melanoma(_):
    counts, patients, theta, beta = melanoma()
    for method in ("em", "gibbs"):
        for alpha in (16.67, None):
            gaps = []
            for seed in SEEDS:
                model = TopicModel(3, method=method, alpha=alpha, random_state=seed)
                fitted = model.fit_transform(counts).to_numpy()
                order = partners(model.components_, beta)
                theta_gap = np.abs(fitted - theta.to_numpy()[:, order]).max()
                gaps.append((theta_gap, np.abs(model.components_ - beta.to_numpy()[order]).max()))
            print(
                "melanoma, {}, alpha {}: largest gap θ {:.4f} (target 0.02), β {:.4f} "
                "(target 0.005)".format(method, alpha or "scaled", *np.max(gaps, axis=0))
            )
    runs = [analyse_topics(counts, patients, {}, bootstrap=0, seed=seed) for seed in range(10)]
    print("melanoma, auto K by seed (target 3 or 4):", [run.diagnostics["k"] for run in runs])
    print("melanoma, rare programmes:", *{x.clusters for run in runs for x in run.programmes})
    fitted = runs[0].sample_topics.iloc[:, 1:4].to_numpy()
    gaps = np.abs(fitted - theta.to_numpy()[:, partners(fitted.T, theta.T)])
    print(
        f"melanoma, auto: gap from the published θ at most {gaps.max():.3f}, mean {gaps.mean():.3f}"
    )
    print("melanoma, auto: stability", runs[0].topics["stability"].round(2).tolist())
    print(f"melanoma, new samples flagged: {flagged_when_new(counts, patients, 3):.1%}")


def stratified(counts, patients, levels, **settings):
    """θ and its stratification for each seed."""
    for seed in SEEDS:
        analysis = analyse_topics(counts, patients, {}, bootstrap=0, seed=seed, **settings)
        theta = analysis.sample_topics.set_index("sample")
        yield theta, stratify(theta, counts, patients, {"disease": levels}, seed).iloc[0]


def report_genus(_):
    counts, levels = genus()
    patients = counts.index.to_series()
    thetas, rows = zip(*stratified(counts, patients, levels, k=2, min_abundance=0), strict=True)
    print(
        f"genus: θ differs between seeds by {np.ptp(thetas, axis=0).max():.1g} (target 0.02); "
        f"lowest accuracy {min(row['accuracy'] for row in rows):.3f} (target 0.81); "
        f"new samples flagged {flagged_when_new(counts, patients, 2):.1%}"
    )


def report_aml(_):
    for tube, published in AML_PUBLISHED.items():
        table = pd.read_csv(DATA / "aml" / f"tube{tube}.csv", index_col=0)
        counts, patients = table.filter(like="cluster"), table["subject"]
        levels = table.groupby("subject")["condition"].first()
        accuracy = [row["accuracy"] for _, row in stratified(counts, patients, levels, k=2)]
        auc = [row["auc"] for _, row in stratified(counts, patients, levels, k=8)]
        print(
            f"AML tube {tube}: K = 2 accuracy {min(accuracy):.3f} to {max(accuracy):.3f} "
            f"(published {published}); K = 8 AUC {min(auc):.3f} to {max(auc):.3f}; "
            f"new samples flagged {flagged_when_new(counts, patients, 2):.1%}"
        )


if __name__ == "__main__":
    reports = {
        "planted": report_planted,
        "debris": report_debris,
        "panels": report_panels,
        "programme": report_programme,
        "no_programme": report_no_programme,
        "melanoma": report_melanoma,
        "genus": report_genus,
        "aml": report_aml,
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(reports), help=", ".join(reports))
    parser.add_argument("--cohorts", type=int, default=100)
    parser.add_argument("--first-seed", type=int, default=1000)
    options = parser.parse_args()
    warnings.simplefilter("ignore", ConvergenceWarning)
    with threadpool_limits(1):
        for part in options.parts:
            reports[part](options)

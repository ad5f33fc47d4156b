"""The sentence for each kind of notice."""

from collections.abc import Callable

from cytotopics.errors import listing
from cytotopics.notices import Notice
from cytotopics.wording.explanations import explain, filled

# Each is filled with, or called with, a notice's facts and its samples if it has any.
_SENTENCES: dict[str, str | Callable[..., str]] = {
    "remark": lambda text, samples=(), **_: (
        f"Sample{'s' * (len(samples) > 1)} {listing(samples)}: {text}" if samples else text
    ),
    "changed_methods": (
        "The method of {steps} has changed since the model was fitted, so a sample may "
        "score a little otherwise than it would have then. The changelog says how."
    ),
    "gate_outliers": "At gate '{gate}', the cut or the yield stands apart in {samples}.",
    "too_few_cells": "Left out for having fewer than {fewest} cells: {left_out}.",
    "no_cells": "Left out for having no cells: {left_out}.",
    "unstained_tubes": "Left out as unstained, since most markers have no signal: {samples}.",
    "dead_in_batch": lambda markers, batches, left_out: (
        f"There is no signal for {listing(markers)} in any sample of batch {listing(batches)}, as "
        "when an antibody is not added. "
        + (
            "So it was left out of the clustering. Name it in [cluster] markers to keep it."
            if left_out
            else "It was clustered all the same, so clusters and topics may follow the batches."
        )
    ),
    "no_level": (
        "There is no signal for '{marker}' in a whole batch, as when an antibody is not added. So "
        "no level of it is given for {samples}."
    ),
    "dead_in_group": (
        "There is no signal for {markers} in any sample of {places}. That may be the result, so "
        "it was clustered. Check that it is not a failed stain, or a drug that masks the antigen."
    ),
    "dead_in_samples": (
        "There is no signal for {markers} in {samples}. Unless they lack such cells, the stain "
        "failed: exclude them."
    ),
    "confined_cluster": lambda clusters, unit, place, share, higher, lower: (
        f"The population in {listing(clusters, len(clusters))} lives in {unit} '{place}', "
        f"which holds {share:.0%} of its cells. "
        + "".join(
            f"It has {way} {', '.join(markers)} than the nearest shared cluster. "
            for way, markers in (("more", higher), ("less", lower))
            if markers
        )
        + "It may be real, as a leukaemia is, or come from staining. It was kept."
    ),
    "one_batch_left": "No batches were aligned, as only one has samples left.",
    "inseparable_batches": (
        "Batch cannot be told apart from '{factor}' (association {association:.2f}). Any "
        "difference found for it may be a difference between batches."
    ),
    "uneven_batches": (
        "Batches are unevenly spread over '{factor}' (association {association:.2f}). The primary "
        "tests adjust for batch, at a cost in power; the figures and the other tests do not."
    ),
    "types_not_in_panel": (
        "The panel lacks a marker of these types of your table, or of their parents, so they are "
        "not looked for: {types}. `cytotopics check` lists the markers."
    ),
    "positive_everywhere": (
        "Cells of every type are positive for {markers}, which so played no part in the cell "
        "types. Check that channel's staining and compensation."
    ),
    "types_not_found": (
        "These types of your table were not found, as no cells fit them or one of their markers "
        "has no positive cells: {types}."
    ),
    "tubes_go_with": (
        "Which tubes a specimen has goes with '{factor}'. Its topics are then measured by other "
        "panels in one group than in another, so a difference in topics may come from that. The "
        "tests of single populations use only the specimens that have their tube."
    ),
    "constant_markers": (
        "These markers have the same value in every pooled cell, and play no part in "
        "clustering: {markers}."
    ),
    "one_cluster": "All cells fall in one cluster: they are too few or too alike to divide.",
    "fewer_clusters": (
        "Only {found} of {asked} clusters were found: the cells are too few or too alike for more."
    ),
    "unusual_cells": lambda markers, samples: (
        f"The cells of {listing(map('{} ({})'.format, samples, markers))} lie far from the "
        "clusters that they were put in. Check the staining, compensation and labels of those "
        "markers."
    ),
    # The topics.
    "one_topic": "The data hold only one topic, so every sample's weight is 1.",
    "only_scatter": (
        "No K gives stable topics that stand out from the scatter between patients (p = {p:.2g} "
        "for two topics). The topics shown may reflect single clusters, not clusters that move "
        "together."
    ),
    "unstable_k": lambda k, stability, limit, chosen: (
        f"{'No K is' if chosen else f'K = {k} is not'} stable. With other patients, at least one "
        f"of the {k} topics would come out differently (stability {stability:.2f}, under {limit}). "
        "Trust only the topics whose own stability is high."
    ),
    "k_at_limit": "K = {k} is the largest that was tried. Raise max_k to try more topics.",
    "programme_with_set_k": (
        "The small clusters {clusters} rise and fall together, and no topic follows them. "
        'With k = "auto" they would get a topic of their own.'
    ),
    "programme_too_many": (
        "The small clusters {clusters} rise and fall together, but have no topic, as only the "
        "{most} largest rare programmes get one. See the tests of these clusters."
    ),
    "em_unsettled": (
        "The topic model has not converged: its weights were still moving after {steps:,} EM "
        "steps. The data may not support this many topics."
    ),
    "gibbs_unsettled": (
        "The Gibbs sampler has not converged: the worst split R-hat is {r_hat:.2f} (it should be "
        "under {limit}), and the halves of the chains differ by up to {gap:.2g} in a weight. "
        'Raise sweeps or use method = "em".'
    ),
    "no_resampling": (
        "Resampling takes {needed} patients, and the study has {patients}. So the topics have no "
        "stability, perplexity, intervals or network, and no sample can be flagged as a poor fit."
    ),
    "short_bootstrap": (
        "bootstrap = {bootstrap} is too few for 95% intervals, so there are none. "
        "Use at least {needed}."
    ),
    "unmodelled_samples": (
        "The samples {samples} have no cells in the clusters that are common enough to "
        "model, and were left out of the topics."
    ),
    "unknown_clusters": (
        "The model has no cluster {clusters}, so those cells count towards no topic. "
        "If clusters were merged for the model, merge these counts in the same way."
    ),
    "unscored_samples": "Left out for having no cell in a modelled cluster: {samples}.",
    "poor_fits": (
        "The model describes {samples} less well than the samples it was fitted on, so "
        "their topic fractions say less about them."
    ),
    # The statistics.
    "undated_events": (
        "Outcome '{outcome}' has an event without a date for {patients}. Its tests and "
        "curves leave them out, which makes survival look better than it is. Add the date if it "
        "can be found."
    ),
    "unanswerable": lambda outcome, question, comparisons, reason: filled(
        "This design cannot test {what}{some}: {reason}.",
        {
            "what": asked(outcome, question),
            "some": f" for {listing(comparisons)}" if comparisons else "",
            "reason": reason,
        },
    ),
    "no_landmarks": lambda outcome, baseline, visits: (
        f"Outcome '{outcome}' is tested from '{baseline}', but not from {listing(visits)}, for "
        "want of a landmark. Say when those visits fall with `landmarks`."
    ),
    "small_groups": (
        "Outcome '{outcome}' has fewer than {min_group} patients (min_group) in {levels}. Its "
        "primary tests assume roughly normal values, which so few cannot confirm. Of the "
        "supporting tests, only exact ones include such levels."
    ),
    "missing_covariate": (
        "Covariate '{covariate}' is missing for samples of {patients}. The tests that adjust for "
        "it leave those out."
    ),
    "missing_stratum": (
        "Outcome '{outcome}' has no stratum for {patients}, so its primary tests leave them out."
    ),
    "undefined_quotient": lambda of, name, visits: (
        f"{of.capitalize()} '{name}' has no cells on either side at {visits} of the patients' "
        "visits, which its tests leave out."
    ),
    "unequal_yield": lambda outcome, between="visits": (
        "Cell yield differs "
        + (f"with outcome '{outcome}'." if outcome else f"between {between}.")
        + " Rare clusters are missed more often in small samples. The primary tests allow for "
        "that; in the others, a difference in a rare fraction may reflect yield alone."
    ),
    "ratio_of_types": (
        "In ratio '{name}', {types} is the cell type, and not the cluster that you gave the same "
        "name. For the cluster, use its ID."
    ),
    "unequal_staining": lambda outcome, between: (
        "The brightness of the lineage markers differs "
        + (f"with outcome '{outcome}'." if outcome else f"between {between}.")
        + " So a difference in a marker's level may come from staining. If the samples were "
        "stained or run on different days, name that column as `batch` under [samples]."
    ),
    "content_crowded": (
        "For {terms}, too many clusters deviate from their topics to say which stayed the same. "
        "The topics do not describe both sides alike: try more topics, and check the staining."
    ),
    "content_unsettled": (
        "For {terms}, the test of the topics' content did not converge, so its numbers are "
        "approximate."
    ),
    "content_untested": "The topics' content could not be compared by '{factor}': {reason}.",
    "unstable_groups": lambda groups, limit, who="": (
        f"{who or f'Patient groups {listing(groups)}'} do not hold together when patients are "
        f"resampled (stability under {limit}). Do not read them as types of patient."
    ),
    "no_groups": lambda reason: explain([Notice(kind="no_groups", facts={"reason": reason})]),
}


_QUESTIONS = {
    "time": "change between visits",
    "condition": "the effect of the condition",
    "condition_change": "whether the condition's effect changes between visits",
    "level": "a difference with '{}'",
    "change": "whether the course over the visits depends on '{}'",
    "by_condition": "whether the condition's effect depends on '{}'",
    "survival": "a tie to '{}'",
    "interaction": "the interaction '{}'",
}


def asked(outcome: str, question: str) -> str:
    return _QUESTIONS[question].format(outcome)


def warning(notice: Notice) -> str:
    facts = notice.facts | ({"samples": notice.samples} if notice.samples else {})
    words = _SENTENCES[notice.kind]
    text = words(**facts) if callable(words) else filled(words, facts)
    text = f"{notice.file}: {text}" if notice.file else text
    return f"Panel '{notice.panel}': {text}" if notice.panel else text

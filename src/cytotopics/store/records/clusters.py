"""The records of the clusters, their names and the topics."""

# mypy: disable-error-code="valid-type"

from typing import Literal

from cytotopics.store.records.fields import Matrix, Names, Value, Vector, record, step

LAYER = record(weights=Matrix, bias=Vector)
LABELLER = record(
    markers=Names,
    centre=Vector,
    scale=Vector,
    layers=list[LAYER],
    output_clusters=list[int],
    lineages=(Names, []),
)
REFERENCE = record(
    markers=Names,
    shapes=record(means=Matrix, variances=Matrix),
    typical_misfit=Vector,
    misfit_spread=Vector,
    swap_allowance=float,
    threshold=float,
)
FOUND = record(clustering=str, labeller=LABELLER, reference=REFERENCE, suggested_names=Names)
TABLE = dict[str, list[Value]]
PANELS = record(
    of=dict[str, str],
    cells=Vector,
    outside_shares=Vector,
    centre=Vector,
    worth_cells=float,
    prior_cells=float,
)
TOPICS = record(
    clusters=Names,
    beta=Matrix,
    alpha=float,
    alpha_per_cell=float,
    weighting=Literal["cells", "equal"],
    outside_share=float,
    poor_fit_threshold=float | None,
    panels=(PANELS | None, None),
    programmes=(list[Names], []),
    rare_alpha=(float, 1.0),
)


TYPES = {
    "clusters": (1, step(channels=Names, found=FOUND)),
    "names": (1, record(names=dict[str, str], merged_into=dict[str, str], dropped=(Names, []))),
    "panels": (1, record(names=Names)),
    "topics": (1, record(model=TOPICS, topics=TABLE, topic_clusters=TABLE)),
}

import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.metrics import adjusted_rand_score
from sklearn.utils.estimator_checks import parametrize_with_checks

from cytotopics import Clusterer, InputError


@pytest.fixture
def cells(rng):
    truth = np.repeat([0, 1, 2], [300, 200, 100])
    values = 8 * np.eye(3)[truth] + rng.normal(size=(600, 3))
    return pd.DataFrame(values, columns=["CD4", "CD8", "CD19"]), truth


@pytest.mark.parametrize("method", ["graph", "kmeans", "som"])
def test_planted_populations_are_numbered_largest_first(cells, method):
    frame, truth = cells
    model = Clusterer(method, resolution=[0.05, 2], n_clusters=None if method == "graph" else 3)
    assert np.array_equal(model.fit_predict(frame), truth)
    assert (model.n_clusters_, model.resolution_) == (3, 0.05)
    assert np.array_equal(clone(model).fit_predict(frame.to_numpy()), truth)
    shuffled = frame.iloc[::-1, ::-1].assign(unused=1.0)
    assert np.array_equal(pickle.loads(pickle.dumps(model)).predict(shuffled), truth[::-1])


@pytest.mark.parametrize("method", ["graph", "kmeans"])
def test_it_gives_the_pipelines_clusters_from_the_pipelines_cells(lab, method):
    lab.write("[preprocess]\nalign_peaks = false", cluster=f'method = "{method}"')
    results = lab.run("cluster")
    pooled = pd.concat(map(results.events, results.counts["sample"]))
    labels = Clusterer(method, random_state=0).fit_predict(pooled)
    assert adjusted_rand_score(labels, pooled["cluster"]) == 1


def test_it_reads_lineages_and_types_from_a_frame(rng):
    """CD8 brightness means nothing in CD8 T cells, and the last two lineages look alike."""
    types = np.repeat(["CD8 Temra", "NK", "unassigned"], [900, 300, 200])
    values = rng.normal(0, 0.3, (1400, 3))
    values[:900] += np.c_[np.full(900, 7), rng.uniform(3, 6.5, 900), np.zeros(900)]
    values[900:, 2] += 5
    frame = pd.DataFrame(values, columns=["CD3 FITC", "CD8 PE", "CD7"])
    assert len(set(Clusterer().fit_predict(frame)[:900])) > 1
    frame = frame.assign(cell_type=types, lineage=np.char.replace(types, "Temra", "T"))
    model = Clusterer().fit(frame)
    assert np.array_equal(np.array(model.names_)[model.labels_], types)
    assert list(model.predict(frame[:2].assign(lineage=["NK", "B"]))) == [1, -1]
    with pytest.raises(InputError, match="Give the cells a `lineage` column"):
        model.predict(frame.iloc[:, :3])
    with pytest.raises(InputError, match="'NK' is in the lineages 'NK' and 'T'"):
        model.fit(frame.assign(cell_type="NK", lineage=["NK", "T"] * 700))


def test_a_doubt_is_a_python_warning(cells):
    with pytest.warns(UserWarning, match="n_clusters has no effect"):
        Clusterer(n_clusters=3).fit(cells[0])
    with pytest.warns(UserWarning, match="play no part in clustering: 'flat'"):
        Clusterer("kmeans", n_clusters=3).fit(cells[0].assign(flat=1.0))


def test_mistakes_are_named(cells):
    frame = cells[0]
    for attempt, message in [
        (lambda: Clusterer("leiden").fit(frame), "method: .*not 'leiden'"),
        (lambda: Clusterer(resolution=-1).fit(frame), "resolution: .*greater than 0"),
        (lambda: Clusterer().fit(frame.assign(donor="a")), "'donor' do not hold numbers"),
        (lambda: Clusterer().fit(frame.assign(CD8=np.nan)), "infinite values of 'CD8'"),
        (lambda: Clusterer().fit(frame[:0]), "0 sample"),
        (lambda: Clusterer("kmeans").fit(frame).predict(frame[["CD4"]]), "lack the markers 'CD8'"),
    ]:
        with pytest.raises(InputError, match=message):
            attempt()


@pytest.mark.filterwarnings("ignore")
@parametrize_with_checks([Clusterer("kmeans", n_clusters=3)])
def test_scikit_learn_conventions(estimator, check):
    check(estimator)

import pickle

import drawings
import numpy as np
import pytest
from sklearn.base import clone
from sklearn.datasets import load_digits, load_wine
from sklearn.decomposition import PCA
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KNeighborsClassifier, NearestCentroid
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from sklearn.utils.estimator_checks import check_estimator

import nearfab
from nearfab import NOSDIC, InputError

WINE, GRAPES = load_wine(return_X_y=True, as_frame=True)


@pytest.mark.full
@pytest.mark.parametrize("network", [nearfab.NNIN, NOSDIC])
def test_check_estimator(network):
    results = check_estimator(network(), on_skip=None)
    assert sum(each["status"] == "passed" for each in results) > 40


@pytest.mark.parametrize("network", ["nnin", "nosdic", "honn"])
def test_in_a_pipeline_a_search_and_a_pickle(network):
    samples, labels, ahead = WINE, GRAPES, StandardScaler()
    if network == "honn":
        labels = [name for name in drawings.SHAPES for _ in range(2)]
        samples = [drawings.draw(name, 50 * at) for at, name in enumerate(labels)]
        ahead, classifier = FunctionTransformer(), nearfab.HONN(pixels=24, levels=8, rule="log")
    else:
        classifier = {"nnin": nearfab.NNIN, "nosdic": NOSDIC}[network](units=3)
    pipeline = clone(make_pipeline(ahead, classifier))
    search = GridSearchCV(pipeline, {f"{network}__bits": [6, 8]}, cv=2, error_score="raise")
    fitted = search.fit(samples, labels).best_estimator_
    assert search.best_score_ > 0.8
    again = pickle.loads(pickle.dumps(fitted))
    assert np.array_equal(again.predict(samples), fitted.predict(samples))


def test_a_dataframes_columns_go_by_name(tmp_path):
    NOSDIC(units=3, bits=6).fit(WINE, GRAPES).save(tmp_path / "model")
    loaded = nearfab.load(tmp_path / "model")
    assert loaded.feature_names_in_.tolist() == list(WINE)
    other = WINE.iloc[:, ::-1].assign(note="fine")
    assert np.array_equal(loaded.predict(other), loaded.predict(WINE))
    other.loc[5, "ash"] = np.nan
    with pytest.raises(InputError, match=r"samples\[5, 2\], in column 'ash', is NaN"):
        loaded.predict(other)


@pytest.mark.parametrize(
    "source",
    [
        KNeighborsClassifier(1, p=1),
        KNeighborsClassifier(1),
        NearestCentroid(),
        make_pipeline(StandardScaler(), NearestCentroid(metric="manhattan")),
        make_pipeline(StandardScaler(), KNeighborsClassifier(1)),
    ],
)
def test_a_fitted_classifier_keeps_its_answers(source):
    source = clone(source).fit(WINE[::2], GRAPES[::2])
    brought = NOSDIC.from_prototypes(source)
    assert brought.feature_names_in_.tolist() == list(WINE)
    assert np.mean(brought.predict(WINE) == source.predict(WINE)) > 0.99


def make_long_tailed_rows(row_count, seed):
    """The classes depend on two narrow features, beside one with a long tail."""
    rng = np.random.default_rng(seed)
    labels = rng.integers(4, size=row_count)
    narrow = np.c_[labels, np.zeros(row_count)] + rng.normal(0, 0.4, (row_count, 2))
    return np.c_[narrow, rng.lognormal(0, 1.8, row_count)], labels


@pytest.mark.parametrize("power", [1, 2])
def test_rounding_is_not_checked_on_the_prototypes_themselves(power):
    (samples, labels), (new_samples, _) = (
        make_long_tailed_rows(300, 0),
        make_long_tailed_rows(3000, 1),
    )
    source = KNeighborsClassifier(1, p=power).fit(samples, labels)
    imported = NOSDIC.from_prototypes(source, samples=samples)
    assert np.mean(imported.predict(new_samples) != source.predict(new_samples)) <= 0.006
    coarse = NOSDIC.from_prototypes(source, samples=samples, bits=8)
    assert np.mean(coarse.predict(new_samples) != source.predict(new_samples)) > 0.02


def test_a_threshold_is_not_calibrated_on_the_prototypes_themselves():
    (samples, labels), (others, _) = make_long_tailed_rows(300, 0), make_long_tailed_rows(3000, 1)
    with pytest.raises(InputError, match="only 0 are not prototypes themselves"):
        NOSDIC.from_prototypes(samples, labels, samples=samples, reject=0.05)
    mixed = np.vstack([samples, others[:400]])
    imported = NOSDIC.from_prototypes(samples, labels, samples=mixed, reject=0.05)
    assert 0.02 < imported.classify(others[400:]).unknown.mean() < 0.08
    assert imported.classify([[1, 1e6, 1], [1, 0, -1e6]]).unknown.all()


def test_whole_prototypes_keep_their_exact_distances_in_hardware(tmp_path):
    samples, labels = load_digits(return_X_y=True)
    NOSDIC.from_prototypes(samples[:30], labels[:30], board="icebreaker").save(tmp_path / "model")
    distances = np.abs(samples[30:230, None] - samples[:30]).sum(axis=2)
    found = nearfab.classify(tmp_path / "model", samples[30:230], on="rtl")
    assert np.array_equal(found.unit, distances.argmin(axis=1))


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        (KNeighborsClassifier(), "set n_neighbors to 1"),
        (KNeighborsClassifier(1, metric="cosine"), "manhattan or euclidean"),
        (NearestCentroid(priors="empirical"), "priors"),
        (make_pipeline(PCA(), NearestCentroid()), "shift and scale"),
        (StandardScaler(), "expected a KNeighborsClassifier"),
    ],
)
def test_what_nosdic_cannot_be_is_refused(source, cause):
    with pytest.raises(InputError, match=cause):
        NOSDIC.from_prototypes(clone(source).fit(WINE, GRAPES))

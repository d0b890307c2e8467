"""`--model kmeans:K`, against NumPy."""

import shutil

import numpy as np
import pytest
from harness import ROOT, emulated_gpus, evaluate, state_bits, train, weights, write_libsvm
from test_recommenders import write_csv
from test_targets import predicted, saved

RANDOM = np.random.default_rng(0)
CLOUD = (RANDOM.normal(size=(603, 9)) * (RANDOM.random((603, 9)) < 0.5)).astype(np.float32)


def blobs(seed, count, rows=2000, features=5):
    """Well apart, of very unequal sizes, and sorted, so that each worker has only some."""
    random = np.random.default_rng(seed)
    shares = 1 / np.arange(1, count + 1)
    members = np.sort([*range(count), *random.choice(count, rows, p=shares / shares.sum())])
    places = 100 * random.normal(size=(count, features))
    return (places[members] + random.normal(size=(len(members), features))).astype("f4"), members


def distances(x, centres):
    return ((x[:, None].astype(float) - centres) ** 2).sum(axis=2)


def centres_of(out):
    return weights(out)["0.centres"]


def cluster(out, data, count, *flags, **options):
    env = emulated_gpus() if "cuda" in flags else None
    return train(out, "--data", data, "--model", f"kmeans:{count}", *flags, env=env, **options)


@pytest.mark.parametrize("device", ["cpu", "cuda"])
@pytest.mark.parametrize("form", ["dense", "sparse"])
def test_a_step_is_one_of_lloyds(tmp_path, form, device):
    path = saved(tmp_path, x=CLOUD)[0]
    if form == "sparse":
        path = write_libsvm(tmp_path / "x.libsvm", CLOUD, np.zeros(len(CLOUD)))
    out, flags = tmp_path / "out", ("--servers", 2, "--device", device)
    cluster(out, path, 7, *flags, "--steps", 1, ranks=4)
    nearest = distances(CLOUD, centres_of(out)).argmin(axis=1)
    result = cluster(out, path, 7, *flags, "--steps", 2, "--resume", ranks=4)

    means = [CLOUD[nearest == k].mean(axis=0) for k in range(7)]
    np.testing.assert_allclose(centres_of(out), means, atol=1e-5)
    after = distances(CLOUD, centres_of(out))
    assert result.summary["inertia"] == pytest.approx(after.min(axis=1).sum(), rel=1e-5)
    assert evaluate(out, "--data", path).summary["inertia"] == pytest.approx(
        after.min(1).sum(), 1e-5
    )
    assert (predicted(out, path, ranks=2) == after.argmin(axis=1)).all()


@pytest.mark.parametrize(
    ("seed", "count", "offset", "flags"),
    [(0, 3, 0, ()), (1, 40, 0, ()), (2, 12, 1e6, ()), (3, 12, 0, ("--batch", 50))],
    ids=["few", "many", "far from 0", "mini-batch"],
)
def test_the_defaults_find_clusters_that_are_plain_to_see(tmp_path, seed, count, offset, flags):
    x, members = blobs(seed, count)
    (path,) = saved(tmp_path, x=x + np.float32(offset))
    result = cluster(tmp_path / "out", path, count, "--seed", seed, *flags, ranks=4)
    found = predicted(tmp_path / "out", path)
    assert len(set(zip(found, members))) == len(set(found)) == count
    best = sum(x[members == k].var(axis=0).sum() * (members == k).sum() for k in range(count))
    assert result.summary["inertia"] == pytest.approx(best, rel=0.01)


@pytest.mark.parametrize("device", ["cpu", "cuda"])
@pytest.mark.parametrize("form", ["dense", "sparse"])
@pytest.mark.parametrize("codes", ["one far row", "half the rows"])
def test_a_code_for_missing_values_does_not_drown_the_rest(tmp_path, codes, form, device):
    x, members = blobs(6, 8, rows=600)
    x /= 10
    coded = np.arange(len(x)) == 5 if codes == "one far row" else members % 2 == 1
    x[coded, 0], members[5] = 99999, 8 if codes == "one far row" else members[5]
    path = saved(tmp_path, x=x)[0]
    if form == "sparse":
        path = write_libsvm(tmp_path / "x.libsvm", x, members)
    count = members.max() + 1
    result = cluster(tmp_path / "out", path, count, "--device", device, ranks=3)
    parts = (x[members == k].astype(float) for k in range(count))
    best = sum(part.var(axis=0).sum() * len(part) for part in parts)
    assert result.summary["inertia"] == pytest.approx(best, rel=0.02)


def test_a_mini_batch_centre_is_the_mean_of_all_the_rows_that_it_was_given(tmp_path):
    x, members = blobs(4, 3)
    cluster(tmp_path / "out", *saved(tmp_path, x=x), 3, "--batch", 64, "--epochs", 2, ranks=3)
    order = distances(x, centres_of(tmp_path / "out")).argmin(axis=1)
    for k, count in enumerate(weights(tmp_path / "out")["0.counts"]):
        assert count == 2 * (order == k).sum()
        np.testing.assert_allclose(
            centres_of(tmp_path / "out")[k], x[order == k].mean(0), atol=1e-3
        )


@pytest.mark.parametrize("flags", [("--min-improvement", 0), ("--batch", 40)], ids=str)
def test_a_resumed_run_has_the_bits_of_an_unbroken_one(tmp_path, flags):
    (path,) = saved(tmp_path, x=CLOUD)
    cluster(tmp_path / "whole", path, 9, *flags, "--steps", 6, ranks=3)
    cluster(tmp_path / "broken", path, 9, *flags, "--steps", 3, ranks=3)
    cluster(tmp_path / "broken", path, 9, *flags, "--steps", 6, "--resume", ranks=3)
    assert state_bits(tmp_path / "broken") == state_bits(tmp_path / "whole")


def test_every_column_of_a_table_is_used_unless_it_is_named(tmp_path):
    x, _ = blobs(5, 4, features=3)
    path = write_csv(tmp_path / "x.csv", **dict(zip("abc", x.T)))
    cluster(tmp_path / "all", path, 4)
    cluster(tmp_path / "array", *saved(tmp_path, x=x), 4)
    np.testing.assert_allclose(centres_of(tmp_path / "all"), centres_of(tmp_path / "array"), 1e-5)
    cluster(tmp_path / "two", path, 4, "--label-column", "c")
    assert centres_of(tmp_path / "two").shape == (4, 2)
    assert len(set(predicted(tmp_path / "two", path))) == 4


def test_a_row_of_only_missing_cells_is_refused(tmp_path):
    path = tmp_path / "x.csv"
    path.write_text("a,b\n-,-\n" + "".join(f"{i},{i % 7}.5\n" for i in range(50)))
    error = cluster(tmp_path / "out", path, 2, ranks=3, status=2).error
    assert "x.csv:2" in error and "every cell" in error
    (path,) = saved(tmp_path, x=np.vstack([CLOUD, np.full((1, 9), np.nan)]))
    assert "every cell" in cluster(tmp_path / "out", path, 2, status=2).error


def test_the_advice_for_a_column_of_ids_can_be_followed(tmp_path):
    path = write_csv(tmp_path / "x.csv", user_id=np.arange(len(CLOUD)), a=CLOUD[:, 0])
    assert "name that column in --ignore-columns" in cluster(tmp_path / "out", path, 2).stderr


def test_an_empty_cluster_keeps_its_centre(tmp_path):
    (path,) = saved(tmp_path, x=np.tile(CLOUD[:3], (20, 1)))
    assert cluster(tmp_path / "out", path, 5).summary["inertia"] < 1e-6
    assert distances(centres_of(tmp_path / "out"), CLOUD[:3]).min(axis=1).max() < 1e-9


@pytest.mark.parametrize(
    ("count", "flags", "words"),
    [
        (0, (), "kmeans:"),
        (700, (), "603"),
        (3, ("--lr", 0.1), "k-means has no optimizer"),
        (3, ("--optimizer", "adam"), "k-means has no optimizer"),
        (3, ("--l2", 0.1), "leave --l2 out"),
        (3, ("--warmup", 5), "leave --warmup out"),
        (3, ("--sync", "async"), "needs every worker's exact sums"),
        (3, ("--loss", "huber"), "k-means uses no labels"),
    ],
)
def test_what_k_means_cannot_do_is_refused(tmp_path, count, flags, words):
    (path,) = saved(tmp_path, x=CLOUD)
    assert words in cluster(tmp_path / "out", path, count, *flags, status=2).error


def test_stored_centres_still_open(tmp_path):
    out = shutil.copytree(ROOT / "tests/fixtures/format-2/kmeans", tmp_path / "out")
    nearest = distances(CLOUD, centres_of(out)).argmin(axis=1)
    assert (predicted(out, *saved(tmp_path, x=CLOUD)) == nearest).all()

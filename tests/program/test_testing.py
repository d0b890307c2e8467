"""drover select, and drover evaluate."""

import json

import numpy as np
import pytest
import reference
from harness import ROOT, TOY, command, evaluate, run, train, write_libsvm

VECTORS = json.loads((ROOT / "tests/vectors/oort.json").read_text())
CLEAN = """client,ms_per_sample,bandwidth,cat,dog
ann,2.5,1000,1200,0
bob,10,500,300,40
cy,1,2000,5,7
"""
REQUEST = ("--request", "cat=1300,dog=20", "--model-size", 100)


def select(folder, text, *flags, status=0):
    (folder / "pool.csv").write_text(text)
    return run(command("select", "--profiles", folder / "pool.csv", *flags), status)


@pytest.mark.parametrize("case", VECTORS["category"], ids=lambda case: case["name"])
def test_the_reference_requests(tmp_path, case):
    names = [f"c{j}" for j in range(len(case["request"]))]
    rows = zip(case["ms_per_sample"], case["bandwidth"], *zip(*case["samples"]))
    lines = [
        ["client", "ms_per_sample", "bandwidth", *names],
        *([i, *row] for i, row in enumerate(rows)),
    ]
    pool = "\n".join(",".join(map(str, line)) for line in lines)
    (tmp_path / "request").write_text(
        "category,samples\n" + "".join(f"{c},{n}\n" for c, n in zip(names, case["request"]))
    )
    flags = (
        "--request",
        tmp_path / "request",
        "--budget",
        case["budget"],
        "--model-size",
        case["model_size"],
    )

    for more, makespan in (
        ((), case["heuristic_makespan"]),
        (("--exact",), case["optimal_makespan"]),
    ):
        if makespan is None:
            assert ("budget" if "budget" in case["name"] else '"c0" is short') in select(
                tmp_path, pool, *flags, *more, status=2
            ).error
            continue
        answer = select(tmp_path, pool, *flags, *more).summary
        assert (
            answer["makespan"] == pytest.approx(makespan)
            and len(answer["clients"]) <= case["budget"]
        )
        given = [[each["samples"].get(name, 0) for name in names] for each in answer["assignments"]]
        assert list(np.sum(given, 0)) == case["request"]
        assert np.all(np.array(given) <= np.array(case["samples"])[answer["clients"]])


def test_by_deviation(tmp_path):
    pool = "client,rows\n" + "".join(f"{i},{100 + i}\n" for i in range(201))
    answer = select(tmp_path, pool, "--tolerance", 30, "--confidence", 0.9).summary
    bound = 202 / (1 - 2 * 201 * (30 / 200) ** 2 / np.log(0.1))
    assert (answer["bound"], answer["needed"]) == (pytest.approx(bound), np.ceil(bound))
    assert len(set(answer["clients"])) == np.ceil(1.1 * np.ceil(bound))


def test_updates_replace_and_join(tmp_path):
    (tmp_path / "more").write_text(
        "dog,cat,client,bandwidth,ms_per_sample\n0,0,ann,1,1\n99,2000,dee,1e6,1e-3\n"
    )
    assert select(tmp_path, CLEAN, *REQUEST, "--updates", tmp_path / "more").summary["clients"] == [
        "dee"
    ]


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        "Clients, by site\n\n"
        + CLEAN.replace(",", ";").replace("2.5", "2,5").replace("1200", "1.200"),
        CLEAN.replace(",", "\t").replace("ms_per_sample", "MS per sample") + "\t\t\t\t\n",
        CLEAN.replace("dog", "dog,Remarks").replace("300,40", "300,40,checked"),
        CLEAN.replace("1200", '"1,200"').replace("bob", ' "bob" '),
    ],
)
def test_a_file_as_people_save_it(tmp_path, text):
    assert select(tmp_path, text, *REQUEST).stdout == select(tmp_path, CLEAN, *REQUEST).stdout


def test_names_that_look_like_other_things(tmp_path):
    pool = "client,ms_per_sample,bandwidth,A,a\n192.168.100.101,2.500,1,9,0\n#12,4,1,0,5\n# end\n"
    answer = select(tmp_path, pool, "--request", "A=9,a=5").summary
    assert (answer["clients"], answer["makespan"]) == (
        ["192.168.100.101", "#12"],
        pytest.approx(0.0225),
    )
    assert select(tmp_path, "client,rows\n1,5\n2,5\n", "--tolerance", 3).summary["needed"] == 1


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN.replace("300", "many"), '"many" in the column "cat"'),
        (CLEAN.replace("300", "3.5"), "is not a count"),
        (CLEAN.replace("500", "0"), "must be above 0"),
        (CLEAN.replace("cy", "ann"), "has a row already"),
        (CLEAN.replace("2.5", "2,5"), "6 cells under 5 names"),
        (CLEAN.replace(",", ";").replace("2.5", "2.500"), "a decimal or thousands"),
        (CLEAN.replace("dog", "dogs"), 'did you mean "dogs"?'),
        (CLEAN.replace("bandwidth", "speed"), "no column bandwidth"),
        (CLEAN + "Total,13.5,3500,1505,47", "a row of totals"),
        ("", "no line names the column client"),
    ],
)
def test_a_bad_file(tmp_path, text, message):
    assert message in select(tmp_path, text, *REQUEST, status=2).error


@pytest.mark.parametrize(
    "job",
    [
        "synthetic:images,rows=700,side=8 --model conv:3:3,relu,dropout:0.5 --no-bias",
        "synthetic:regression --model linear",
        "synthetic:sparse,features=30000 --model fm:3 --l2 1e-3",
    ],
)
def test_any_number_of_ranks_gets_the_runs_own_scores(tmp_path, job):
    trained = train(tmp_path, "--data", *job.split(), "--steps", 30).summary
    for ranks in (None, 3):
        scored = evaluate(tmp_path / "checkpoint.h5", "--data", job.split()[0], ranks=ranks).summary
        for key in ("steps", *(key for key in trained if key.startswith("test_"))):
            assert scored[key] == pytest.approx(trained[key], rel=1e-5)


def test_chosen_participants_score_exactly_what_was_asked(tmp_path):
    random = np.random.default_rng(1)
    y = random.integers(3, size=600)
    x = (random.normal(size=(600, 4)) + np.eye(4)[y]).astype(np.float32)
    data = ("--data", write_libsvm(tmp_path / "data", x, 10 * y))
    train(tmp_path / "run", *data, "--model", "softmax", "--steps", 50)

    flags = (*data, "--clients", 20, "--request", "0=40,20=25", "--budget", 9)
    scored = evaluate(tmp_path / "run", *flags, ranks=3).summary
    rows = []
    for each in scored["selection"]["assignments"]:
        own = np.arange(each["client"], 600, 20)
        rows += [
            row
            for label, n in each["samples"].items()
            for row in own[10 * y[own] == int(label)][:n]
        ]
    assert scored["samples"] == len(rows) == 65 and len(scored["selection"]["clients"]) <= 9
    loss = reference.cross_entropy(reference.outputs(tmp_path / "run", x[rows]), y[rows])
    assert scored["test_loss"] == pytest.approx(loss, rel=1e-5)

    flags = (*data, "--clients", 50, "--partition", "dirichlet:0.5", "--tolerance", 8)
    one, three = (evaluate(tmp_path / "run", *flags, ranks=ranks).summary for ranks in (None, 3))
    assert one["selection"] == three["selection"] and 0 < one["samples"] == three["samples"] < 600
    assert (
        '"10"' in evaluate(tmp_path / "run", *data, "--request", "10=601", ranks=2, status=2).error
    )


def test_what_cannot_be_evaluated(tmp_path):
    train(tmp_path, *TOY, "--steps", 1)
    assert "no such checkpoint" in evaluate(tmp_path / "x", *TOY[:2], ranks=2, status=2).error
    assert (
        "the training data has" in evaluate(tmp_path, "--data", "synthetic:sparse", status=2).error
    )
    assert "--data is required" in evaluate(tmp_path, status=2).error
    assert "goes with --request" in evaluate(tmp_path, *TOY[:2], "--exact", status=2).error

"""What the readers of text must guess, what they say of it, and what they refuse."""

import re

import numpy as np
import pytest
from harness import command, run, state_bits, train, write_libsvm

STEPS = ("--steps", 4, "--batch", 16)
NAMES = ["target", "a", "b", "c"]


def numbers(rows=60):
    x = np.random.default_rng(0).normal(size=(rows, 4)).round(3)
    x[:, 0] = np.arange(rows) % 3
    return x


def write(path, rows, header=None, separator=","):
    lines = [separator.join(map(str, row)) for row in rows]
    path.write_text("\n".join(lines if header is None else [header, *lines]) + "\n")
    return path


def learnt(tmp_path, data, *flags, ranks=None):
    """The model's bits, and what was said."""
    flags = ("--overwrite", "--data", data, "--model", "mlp:4", *STEPS, *flags)
    said = train(tmp_path / "run", *flags, ranks=ranks).stderr
    return state_bits(tmp_path / "run"), said


def refusal(tmp_path, data, *flags):
    return train(tmp_path / "refused", "--data", data, *flags, status=2).error


@pytest.fixture(scope="module")
def clean(tmp_path_factory):
    folder = tmp_path_factory.mktemp("clean")
    bits, said = learnt(folder, write(folder / "a.csv", numbers(), ",".join(NAMES)))
    assert "--label-column" not in said
    return bits


@pytest.mark.parametrize(("separator", "name"), [(" ", "{}"), ("\t", '"{}"'), (",", '"car {}"')])
def test_rs_header_has_no_name_for_the_names_of_the_rows(tmp_path, clean, separator, name):
    rows = [[name.format(i + 1), *row] for i, row in enumerate(numbers())]
    header = separator.join(f'"{word}"' for word in NAMES)
    bits, said = learnt(tmp_path, write(tmp_path / "a.txt", rows, header, separator))
    assert bits == clean and "one cell short" in said and "--header no" in said


def test_other_headers_that_are_one_cell_short(tmp_path, clean):
    path = write(tmp_path / "a.csv", [[*row, ""] for row in numbers()], ",".join(NAMES))
    assert learnt(tmp_path, path)[0] == clean
    write(path, [[0.5, *row] for row in numbers()], ",".join(NAMES))
    assert "a.csv:1: this has one cell fewer" in refusal(tmp_path, path)
    assert learnt(tmp_path, path, "--header", "yes")[0] == clean
    assert "5 columns with no header" in learnt(tmp_path, path, "--header", "no")[1]


@pytest.mark.parametrize(
    "options",
    [
        {"header": "target a b c"},
        {"header": "made by hand\ntarget a b c"},
        {"header": "target a b c", "comments": "#"},
        {"header": "target,a,b,c"},
        {"header": "target a b c", "delimiter": "\t"},
        {"header": "target, a, b, c", "delimiter": ","},
        {"header": "target,a,b,c", "delimiter": ",", "comments": "#"},
        {"header": "# three more words\ntarget a b c", "comments": ""},
        {"header": "target a b c\nK m s kg\n--------"},
        {"header": "target a b c", "comments": "% "},
    ],
    ids=range(10),
)
def test_numpys_header(tmp_path, clean, options):
    np.savetxt(tmp_path / "a.dat", numbers(), "%.3f", **options)
    assert learnt(tmp_path, tmp_path / "a.dat")[0] == clean


def test_fortrans_exponents(tmp_path, clean):
    rows = [[f"{x:.5E}".replace("E", "D") for x in row] for row in numbers()]
    path = write(tmp_path / "a.dat", rows, separator="  ")
    assert learnt(tmp_path, path)[0] == clean


def test_a_guessed_label_is_a_warning(tmp_path):
    path = write(tmp_path / "a.csv", numbers(), "click,a,b,weekday")
    assert re.search('warning: "weekday" was taken .* --label-column', learnt(tmp_path, path)[1])
    assert "--label-column" not in learnt(tmp_path, path, "--label-column", "click")[1]
    write(path, numbers())
    assert "warning: column 1 was taken" in learnt(tmp_path, path)[1]
    assert "warning: column 4 was taken" in learnt(tmp_path, path, "--model", "linear")[1]


@pytest.mark.parametrize("form", ["csv", "libsvm"])
def test_counts_as_labels_bring_advice(tmp_path, form):
    x, counts = numbers(600)[:, 1:2], np.random.default_rng(0).poisson(40, 600)
    path = tmp_path / "data"
    if form == "csv":
        write(path, zip(x[:, 0], counts), "a,target")
    else:
        write_libsvm(path, x, counts)
    assert "taken for classes; if they are amounts, add --task" in learnt(tmp_path, path)[1]
    assert "--task regression" in learnt(tmp_path, path, "--validation-split", 0.2)[1]
    assert "--task" not in learnt(tmp_path, path, "--task", "regression")[1]


@pytest.mark.parametrize("header", ["a,target", "a,b", None])
def test_rows_without_a_label_can_be_skipped(tmp_path, header):
    rows = numbers()[:, 1:3].tolist()
    flags = ("--validation-split", 0.2, "--sync", "bsp")
    wanted = learnt(tmp_path, write(tmp_path / "a.csv", rows[1::2], header), *flags, ranks=3)[0]
    for i in range(0, 60, 2):
        rows[i][1] = "NA" if i % 4 else ""
    path = write(tmp_path / "a.csv", rows, header)
    assert "--skip-unlabelled" in refusal(tmp_path, path)
    bits, said = learnt(tmp_path, path, *flags, "--skip-unlabelled", ranks=3)
    assert bits == wanted and "for having no label: 30\n" in said
    evaluate = ("evaluate", "--checkpoint", tmp_path / "run", "--data", path, "--skip-unlabelled")
    assert "for having no label: 30\n" in run(command(*evaluate)).stderr


@pytest.mark.parametrize(
    "words",
    [
        ["1989e165", "12345678", "12e45678", "beef0042", "0a1b2c3d", "77f0aa19", "123d4567"],
        ["0", "1", "2", "3+"],
    ],
)
def test_a_column_of_words_of_which_some_look_like_numbers(tmp_path, words):
    def table(mark):
        rows = [[i % 3, mark + words[i % len(words)]] for i in range(70)]
        return write(tmp_path / "a.csv", rows, "label,site")

    wanted = learnt(tmp_path, table("x"))[0]
    bits, said = learnt(tmp_path, table(""))
    assert bits == wanted and "--text-columns" in said


def test_numbers_in_a_notation_that_is_not_read_are_shown(tmp_path):
    rows = [[f"{i}.5{'-' if i % 3 else ''}", i % 2] for i in range(60)]
    assert 'such as "1.5-"' in refusal(tmp_path, write(tmp_path / "a.csv", rows, "a,label"))


def test_a_first_row_whose_words_recur_is_no_header(tmp_path):
    rows = [[20 + i, "none", "not given", "not given", "- 900."] for i in range(40)]
    for row in rows[::5]:
        row[-1] = "900+."
    said = learnt(tmp_path, write(tmp_path / "a.csv", rows))[1]
    assert "40 training rows" in said and "2 classes" in said and "no header" in said


@pytest.mark.parametrize(
    ("word", "cause"),
    [
        ("e\u0301te\u0301 1", "spells an accent"),
        ("\u00e9t\u00e9 1.", "a final full stop"),
        ("\u00e9T\u00e9 1", "upper and lower case"),
        ("\u00e9t\u00e9\u00a01", "a non-breaking space"),
    ],
)
def test_two_spellings_are_refused_with_their_difference(tmp_path, word, cause):
    rows = [[1, "\u00e9t\u00e9 1"], [2, "hiver"]]
    other = write(tmp_path / "b.csv", [*rows, [3, word]], "a,label")
    assert cause in refusal(tmp_path, other)
    assert cause in refusal(tmp_path, write(tmp_path / "a.csv", rows, "a,label"), "--test", other)


@pytest.mark.parametrize(
    ("contents", "flags", "words"),
    [
        (b"1 1:0.5 2:1\n0 1:2 2:1\n", ("--format", "csv"), "data:1: this is LIBSVM"),
        (b"1,4 1:0.5 2:1\n2,3 1:2 2:1\n", (), "data:1: this is LIBSVM with several labels"),
        (b"1 1:0.5\n2,3 1:2\n", (), "data:2: this is LIBSVM with several labels"),
        (b"1, 4 1:0.5\n2, 3 1:2\n", (), "data:1: this is LIBSVM with several labels"),
        (b"%%MatrixMarket matrix coordinate real general\n2 2 1\n1 1 5\n", (), "Matrix Market"),
        (b"a|b|label\n1|2|0\n", (), "is separated by |"),
        (b'{ "a": 1, "y": 0 }\n{ "a": 2, "y": 1 }\n', (), "data:1: this is JSON"),
        (b'{"a": 1, "y": 0}\n{"a": 2, "y": 1}\n', (), "data:1: this is JSON"),
        (b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR", (), "PNG"),
        (b"PAR1\x15\x04\x15\0", (), "Parquet"),
        (b"a,b,y\nm,kg,$\n1,2,3\n4,5,6\n", (), "data:2: this looks like a row of units"),
        (b"about 1.5,2,0\n2.5,1,1\n3.5,4,0\n", (), "data:1: this could be a header or a row"),
        (b"a,y\n1,0\n1e200,1\n", (), '"1e200" is too large'),
    ],
    ids=range(13),
)
def test_other_formats_are_refused_by_name(tmp_path, contents, flags, words):
    (tmp_path / "data").write_bytes(contents)
    assert words in refusal(tmp_path, tmp_path / "data", *flags)


def test_repeated_libsvm_indices_are_summed(tmp_path):
    path = tmp_path / "a.svm"
    path.write_text("1 3:2 9:1\n0 2:1\n1 1:0.75\n0 4:1\n")
    wanted = learnt(tmp_path, path, "--sync", "bsp", ranks=3)[0]
    path.write_text("1 3:1 9:1 3:1\n0 2:1\n1 1:1 1:-0.5 1:0.25\n0 4:1\n")
    bits, said = learnt(tmp_path, path, "--sync", "bsp", ranks=3)
    assert bits == wanted and "values were summed: 3\n" in said


def test_a_config_file_copied_from_a_web_page(tmp_path, clean):
    path = write(tmp_path / "a.csv", numbers(), ",".join(NAMES))
    config = f"\u00a0DATA\u00a0=\u00a0{path}\u200b\nmodel =\u202fmlp:4\u00a0# small\n"
    (tmp_path / "a.cfg").write_text(config)
    train(tmp_path / "run", "--config", tmp_path / "a.cfg", *STEPS)
    assert state_bits(tmp_path / "run") == clean


def test_a_folder_of_parts(tmp_path):
    x, folder = numbers(), tmp_path / "parts"
    wanted = learnt(tmp_path, write_libsvm(tmp_path / "a.svm", x[:, 1:], x[:, 0]))[0]
    folder.mkdir()
    write_libsvm(folder / "part-00000-a1", x[:25, 1:], x[:25, 0])
    write_libsvm(folder / "part-00001-b2.gz", x[25:, 1:], x[25:, 0])
    for name, text in (("part-00002", ""), ("_SUCCESS", ""), (".part-00000.crc", "crc")):
        (folder / name).write_text(text)
    assert learnt(tmp_path, folder)[0] == wanted
    predicted = run(command("predict", "--checkpoint", tmp_path / "run", "--data", folder)).stdout
    assert len(predicted.split()) == 60
    write_libsvm(folder / "test.svm", x[:, 1:], x[:, 0])
    assert '"test.svm" are not numbered parts' in refusal(tmp_path, folder)

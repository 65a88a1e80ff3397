"""Jobs read from their own files and options, against the columns that Vowpal Wabbit itself writes."""

import gzip
import shlex
import warnings

import numpy as np
import pandas as pd
import pytest

import aliaskit as ak
from aliaskit.hashing.vw_model import read_model
from aliaskit.io.files import vw

vowpalwabbit = pytest.importorskip("vowpalwabbit")

CONSTANT = 11650396
NAMESPACES = ["", "a", "ab", "ad", "b", "user", "url", "7", "label", "weight", "é"]
TOKENS = ["x", "y", "tree=oak", "42", "007", "-5", "9" * 25, "東京", "#", "name:word", "5:b", ":q", "g:a:b"]
VALUES = ["", "", "", ":2", ":0.5", ":-1e1", ":0", ":nan", ":E"]


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def save(text, name="train.vw"):
    with open(name, "wb") as file:  # noqa: PTH123
        file.write(text.encode() if isinstance(text, str) else text)
    return name


def train(options, output="--readable_model model.txt --predict_only_model"):
    vowpalwabbit.Workspace(arg_list=shlex.split(f"-d train.vw --quiet {options} {output}")).finish()


def written_columns(options):
    """Each column that an example touches, from the model's own file."""
    train(options)
    with open("model.txt") as file:  # noqa: PTH123
        return {int(line.split(":")[0]) for line in file.read().split("\n:0\n")[1].split()}


def our_columns(data, encoder):
    columns = ak.audit(data, encoder=encoder).levels["column"]
    return set(columns[columns >= 0])


def random_lines(rng, is_shuffled):
    namespaces = rng.choice(NAMESPACES, 5, replace=False)
    lines = []
    for _ in range(12):
        line = f"{rng.uniform(1, 2):.4f} " + rng.choice(["", "2.5 ", "0.5 'tag ", "tag"])
        chosen = rng.choice(namespaces, 4) if is_shuffled else namespaces[rng.random(5) < 0.7]
        for name in chosen:
            words = [
                token + ("" if ":" in token else rng.choice(VALUES)) for token in rng.choice(TOKENS, rng.integers(4))
            ]
            words += [":0", ":1.5", ":2"][: rng.integers(4) * (rng.random() < 0.2)]
            scale = rng.choice(["", "", ":2", ":0"]) if name else ""
            line += f"|{name}{scale} " + rng.choice([" ", "  ", "\t"]).join(words)
            line += rng.choice(["", " "]) if line[-1].isdigit() else " "
        lines.append(line + rng.choice(["\n", "\r\n", "\n\n"]))
    return "".join(lines)


def random_options(rng):
    def letters(size):
        return "".join(rng.choice(["a", "b", "u", "7", "l", "w", ":", ":", r"\\x20", r"\\xc3"], size))

    choices = [
        (0.7, f"-q {letters(2)}"),
        (0.4, f"--quadratic {letters(2)} {letters(2)}"),
        (0.4, f"--cubic {letters(3)}"),
        (0.2, f"--interactions={letters(4)}"),
        (0.2, f"--ignore {rng.choice(list('abu'))}"),
        (0.1, "--keep au7 --keep wl"),
        (0.2, f"--ignore_linear {rng.choice(list('abu'))}"),
        (0.3, "--hash all"),
        (0.3, f"--hash_seed {rng.integers(2**31)}"),
        (0.7, f"-b {rng.integers(10, 21)}"),
        (0.3, "--noconstant"),
    ]
    return " ".join(text for chance, text in choices if rng.random() < chance)


@pytest.mark.parametrize("seed", range(60))
def test_generated_jobs_write_the_same_columns(seed):
    rng = np.random.default_rng(seed)
    save(random_lines(rng, is_shuffled=seed % 3 == 0))
    options = random_options(rng) + " --sgd -l 1e-9"  # Small steps never cancel a column out or overflow it.
    encoder = ak.HashEncoder.from_vw(options)
    constant = set() if "--noconstant" in options else {CONSTANT % encoder.n_columns}
    assert our_columns(ak.read_vw("train.vw"), encoder) | constant == written_columns(options), options


@pytest.mark.parametrize(
    "options", ["--cubic :::", "--cubic :b:", "-q b: -q :b", "-q ba -q ab", "--cubic cba", "--ignore a --keep ab"]
)
def test_the_order_within_interactions(options):
    save("1 |c z |a x y |b w |é v\n")
    ours = our_columns(ak.read_vw("train.vw"), ak.HashEncoder.from_vw(options))
    assert ours == written_columns(f"{options} --noconstant")


@pytest.mark.parametrize("options", ["", "-q :: --cubic aab", "-q ua --hash all --hash_seed 3 --ignore_linear u"])
def test_the_matrix_and_the_model_give_the_same_predictions(options):
    save(random_lines(np.random.default_rng(5), is_shuffled=False).replace("\n\n", "\n"))
    options += " -b 12 --noconstant"
    train(options, "--readable_model model.txt -f model.bin")
    vowpalwabbit.Workspace("-d train.vw --quiet -t -i model.bin -r raw.txt").finish()
    theirs = pd.read_csv("raw.txt", sep=" ", names=["score", "tag"])["score"]
    matrix = ak.HashEncoder.from_vw(options).fit_transform(ak.read_vw("train.vw"))
    assert theirs.std() > 0.01
    np.testing.assert_allclose(matrix @ read_model("model.txt", 2**12)[0], theirs, atol=1e-4)


@pytest.mark.parametrize(("n_classes", "stride"), [(2, 2), (3, 4), (4, 4), (5, 8)])
def test_classes_spread_the_columns(n_classes, stride):
    save("".join(f"{at % n_classes + 1} |a x{at} |b {at}\n" for at in range(40)))
    options = f"--oaa {n_classes} -q ab -b 12 --noconstant"
    ours = our_columns(ak.read_vw("train.vw"), ak.HashEncoder.from_vw(options))
    assert {column + at for column in ours for at in range(n_classes)} == written_columns(options)
    weights, classes = read_model("model.txt", 2**12, stride)
    assert classes == list(range(1, n_classes + 1))
    assert weights.shape == (n_classes, 2**12)
    assert set(np.flatnonzero(weights.all(axis=0))) == ours


@pytest.mark.parametrize(
    "output",
    ["--readable_model", "--invert_hash", "--hexfloat_weights --readable_model", "--predict_only_model --invert_hash"],
)
def test_each_kind_of_model_file(output):
    save("1 |a x 7 name:word :2\n")
    train("-q aa")
    plain, _ = read_model("model.txt", 2**18)
    train("-q aa", f"{output} other.txt")
    assert np.count_nonzero(plain) == 15
    np.testing.assert_allclose(read_model("other.txt", 2**18)[0], plain, rtol=1e-5)


def test_a_model_of_another_job_is_refused():
    save("1 |a x\n")
    train("--oaa 3 -b 10")
    for arguments, message in (
        (("model.txt", 2**18, 4), "trained with -b 10"),
        (("model.txt", 2**10, 1), "another number of classes"),
        (("train.vw", 2**10), "not a readable model"),
        (("absent.txt", 2**10), "cannot be read"),
    ):
        with pytest.raises(ak.InputError, match=message):
            read_model(*arguments)


@pytest.mark.parametrize("options", ["-b 10", "-b 18 --hash_seed 9", "-b 22 -q ::"])
def test_the_layout_of_dftovw(options):
    from vowpalwabbit.dftovw import DFtoVW

    sites = [str(site) for site in range(1000)]
    rows = pd.DataFrame({"site": sites, "a city": [" New York", "a:b|c", None, "7"] * 250, "price": 2.5, "y": 1})
    with warnings.catch_warnings(action="ignore"):
        save("\n".join(DFtoVW.from_column_names(y="y", x=["site", "a city", "price"], df=rows).convert_df()))
    options += " --noconstant --sgd -l 1e-9"
    encoder = ak.HashEncoder.from_vw(options, scheme="vw-dftovw", numeric=["price"])
    assert our_columns(rows.drop(columns="y"), encoder) == written_columns(options)
    assert len(our_columns(rows[["site"]], ak.HashEncoder(2**10, "vw-dftovw"))) == 633


def test_labels_weights_and_tags():
    heads = ["1 ", "-1 2 ", "0.5 3 0.1 'tag ", "1 4 tag", "", "'tag ", "1", "id\t1 5 "]
    lines = [f"{head}|a x" for head in heads] + ["1 2"]
    rows = ak.read_vw(save("\n".join(lines)))
    workspace = vowpalwabbit.Workspace("--quiet")
    examples = [workspace.parse(line) for line in lines]
    labels = [example.get_simplelabel_label() for example in examples]
    np.testing.assert_array_equal(rows["label"], [np.nan if label > 1e38 else label for label in labels])
    assert rows["weight"].tolist() == [1, 2, 3, 4, 1, 1, 1, 5, 2]
    assert rows["initial prediction"].tolist() == [0, 0, 0.1, *[0] * 6]
    assert ak.read_vw(save("cat |a x\ndog 2 |a y\n"))["label"].tolist() == ["cat", "dog"]
    assert ak.read_vw(save("1 |a x\n1:0.5 2:1 |a y\n"))["label"].tolist() == [["1"], ["1:0.5", "2:1"]]


def test_several_files_in_many_blocks(monkeypatch):
    text = random_lines(np.random.default_rng(1), is_shuffled=False)
    whole = ak.read_vw(save(text * 2))
    monkeypatch.setattr(vw, "_BYTES_A_BLOCK", 1)
    parts = ak.read_vw([save(gzip.compress(text.encode()), "a.gz"), save("\ufeff" + text, "b.txt")])
    pd.testing.assert_frame_equal(parts, whole)
    with pytest.raises(ak.InputError, match="Line 3 of"):
        ak.read_vw(save("1 |a x\n\n1 |a x:3y\n"))


def test_a_namespace_that_later_rows_lack_is_empty():
    rows = ak.read_vw(save("1 |b y |c z\n"), ["a", "b"])
    assert {name: rows[name].tolist() for name in rows} == {"a": [[]], "b": [["y"]], "label": [1], "weight": [1]}


@pytest.mark.parametrize(
    ("line", "message"),
    [
        *((f"1 |a {word} z", f"Line 2 .* holds '{word}'") for word in ["t:12h", "c:Nantes", "x:", "x:inf", "x:1e999"]),
        ("1 |a:b z", "Line 2 .* holds 'a:b'"),
        ("1 |a n:w|b z", "Line 2 .* space before the bar"),
        ("1 |:2 z", "Line 2 .* holds ':2'"),
        ("1 -2 |a z", "Line 2 .* importance weight '-2'"),
        ("1 tag |a z", "Line 2 .* importance weight 'tag'"),
        ("1 |a y\r1 |a z", "Line 2 .* carriage return"),
        (b"1 |a \xe9", "Line 2 .* is not UTF-8"),
        (" ".join(f"|n{at} x" for at in range(2000)), "2,001 namespaces, past the limit"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_lines_that_vowpal_wabbit_would_misread(line, message):
    with pytest.raises(ak.InputError, match=message):
        ak.read_vw(save(b"1 |a x\n" + (line if isinstance(line, bytes) else line.encode())))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        *((option, "not modelled") for option in ["--ngram 2", "--lrq ab3", "--redefine a:=b", "--cb 3", "--nn 2"]),
        *((option, "not modelled") for option in ["--quadratc ab", "-q aa --permutations", "--json", "--affix +2a"]),
        ("-i model.bin", "from a model file"),
        ("-q abc", "first letters of 2 namespaces"),
        ("-q", "needs a value"),
        ("-b 5 -b 6", "both '5' and '6'"),
        ("-b 31", "from 1 to 30"),
        ("--hash some", "Unknown"),
        ("-q 'ab", "cannot be read"),
    ],
)
def test_options_that_are_refused(options, message):
    with pytest.raises(ak.InputError, match=message):
        ak.HashEncoder.from_vw(options)


def test_options_as_people_paste_them():
    rows = ak.read_vw(save("1 | x |a y\n"))
    plain = our_columns(rows, ak.HashEncoder.from_vw('-b 9 -q " a"'))
    pasted = "vw train.vw -b9 \\\n -q\\x20a -c -k --passes 3 --l2=1e-6 --min_prediction -50 -f 'my model' --ftrl"
    assert len(plain) == 3
    assert our_columns(rows, ak.HashEncoder.from_vw(pasted)) == plain


@pytest.mark.parametrize(("options", "message"), [("--cubic :::", "5,000"), ("--interactions :::::", "100,000")])
def test_too_many_interactions_are_refused(options, message):
    rows = ak.read_vw(save("1 " + " ".join(f"|{chr(letter)} x" for letter in range(65, 105))))
    with pytest.raises(ak.InputError, match=f"limit of {message}"):
        ak.audit(rows, encoder=ak.HashEncoder.from_vw(options))

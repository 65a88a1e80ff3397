"""Jobs read from their own files and options, against the columns that Vowpal Wabbit itself writes."""

import gzip
import re
import shlex
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import aliaskit as ak
from aliaskit.hashing import vw_command
from aliaskit.hashing.vw_model import read_model
from aliaskit.hashing.vw_options import with_hashing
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
    monkeypatch.setattr(vw, "_BYTES_PER_BLOCK", 1)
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
        ("1 2 tag |a z", "Line 2 .* initial prediction 'tag'"),
        ("shared |a z", "Line 2 .* first line of a group"),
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
        *((option, "not modelled") for option in ["--sort_features", "--ccb_explore_adf"]),
        *((option, "the shell's") for option in ["zcat a.gz | vw -b 5", "-q $Q", '-q "$Q"', "-b 5; ls -q ab"]),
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


@pytest.mark.parametrize("rest", ["> log", ">>log 2>&1", "&> 'a log'", "< log", "# l is kept", "2>log -q al"])
def test_what_the_shell_takes_is_not_an_option(rest):
    rows = ak.read_vw(save("1 |a x |l y |x z\n"))
    found = ak.HashEncoder.from_vw(f"--ignore x {rest}").fit(rows).plan_.names
    assert found == ["a", "l", *(["a*l"] if "-q" in rest else [])]
    assert ak.HashEncoder.from_vw("--ignore x '>' log").fit(rows).plan_.names == ["a"]


def test_every_option_of_the_tool_is_of_one_kind():
    groups = vowpalwabbit.pyvw.get_all_vw_options().values()
    options = {option.name: option for group in groups for _, found in group for option in found}
    accepted = vw_command.MODELLED | vw_command.HARMLESS
    assert not vw_command.MODELLED & vw_command.HARMLESS
    assert accepted - options.keys() == {"onethread"}  # Only the program has this, and not the package.
    for name, option in options.items():
        if option.short_name and name in accepted:
            assert name in vw_command.Command.of([f"-{option.short_name}"])
        if name not in accepted:
            with pytest.raises(ak.InputError, match=re.escape(f"--{name}")):
                ak.HashEncoder.from_vw(f"-q ab --{name}")


SIMPLE = "".join(f"{at % 2 * 2 - 1} |a x{at % 4} x0 |b 7 y:0.5\n" for at in range(31))
CLASSES = SIMPLE.replace("-1", "2")
COSTS = SIMPLE.replace("-1 ", "1:1 2:3 ").replace("\n1 ", "\n1:2 2:1 ")
BANDIT = "".join(
    f"shared |b u{at % 2} |a s\n"
    + "".join(f"{f'0:{at}:0.5' * (at % 3 == one)} |a x{one} |b y\n" for one in range(3))
    + "\n"
    for at in range(1, 31)
)
ACTION_COSTS = "shared |b u |a s\n1:1 |a x\n2:3 |a y |b z\n\n" * 3
PASSES = "--passes 3 -c -k --holdout_off"
# Jobs that between them use each option that is accepted. Each is run in the tool.
JOBS = [
    (SIMPLE, "-b 12 --hash all --hash_seed 5 --cubic aab --interactions abbb --ignore_linear b --keep ab"),
    (SIMPLE, "--ignore b --classweight 1:2 --sgd -l 0.01 --power_t 0.3 --initial_t 1 --random_seed 3 -C 0"),
    (SIMPLE, "--adaptive --invariant --normalized --l1 1e-9 --l2 1e-9 --no_bias_regularization --sparse_l2 1e-9"),
    (SIMPLE, "--adax --l1_state 0 --l2_state 1 --min_prediction -9 --max_prediction 9 --examples 20 --binary"),
    (SIMPLE, "--passes 3 --cache_file c -k --holdout_period 7 --early_terminate 2 --decay_learning_rate 0.9"),
    (SIMPLE, "--passes 2 -c --holdout_after 20 --initial_pass_length 25 --save_per_pass -f m --id mine"),
    (SIMPLE, "--loss_function quantile --quantile_tau 0.3 --replay_b 4 --replay_b_count 2 --sparse_weights"),
    (SIMPLE, "--loss_function expectile --expectile_q 0.3 --confidence --confidence_after_training"),
    (SIMPLE, "--loss_function logistic --logistic_min -1 --logistic_max 1 --link logistic -p p -r r"),
    *((SIMPLE, options) for options in ["--ftrl --ftrl_alpha 0.1 --ftrl_beta 1", "--pistol", "--coin"]),
    (SIMPLE, "--freegrad --restart --project --radius 9 --fepsilon 1 --flipschitz_const 1"),
    (SIMPLE, f"--svrg --stage_size 1 {PASSES}"),
    (SIMPLE, f"-b 10 --bfgs --l2 1 --hessian_on --mem 3 --termination 0.1 {PASSES}"),
    (SIMPLE, f"-b 10 --conjugate_gradient --l2 1 {PASSES}"),
    (SIMPLE, "-b 10 --OjaNewton --sketch_size 2 --epoch_size 1 --alpha 1 --alpha_inverse 1 --learning_rate_cnt 2"),
    (SIMPLE, "-b 10 --OjaNewton --normalize true --random_init false"),
    (SIMPLE, "--driver_output_off --driver_output stdout --log_level off --log_output stderr --limit_output 1 -P 9"),
    (SIMPLE, "--ring_size 64 --example_queue_limit 64 --strict_parse --extra_metrics e --dont_output_best_constant"),
    (SIMPLE, "--no_stdin --no_daemon --chain_hash --preserve_performance_counters --hexfloat_weights -a"),
    (SIMPLE, "--dump_json_weights_experimental j --dump_json_weights_include_feature_names_experimental"),
    (SIMPLE, "--invert_hash h --per_model_save_load"),
    (CLASSES, "--oaa 3 --oaa_subsample 2 --scores --replay_m 4 --replay_m_count 1 --indexing 1"),
    (CLASSES, "--oaa 2 --named_labels 2,1 --probabilities --loss_function logistic"),
    (COSTS, "--csoaa 2 --cs_absolute_loss --replay_c 4 --replay_c_count 1"),
    (CLASSES.replace("2 |", "0,2 |"), "--multilabel_oaa 3"),
    (ACTION_COSTS, "--csoaa_ldf multiline --csoaa_rank"),
    *((BANDIT, f"--cb_adf --cb_type {kind} --rank_all --clip_p 0.1") for kind in ["ips", "dm", "dr", "sm"]),
    (BANDIT, "--cb_adf --no_predict"),
    *(
        (BANDIT, f"--cb_explore_adf {options}")
        for options in [
            "--epsilon 0.1 --first_only --cb_sample --cb_dro --cb_dro_alpha 0.1 --cb_dro_tau 0.9 --cb_dro_wmax 9",
            *("--first 2", "--softmax --lambda 1", "--bag 3 --greedify", "--bag 2 --cb_type dr", "--cover 1"),
            "--cover 4 --psi 0.5 --nounif",
            "--rnd 2 --rnd_alpha 0.1 --rnd_invlambda 0.1",
            "--regcb --regcbopt --mellowness 0.1 --cb_min_cost 0 --cb_max_cost 30",
            "--squarecb --gamma_scale 5 --gamma_exponent 0.5 --elim",
            "--synthcover --synthcoverpsi 0.1 --synthcoversize 9",
            "-b 10 --large_action_space --max_actions 2 --spanner_c 2 --two_pass_svd",
        ]
    ),
]
# These are never run. They use the network, learn nothing, need or replace a file, or give every column a weight.
NOT_RUN = """
    daemon foreground port num_children pid_file port_file span_server span_server_port unique_id total node active
    simulation direct onethread help version dry_run testonly audit_regressor top compressed save_resume feature_mask
    input_feature_regularizer dump_json_weights_include_extra_online_state_experimental
    initial_weight random_weights normal_weights truncated_normal_weights
    output_feature_regularizer_text output_feature_regularizer_binary
"""
IN_EVERY_RUN = "data quiet quadratic noconstant readable_model predict_only_model"


@pytest.mark.parametrize(("lines", "options"), JOBS, ids=[options[:40] for _, options in JOBS])
def test_each_accepted_option_writes_the_tools_columns(lines, options):
    save(lines)
    options += " -q ab -q aa --noconstant"
    found = ak.audit(ak.read_vw("train.vw"), encoder=ak.HashEncoder.from_vw(options))
    stride = found.design.stride
    theirs = {column - column % stride for column in written_columns(options)}
    assert set(found.levels["column"]) == theirs


def test_the_jobs_above_use_each_accepted_option():
    used = {name for _, options in JOBS for name in vw_command.Command.read(options).uses}
    assert used | {*NOT_RUN.split(), *IN_EVERY_RUN.split()} == vw_command.MODELLED | vw_command.HARMLESS


@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
def test_shared_features_join_each_action(monkeypatch, line_end):
    lines = "shared |U u |A s\n0:1:0.5 |A a\n|A b\n\n|A c\n\nshared |U v\n\nshared 'tag|U w\n|\n"
    for size in (2**20, 1):
        monkeypatch.setattr(vw, "_BYTES_PER_BLOCK", size)
        rows = ak.read_vw(save(lines.replace("\n", line_end)))
        assert rows["U"].tolist() == [["u"], ["u"], [], ["w"]]
        assert rows["A"].tolist() == [["a", "s"], ["b", "s"], ["c"], []]


@pytest.mark.parametrize(
    ("lines", "options"),
    [(COSTS, "--csoaa 2"), (CLASSES.replace("2 |", "0,2 |"), "--multilabel_oaa 3"), (BANDIT, "--cb_explore_adf")],
    ids=["costs", "sets", "bandit"],
)
def test_labels_that_are_no_outcome(lines, options):
    rows = ak.read_vw(save(lines))
    for analysis in (ak.audit, ak.effects, ak.compare):
        with pytest.raises(ak.InputError, match=f"Under {options.split()[0]}, a label is"):
            analysis(rows, ["a", "b"], y="label", encoder=ak.HashEncoder.from_vw(options))
        with pytest.raises(ak.InputError, match="one plain value"):
            analysis(rows, ["a", "b"], y="label", encoder=ak.HashEncoder(64))


def test_a_job_implies_its_weights_offset_and_family(rng):
    lines = (f"{rng.poisson(1 + at % 5)} {1 + at % 2} {at % 3 / 4} |a x{at % 20}\n" for at in range(300))
    rows = ak.read_vw(save("".join(lines)))
    job = ak.HashEncoder.from_vw("-b 4 --loss_function poisson --classweight 0:5,2:0.5")
    weights = rows["weight"] * rows["label"].map({0: 5, 2: 0.5}).fillna(1)
    spelled_out = {"family": "poisson", "weights": weights, "offset": np.arange(300) % 3 / 4}
    expected = ak.effects(rows, "a", "label", encoder=ak.HashEncoder(16, "vw"), **spelled_out)
    pd.testing.assert_frame_equal(ak.effects(rows, y="label", encoder=job).levels, expected.levels)


@pytest.mark.parametrize("output", ["--readable_model", "--invert_hash", "--hexfloat_weights --readable_model"])
@pytest.mark.parametrize("options", ["--l2 1e-2", "--l1 1e-2", "--l1 3e-3 --l2 1e-2 --sgd", "--ftrl --l1 1", "--coin"])
def test_penalised_weights_are_those_that_predict(options, output):
    save(SIMPLE.replace("y:0.5", "y:0.5 z") + "1 |a rare\n" * 2 + SIMPLE * 3)
    options += " -b 10 -q ab --noconstant"
    train(options, f"{output} model.txt -f model.bin")
    vowpalwabbit.Workspace("-d train.vw --quiet -t -i model.bin -r raw.txt").finish()
    matrix = ak.HashEncoder.from_vw(options).fit_transform(ak.read_vw("train.vw"))
    save(Path("model.txt").read_text().replace("\n", " \r\n"), "model.txt")  # As an editor may leave it.
    np.testing.assert_allclose(matrix @ read_model("model.txt", 2**10)[0], np.loadtxt("raw.txt"), 1e-5, 1e-5)


@pytest.mark.parametrize(
    ("options", "message"), [("--nn 2", "--nn"), ("--OjaNewton", "do not follow from its weights")]
)
def test_a_model_whose_weights_mean_something_else_is_refused(options, message):
    save(SIMPLE)
    train(f"-b 10 {options}")
    with pytest.raises(ak.InputError, match=message):
        read_model("model.txt", 2**10)


def test_unhash_names_the_classes_as_the_job_does():
    save("cat |a x\ndog |a y\nowl |a z\n")
    train(options := "--oaa 3 --named_labels owl,cat,dog --noconstant")
    found = ak.audit(ak.read_vw("train.vw"), encoder=ak.HashEncoder.from_vw(options)).unhash(Path("model.txt"))
    assert found[found["effect"] > 0].set_index("level")["class"].to_dict() == {"x": "cat", "y": "dog", "z": "owl"}


@pytest.mark.parametrize("options", ["", "vw a.vw -q :: --ignore c", "-b6 --hash=strings --hash_seed 1 -q ab # old"])
def test_changed_options_keep_all_the_others(options):
    save("1 |a 7 x |b y |c z\n")
    changed = with_hashing(options, 2**11, "vw-all", 9)
    expected = ak.HashEncoder.from_vw(options, n_columns=2**11, scheme="vw-all", seed=9)
    rows = ak.read_vw("train.vw")
    assert our_columns(rows, ak.HashEncoder.from_vw(changed)) == our_columns(rows, expected)


def test_advice_for_a_job_changes_only_what_helps():
    rows = ak.read_vw(save("".join(f"1 |a v{at % 900} |b v{at % 50} |c x\n" for at in range(3000))))
    advice = ak.audit(rows, encoder=ak.HashEncoder.from_vw("-q :: --ignore c -b 8")).advice[0]
    exec(advice.code, made := {})
    assert made["encoder"].vw_options == f"-q :: --ignore c -b {advice.n_columns.bit_length() - 1}"


def test_an_audit_of_0_2_opens_with_options_that_are_now_refused():
    rows = ak.read_vw(save("".join(f"1 |a v{at % 90}\n" for at in range(300))))
    restore, (kind, _, state) = ak.audit(rows, encoder=ak.HashEncoder.from_vw("-b 4")).__reduce__()
    state["encoding"]["options"]["vw_options"] = "-b 4 --sort_features | tee log"
    assert "vw -b " in restore(kind, 1, state).advice[0].code

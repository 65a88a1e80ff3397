"""Files as people really save them give the clean file's result, or a message that names the cause."""

import bz2
import gzip
import io
import lzma
import re
import sys
import zipfile
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pytest

import aliaskit as ak
from aliaskit.cli.job import Job
from aliaskit.io.files.opening import budget

CLEAN = """zip,city,y
00501,São Paulo,1.5
501,NA,-2.25
00501,,1030.5
7,Oslo,4
501,Oslo,0.5
7,NA,
501,Oslo,2
7,Oslo,3
"""
COMMANDS = ("audit {} -f zip,city --json", "effects {} -f zip --y y --json")
FRAME = pd.read_csv(io.StringIO(CLEAN), dtype={"zip": str}, keep_default_na=False, na_values=[""])
SEMICOLONS = CLEAN.replace(",", ";")
LINES = CLEAN.splitlines(keepends=True)


def zipped(members):
    with zipfile.ZipFile(packed := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return packed.getvalue()


def as_feather(frame):
    frame.to_feather(written := io.BytesIO())
    return written.getvalue()


R_ROWS = ['"00501" "São Paulo" 1.5', '"501" "NA" -2.25', '"00501" NA 1030.5', '"7" "Oslo" 4', '"501" "Oslo" 0.5']
R_ROWS += ['"7" "NA" NA', '"501" "Oslo" 2', '"7" "Oslo" 3']
R_TABLE = '"zip" "city" "y"\n' + "".join(f"{row}\n" for row in R_ROWS)
R_NAMED = '"zip" "city" "y"\n' + "".join(f'"{at}" {row}\n' for at, row in enumerate(R_ROWS, 1))

SAVED = {
    "write-table.txt": R_NAMED,
    "write-table-without-row-names.txt": R_TABLE,
    "write-table-with-tabs.txt": re.sub(" (?!P)", "\t", R_NAMED),
    "write-table-unquoted.txt": "".join(f"{at}\t" * (at > 0) + line for at, line in enumerate(LINES)).replace(
        ",", "\t"
    ),
    "write-csv.csv": '"",' + re.sub(" (?!P)", ",", R_NAMED),
    "write-csv2.csv": '"";' + re.sub(" (?!P)", ";", R_NAMED).replace(".", ","),
    "unicode-text.txt": CLEAN.replace(",", "\t").replace("\n", "\r\n").encode("utf-16"),
    "copy.txt": CLEAN.replace(",,", ",\\N,").replace(",\n", ",\\N\n").replace(",", "\t"),
    "colons.dat": CLEAN.replace(",", "::"),
    "packed.csv.xz": lzma.compress(CLEAN.encode()),
    "packed-under-any-name.csv": gzip.compress(CLEAN.encode()),
    "not-packed.csv.gz": CLEAN,
    "rows.zip": zipped({"a/": "", "a/1.csv": "".join(LINES[:4]), "a/2.csv": "".join([LINES[0], *LINES[4:]])}),
    "mac.zip": zipped({"rows.parquet": FRAME.to_parquet(), "__MACOSX/._rows.parquet": b"\0\5\26"}),
    "rows.parq": FRAME.to_parquet(),
    "rows.feather": as_feather(FRAME),
    "events.log": FRAME.to_json(orient="records", lines=True),
    "long-cell.csv": "".join(f"{'x' * 3_000_000 * (at == 2) or 'note'},{line}" for at, line in enumerate(LINES)),
    "semicolons.csv": SEMICOLONS,
    "decimal-commas.csv": SEMICOLONS.replace(".", ","),
    "thousands.csv": SEMICOLONS.replace(".", ",").replace("1030", "1.030"),
    "tabs.tsv": CLEAN.replace(",", "\t"),
    "padded.csv": CLEAN.replace(",", ", "),
    "mark.csv": "\ufeff" + CLEAN,
    "windows.csv": CLEAN.replace("\n", "\r\n"),
    "mixed-ends.csv": CLEAN.replace("\n", "\r\n", 3),
    "title.csv": 'Export by zip\n"Made on 1 May, 2026",,\n\n' + CLEAN,
    "title-names-a-column.csv": "Grouped by,ZIP,\n\n" + CLEAN,
    "UPPER.CSV.GZ": gzip.compress(CLEAN.encode()),
    "rows.parquet.gzip": FRAME.to_parquet(compression="gzip"),
    "sep.csv": "sep=;\n" + SEMICOLONS,
    "blank-rows.csv": "".join([*LINES[:3], "\n,,\n", *LINES[3:], "\n\n"]),
    "spaces-only.csv": "".join([*LINES[:3], "   \n", *LINES[3:]]),
    "marked-windows.csv": "\ufeff" + CLEAN.replace("\n", "\r\n") + "\r\n",
    "header.csv": CLEAN.replace("zip,city,y", " ZIP,City ,Y"),
    "repeated-header.csv": "".join([*LINES[:4], LINES[0], *LINES[4:]]),
    "quoted.csv": "".join('"' + line[:-1].replace(",", '","') + '"\n' for line in LINES),
    "missing-as-na.csv": CLEAN.replace("7,NA,\n", "7,NA,NA\n"),
    "odd [1]'.csv": CLEAN,
    "packed.csv.gz": gzip.compress(CLEAN.encode()),
    "packed.csv.bz2": bz2.compress(CLEAN.encode()),
    "packed.csv.zst": pa.compress(CLEAN.encode(), "zstd", asbytes=True),
    "rows.jsonl": FRAME.to_json(orient="records", lines=True),
    "marked.jsonl.gz": gzip.compress(("\ufeff" + FRAME.to_json(orient="records", lines=True) + "\n").encode()),
    "array.json": FRAME.to_json(orient="records", indent=1),
    "rows.parquet": FRAME.rename(columns=str.upper).to_parquet(),
}


def save(name, content):
    Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return name


def results(run, *arguments):
    found = [run(command.format(""), *arguments) for command in COMMANDS]
    assert [item.status for item in found] == [0, 0], [item.err for item in found]
    return [item.json for item in found]


CLEAN_RESULTS = []


@pytest.fixture
def clean(run):
    save("clean.csv", CLEAN)
    CLEAN_RESULTS[:] = CLEAN_RESULTS or results(run, "clean.csv")
    return CLEAN_RESULTS


def test_features_are_read_as_text(clean):
    levels = {(row["feature"], row["level"]): row["count"] for row in clean[0]["levels"]}
    assert levels == {
        ("zip", "00501"): 2,
        ("zip", "501"): 3,
        ("zip", "7"): 3,
        ("city", "Oslo"): 4,
        ("city", "NA"): 2,
        ("city", "São Paulo"): 1,
        ("city", None): 1,
    }
    assert clean[1]["summary"]["n_dropped"] == 1


@pytest.mark.parametrize("name", SAVED)
def test_the_clean_files_result(run, clean, name):
    assert results(run, save(name, SAVED[name])) == clean


def test_a_glob_of_files_with_different_layouts(run, clean):
    FRAME[:3].to_csv("part1.csv", index=False)
    FRAME[3:][["y", "city", "zip"]].to_csv("part2.csv", index=False, sep=";")
    assert results(run, "part*.csv") == results(run, "part1.csv", "part2.csv", "./part1.csv") == clean


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16-le"])
def test_other_encodings_need_the_option(run, clean, encoding):
    save("other.csv", CLEAN.encode(encoding))
    refused = run("audit other.csv -f zip")
    assert (refused.status, "--encoding" in refused.err) == (2, True)
    assert results(run, "other.csv", "--encoding", encoding) == clean


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("empty.csv", "", "is empty"),
        ("no-rows.csv", LINES[0], "no rows"),
        (
            "short.csv",
            CLEAN + "7,Oslo\n",
            "Line 10 of 'short.csv' has too few values for the table's 3 columns: '7,Oslo'. Complete",
        ),
        ("long.csv", CLEAN + "7,Oslo,1,5\n", "Line 10 of 'long.csv' has too many"),
        ("open-quote.csv", CLEAN + '7,"Oslo,1\n7,Oslo,2\n', "Line 10 of 'open-quote.csv' has a quotation mark"),
        ("inches.tsv", 'y\tzip\n1\t"open\n2\tb\n4\t12"\n', "swallows later rows. If quotation marks are plain text"),
        ("word.csv", CLEAN + "unicode,1\n", "Line 10"),
        ("columns.json", FRAME.to_json(), "holds objects"),
        ("twice.csv", "zip,ZIP ,y,Y\n1,2,3,4\n".replace("zip", "Zip"), "more than one column 'zip'"),
        ("words.csv", CLEAN + "7,Oslo,about 3\n", "row 9 holds 'about 3'"),
        ("odd-nan.csv", CLEAN + "7,Oslo,nan(1)\n", "row 9 holds 'nan(1)'"),
        ("totals.csv", CLEAN + "Total,,1039.25\n\n", "row of totals"),
        ("units.csv", "zip,y\n1,5%\n2,7%\n", "holds '5%'"),
        ("doubt.csv", "zip;y\n1;1,234\n2;5\n", "could be 1234 or 1.234. Say which with --decimal"),
        ("late-byte.csv", CLEAN.encode() + b"7,Oslo,1\n" * 50_000 + b"7,\xe9,1\n", "--encoding"),
        ("cut.csv.gz", gzip.compress(CLEAN.encode())[:-12], "cannot be read"),
        ("broken.jsonl", '{"zip": 1, "y": 2}\n{"zip": \n', "Malformed JSON"),
        ("list.jsonl", '{"zip": 1, "y": 2}\n[1, 2]\n', "other than a JSON object"),
        ("late-list.jsonl", '{"zip": 1, "y": 2}\n' * 5000 + "[1, 2]\n", "other than a JSON object"),
        ("broken.parquet", CLEAN, "cannot be read"),
        ("cut.zip", zipped({"a.csv": CLEAN})[:-30], "cannot be read"),
        ("cut.csv.xz", lzma.compress(CLEAN.encode())[:-30], "cannot be read"),
        ("cut.arrow", as_feather(FRAME)[:-30], "cannot be read"),
        ("mixed.zip", zipped({"a.csv": CLEAN, "b.pq": FRAME.to_parquet()}), "in different formats"),
        ("row-above.csv", "7,Oslo,1\n" + CLEAN, "Line 1 was read as the header"),
        ("gappy-row-above.csv", "7,Oslo,\n" + CLEAN, "could each be the header"),
        ("title-or-header.csv", "y,zip,\n" + CLEAN, "--skip-lines 1 for the second"),
        ("decimal-commas.csv", "zip,y\n1,1,5\n2,2,5\n", "Line 2 of 'decimal-commas.csv' has too many"),
        ("train.svm", "1 3:1 17:0.5\n-1 2:1\n", "libsvm or libffm format"),
        ("train.ffm", "1 0:3:1 1:17:1\n0 0:2:1\n", "libsvm or libffm format"),
        ("mostly-unknown.csv", "zip,y\n" + "a,?\n" * 9 + "b,5\n", "row 1 holds '?'"),
        ("mostly-a-word.csv", "zip,y\n" + "a,unknown\n" * 9 + "b,5\nb,6\n", "row 1 holds 'unknown'"),
        ("underscore.csv", CLEAN + "7,Oslo,1_0\n", "row 9 holds '1_0'"),
        ("no-key.jsonl", '{"zipp": 1, "y": 2}\n', "Did you mean 'zipp'"),
        ("nested.jsonl", '{"zip": [[1]], "y": 2}\n', "lists of lists"),
        ("book.xlsx", b"PK\x03\x04", "Save it as CSV"),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 20 and "." in value else "",
)
def test_a_message_names_the_cause(run, name, content, message):
    found = run(f"effects {save(name, content)} -f zip --y y")
    assert found.status == 2
    assert message in found.err


def test_a_json_key_that_comes_late_is_found(run):
    save("late.jsonl", '{"ZIP": "a"}\n' * 5000 + '{"zip": "b"}\n')
    levels = run("audit late.jsonl -f zip --json").json["levels"]
    assert [(row["level"], row["count"]) for row in levels] == [(None, 5000), ("b", 1)]


def test_the_decimal_option_settles_a_doubt(run):
    save("doubt.csv", "zip;y\na;1,234\nb;0\n")
    gaps = [
        run(f"effects doubt.csv -f zip --y y --json --decimal {mark}").json["levels"][0]["reference"] for mark in ".,"
    ]
    assert gaps == pytest.approx([617, 0.617])


def test_codes_saved_as_floats_get_a_note(run):
    assert (
        "hashed as written, such as '7.0'" in run("audit -f zip", save("floats.csv", "zip,y\n7.0,1\n,2\n8.0,3\n")).err
    )


def test_total_can_be_a_level(run):
    found = run("audit -f brand --json", save("fuel.csv", "brand,y\nTotal,1\nShell,2\nTotal,3\n"))
    assert found.json["levels"][0]["count"] == 2


def test_a_lone_column_keeps_its_gaps_and_its_own_name(run):
    found = run("audit -f tree --json", save("one.csv", "tree\noak\n\ntree\n"))
    assert [row["level"] for row in found.json["levels"]] == ["oak", "tree", None]


def levels(found):
    assert found.status == 0, found.err
    return [(row["level"], row["count"]) for row in found.json["levels"]]


def test_quotation_marks_as_plain_text(run):
    save("inches.tsv", 'size\n"open\nParis, TX\n12"\n')
    assert levels(run("audit inches.tsv -f size --json --no-quotes")) == [('"open', 1), ('12"', 1), ("Paris, TX", 1)]
    assert "1 row with a line break inside quotes" in run("audit inches.tsv -f size").err


@pytest.mark.parametrize("scheme", ["sklearn", "keras"])
def test_json_lines_and_parquet_agree_on_typed_values(run, scheme):
    pytest.importorskip("farmhash")
    frame = pd.DataFrame({"code": [7, None, 8], "flag": [True, False, True], "id": [2**60 + 1, 2**60 + 2, 3]})
    frame.to_json("rows.jsonl", orient="records", lines=True)
    frame.to_parquet("rows.parquet")
    first, second = (
        run(f"audit rows.{kind} -f code,flag,id --scheme {scheme} --json") for kind in ("jsonl", "parquet")
    )
    assert levels(first)[:3] == [("7", 1), ("8", 1), (None, 1)]
    assert first.json == second.json
    assert levels(run("audit -f a --json", save("mixed.jsonl", '{"a":7}\n{"a":7.0}\n{"a":"7.0"}\n'))) == [
        ("7", 2),
        ("7.0", 1),
    ]


def test_parquet_names_types_and_partitions(run):
    pd.DataFrame({"city": ["a"], "City": ["x"]}).to_parquet("cases.parquet")
    assert levels(run("audit cases.parquet -f City --json")) == [("x", 1)]
    pd.DataFrame({"zip": ["00501", "7"], "y": 1}).to_parquet("hive", partition_cols=["zip"])
    assert levels(run("audit hive/*/*.parquet -f zip --json")) == [("00501", 1), ("7", 1)]
    pd.DataFrame({"id": [7.0, None]}).to_parquet("part1.parquet")
    pd.DataFrame({"id": [7]}).to_parquet("part2.parquet")
    assert levels(run("audit part*.parquet -f id --json")) == [("7", 2), (None, 1)]
    for values in ([2**60 + 1], ["7"]):
        pd.DataFrame({"id": values}).to_parquet("part2.parquet")
        assert "Save it as one type" in run("audit part*.parquet -f id").err


def test_text_as_r_writes_it(run):
    save("a.txt", '"size"\n"1" "12\\" pipe"\n"2" "a\\b"\n"3" NA\n"4" "NA"\n"5" "\\N"\n')
    found = levels(run("audit a.txt -f size --json"))
    assert set(found) == {('12" pipe', 1), ("a\\b", 1), (None, 1), ("NA", 1), ("\\N", 1)}


RATINGS = "196\t242\t3\t881250949\n186\t302\t3\t891717742\n22\t377\t1\t878887116\n196\t51\t2\t880606923\n"
USERS = [("196", 2), ("186", 1), ("22", 1)]


@pytest.mark.parametrize("text", [RATINGS, "1\t242\t3\t8\n" + RATINGS, "7\t\t\t\n1\t2\t3\t4\n" + RATINGS])
def test_a_row_is_not_taken_for_the_header(run, text):
    found = run("audit -f 1", save("u.data", text))
    assert (found.status, "--no-header" in found.err) == (2, True)


@pytest.mark.parametrize("delimiter", ["\t", ",", "::", "|"])
@pytest.mark.parametrize("options", ["-f 1 --no-header", "-f user --columns user,item,stars,time"])
def test_a_file_with_no_header(run, delimiter, options):
    assert levels(run(f"audit {options} --json", save("u.data", RATINGS.replace("\t", delimiter)))) == USERS


def test_the_options_that_settle_a_header(run):
    save("a.csv", "1,2\na,b\n1,2\n")
    assert levels(run("audit a.csv -f 2 --json --header")) == [("2", 1), ("b", 1)]
    assert levels(run("audit a.csv -f 2 --json --no-header")) == [("2", 2), ("b", 1)]
    assert levels(run("audit a.csv -f b --json --skip-lines 1")) == [("2", 1)]
    assert levels(run("audit a.csv -f q --json --header --columns p,q")) == [("2", 1), ("b", 1)]
    assert "has 3 names, but 'a.csv' has 2 columns" in run("audit a.csv -f p --columns p,q,r").err
    assert levels(run("audit -f 1 --json", save("pandas.csv", "0,1,2\na,b,c\n"))) == [("b", 1)]
    assert levels(run("audit -f b --json --delimiter ~~", save("odd.txt", "a~~b\n1~~2~\n"))) == [("2~", 1)]


def test_two_delimiters_that_both_fit_need_the_option(run):
    save("a.txt", "x;1,5\ny;2,5\n")
    assert "separated by ',' or by ';'" in run("audit a.txt -f 1 --no-header").err
    assert levels(run("audit a.txt -f 1 --no-header --delimiter ; --json")) == [("x", 1), ("y", 1)]


@pytest.mark.parametrize("name", ["clean.csv", "rows.jsonl", "rows.parq", "packed.csv.gz", "rows.zip"])
def test_standard_input(run, clean, monkeypatch, name):
    with Path(save(name, SAVED.get(name, CLEAN))).open() as file:
        monkeypatch.setattr(sys, "stdin", file)
        assert run(COMMANDS[0].format("-")).json == clean[0]


WRITERS = {
    "csv": lambda frame, path: frame.to_csv(path, index=False),
    "json": lambda frame, path: frame.to_json(path, orient="records", lines=True),
    "parquet": lambda frame, path: frame.to_parquet(path, index=False),
    "arrow": lambda frame, path: frame.reset_index(drop=True).to_feather(path),
}


@pytest.mark.parametrize("kind", WRITERS)
def test_a_folder_as_spark_writes_it(run, clean, kind):
    for folder in ("out/_temporary", "out/.staging"):
        Path(folder).mkdir(parents=True)
        WRITERS[kind](FRAME, f"{folder}/part-9.{kind}")
    WRITERS[kind](FRAME[:3], f"out/part-1.{kind}")
    WRITERS[kind](FRAME[:0], f"out/part-2.{kind}")
    WRITERS[kind](FRAME[3:], f"out/part-3.{kind}")
    for name, content in {"_SUCCESS": "{}", f"part-0.{kind}": "", ".part-1.crc": b"crc\0\xff"}.items():
        save(f"out/{name}", content)
    save(f"out/part-4.{kind}.gz", gzip.compress(b""))
    assert results(run, "out") == results(run, "out/_SUCCESS", "out/part*") == clean
    Path("out/_delta_log").mkdir()
    assert "also hold deleted rows" in run("audit out -f zip").err


@pytest.mark.parametrize("kind", WRITERS)
def test_a_files_own_column_beats_its_path(run, kind):
    for day in ("007", "a%2Fb", "__HIVE_DEFAULT_PARTITION__"):
        Path(folder := f"logs/day={day}/device=mobile").mkdir(parents=True)
        WRITERS[kind](pd.DataFrame({"device": ["a", "b"]}), f"{folder}/x.{kind}")
    assert levels(run("audit logs -f device --json")) == [("a", 3), ("b", 3)]
    assert levels(run("audit logs -f day --json")) == [("007", 2), ("a/b", 2), (None, 2)]


def test_a_column_that_one_part_leaves_empty(run):
    for number, value in enumerate([None, "a"]):
        pd.DataFrame({"f": [value], "g": 1}, dtype=object).to_parquet(f"{number}.parquet")
        save(f"{number}.jsonl", '{"f": "a"}\n' if value else '{"g": 1}\n')
    assert (
        levels(run("audit *.parquet -f f --json")) == levels(run("audit *.jsonl -f f --json")) == [("a", 1), (None, 1)]
    )


def test_long_json_integers_keep_their_type(run):
    found = run("audit -f a --json -n 1000 --scheme spark-hashingtf", save("a.jsonl", f'{{"a":7}}\n{{"a":{2**62}}}\n'))
    assert {row["level"]: row["column"] for row in found.json["levels"]}["7"] == 811
    assert run("audit -f a --scheme spark-hashingtf", save("a.jsonl", f'{{"a":7}}\n{{"a":{2**70}}}\n')).status == 2
    assert levels(run("audit -f a --json", save("a.jsonl", '{"a":"NaN"}\n{"a":NaN}\n'))) == [("NaN", 1), (None, 1)]


def test_numbers_stay_in_duckdb(run):
    save("a.csv", "f;y;word;plain\n007;1.030,5;yes;1\n7; NA;no;\n7;\u22122,5e1;no;true\n")
    with Job(None, False) as job:
        relation = job.read(["a.csv"], ["f"], ["y", "word"], {"plain": None}, optional_numbers=["absent"])
        assert relation.fetchall() == [("007", 1030.5, "yes", 1), ("7", None, "no", None), ("7", -25, "no", 1)]
        job.result = ak.audit(relation, "f")


@pytest.mark.parametrize("gigabytes", [0.5, 2, 16, 1000])
@pytest.mark.parametrize("n_cores", [1, 2, 32, 256])
def test_threads_and_memory_fit_each_other(n_cores, gigabytes):
    threads, memory = budget(n_cores, gigabytes * 2**30)
    assert threads * 2**28 <= memory <= gigabytes * 2**29
    assert threads == min(n_cores, gigabytes * 2)


def test_large_text_is_kept_in_a_database_file_and_gives_the_same_result(run, monkeypatch):
    save("a.csv", CLEAN)
    expected = run(COMMANDS[0].format("a.csv")).json
    monkeypatch.setattr("aliaskit.io.files.opening._MOST_HELD", 0)
    assert run(COMMANDS[0].format("a.csv")).json == expected
    with Job(None, False) as job:
        assert job.read(["a.csv"], ["zip"]).project("current_database()").limit(1).fetchall() == [("on_disk",)]


def test_a_vowpal_wabbit_job(run):
    text = "".join(f"{at % 3 * 0.5} {1 + at % 2} |user u{at % 7} |ad a{at % 5} price:{at}\n" for at in range(1, 90))
    rows, encoder = ak.read_vw(save("train.vw", text)), ak.HashEncoder.from_vw("-b 5 -q ua")
    found = run("audit --json --new-data", save("new.txt", "1 |user new\n"), save("a.txt", text), "--vw", "-b 5 -q ua")
    expected = ak.audit(rows, ["user", "ad"], encoder=encoder, weights="weight").to_dict()
    assert found.json["levels"] == expected["levels"]
    assert found.json["features"][0]["unseen_rows"] == 1
    assert "Did you mean 'user'" in run("audit train.vw -f usr").err
    model = {"features": ["user", "ad"], "y": "label", "encoder": encoder}
    found = run("effects train.vw -f user,ad -y label --json --vw", "-b 5 -q ua")
    assert found.json["levels"] == ak.effects(rows, **model, weights="weight").to_dict()["levels"]
    found = run("compare train.vw --json --encoders one-hot --vw", "-b 5 -q ua")
    expected = ak.compare(rows, **model, weights="weight", encoders=["one-hot"]).table["rmse"]
    assert [row["rmse"] for row in found.json["table"][:2]] == pytest.approx(expected[:2].tolist())


def test_unhash_reads_vowpal_wabbits_model(run):
    vowpalwabbit = pytest.importorskip("vowpalwabbit")
    save("train.vw", "1 | tree=oak soil=clay 42\n-1 | tree=elm\n")
    vowpalwabbit.Workspace("-d train.vw --quiet --readable_model a.txt --invert_hash b.txt").finish()
    named = re.findall(r"^([^C\s:]+):[0-9]+:(\S+)", Path("b.txt").read_text(), re.M)
    found = ak.audit(ak.read_vw("train.vw"), encoder=ak.HashEncoder.from_vw("")).unhash("a.txt")
    assert dict(zip(found["level"], found["coefficient"], strict=True)) == {name: float(w) for name, w in named}
    assert (len(found), found.attrs["unexplained_columns"]) == (4, [])


def test_a_padded_title_in_a_file_with_no_header_needs_the_option(run):
    save("a.csv", "Ratings,,\n,,\nann,x,3\nbob,y,\n")
    assert "--skip-lines 2 for a title" in run("audit a.csv -f 1 --no-header").err
    assert levels(run("audit a.csv -f 1 --no-header --json --skip-lines 2")) == [("ann", 1), ("bob", 1)]
    assert len(levels(run("audit a.csv -f 1 --no-header --json --skip-lines 0"))) == 3
    for rows in (
        "7,,\n8,x,3\n9,y,4\n",
        "ann,,\nbob,x,3\ncy,,\n",
    ):  # A number is no title, nor is a line like later rows.
        assert len(levels(run("audit -f 1 --no-header --json", save("b.csv", rows)))) == 3


def test_an_encoder_is_fitted_on_a_vowpal_wabbit_file(run):
    save("train.vw", "1 |user ann |ad x\n-1 3 |user bob\n")
    assert run("fit train.vw -f user -o a.json").status == 0
    assert ak.load("a.json").mapping_["level"].tolist() == ["ann", "bob"]
    assert ak.load("a.json").mapping_["weight"].tolist() == [1, 3]
    assert run("fit train.vw -f user,ad -o b.json --vw", "-b 5 -q ua").status == 0
    assert ak.load("b.json").plan_.names == ["user", "ad", "user*ad"]


def test_a_covariate_stays_a_number_when_it_also_groups_the_folds(run, rng):
    rows = pd.DataFrame({"a": rng.integers(5, size=400), "year": rng.integers(2000, 2008, 400)})
    rows["y"] = rows["a"] + rows["year"] + rng.normal(size=400)
    rows.to_csv("rows.csv", index=False)
    found = run("compare rows.csv -f a -y y --covariates year --groups year --encoders one-hot --json").json
    expected = ak.compare(rows, "a", "y", covariates="year", groups="year", encoders=["one-hot"]).table["rmse"]
    assert [row["rmse"] for row in found["table"]] == pytest.approx(expected.tolist(), rel=0.02)


def test_the_labels_of_a_job_with_classes_are_not_a_numeric_feature(run):
    save("train.vw", "".join(f"{1 + at % 7 % 3} |user u{at % 11}\n" for at in range(200)))
    job = ("--vw", "-b 6 --oaa 3")
    for command in ("audit train.vw -y label", "compare train.vw -y label --encoders one-hot --cv 2"):
        assert run(f"{command} --json", *job).json["parameters"]["family"] == "multinomial"
    assert "--event" in run("effects train.vw", *job).err
    assert run("effects train.vw --event 2 --json", *job).json["parameters"]["family"] == "binomial"


@pytest.mark.parametrize("kind", ["csv", "json", "parquet"])
def test_a_column_of_dates_is_pointed_out(run, rng, kind):
    days = pd.date_range("2024-01-01", periods=60).astype(str)
    rows = pd.DataFrame({"a": rng.integers(5, size=60), "y": rng.normal(size=60), "seen on": days})
    WRITERS[kind](rows, f"dated.{kind}")
    WRITERS[kind](rows.assign(**{"seen on": "never"}), f"plain.{kind}")
    assert "pass --time 'seen on'" in run(f"audit dated.{kind} -f a -y y").err
    assert "--time" not in run(f"audit plain.{kind} -f a -y y").err + run(f"audit dated.{kind} -f a").err

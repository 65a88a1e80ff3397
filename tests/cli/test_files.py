"""Files as people really save them give the clean file's result, or a message that names the cause."""

import bz2
import gzip
import io
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pytest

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

SAVED = {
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


@pytest.fixture
def clean(run):
    return results(run, save("clean.csv", CLEAN))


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


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-16-le"])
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
        ("short.csv", CLEAN + "7,Oslo\n", "Line: 10"),
        ("long.csv", CLEAN + "7,Oslo,1,5\n", "Line: 10"),
        ("open-quote.csv", CLEAN + '7,"Oslo,1\n7,Oslo,2\n', "quote"),
        ("inches.tsv", 'y\tzip\n1\t"open\n2\tb\n4\t12"\n', "swallows later rows. If quotation marks are plain text"),
        ("word.csv", CLEAN + "unicode,1\n", "Line: 10"),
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

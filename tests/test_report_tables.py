"""Action-unit tables as other programs and spreadsheets save them."""

import re

import numpy as np
import pytest

from animator import AnimatorError
from animator.analysis.table import UnitTable, write_table
from animator.analysis.table_reader import read_table
from animator.face.action_units import CODES, PY_FEAT_COLUMNS

VALUES = np.random.default_rng(0).uniform(0, 5, (80, 17)).round(3)
VALUES[10:13] = np.nan
TIMES = np.arange(80) / 25


@pytest.fixture
def clean(tmp_path):
    path = tmp_path / "clean.csv"
    write_table(path, UnitTable(path, "built-in", TIMES, VALUES))
    return path.read_text()


@pytest.fixture
def read(tmp_path):
    def read_text(text, encoding="utf-8", **options):
        (tmp_path / "table.csv").write_bytes(text.encode(encoding))
        return read_table(tmp_path / "table.csv", **options)

    return read_text


def with_cell(text, line, column, cell):
    rows = [row.split(",") for row in text.splitlines()]
    rows[line - 1][rows[0].index(column)] = cell
    return "\n".join(map(",".join, rows))


def without(text, *columns):
    rows = [row.split(",") for row in text.splitlines()]
    return "\n".join(",".join(c for c, name in zip(row, rows[0], strict=True) if name not in columns) for row in rows)


def as_image_sequence(text):
    return re.sub(r"(?m)^(\d+),[\d.]+,", r"\1,0.000,", text)


def assert_is_the_clean_table(table):
    np.testing.assert_allclose(table.times, TIMES)
    np.testing.assert_allclose(table.intensities, VALUES)


def test_our_layout_is_openfaces_and_invents_nothing(clean):
    lines = clean.splitlines()
    assert lines[0].startswith("frame,timestamp,success,AU01_r,AU02_r,AU04_r,") and lines[0].endswith(",AU45_r")
    assert lines[1].startswith("1,0.0000,1,")
    assert lines[11] == "11,0.4000,0" + "," * 17


SAVED_AS = {
    "as written": lambda text: text,
    "OpenFace's spaces and zeros": lambda text: text.replace("," * 17, ",0.00" * 17).replace(",", ", "),
    "semicolons and decimal commas": lambda text: text.replace(",", ";").replace(".", ","),
    "tabs": lambda text: text.replace(",", "\t"),
    "quoted decimal commas": lambda text: (
        '"' + text.strip().replace(",", '","').replace(".", ",").replace("\n", '"\n"') + '"'
    ),
    "upper case": str.upper,
    "Windows line ends": lambda text: text.replace("\n", "\r\n"),
    "old Mac line ends": lambda text: text.replace("\n", "\r"),
    "a title and empty rows": lambda text: 'Take 3, "frame" by frame\n\n' + text.replace("\n", "\n,,,\n\n"),
    "Excel's sep line": lambda text: "sep=;\n" + text.replace(",", ";"),
    "an index column": lambda text: "".join(f"{n or ''},{line}\n" for n, line in enumerate(text.splitlines())),
    "trailing separators": lambda text: text.replace("\n", ",,\n"),
    "words for success": lambda text: text.replace("00,1,", "00,TRUE,").replace("00,0,", "00,FALSE,"),
    "R's missing values": lambda text: text.replace("," * 17, ",NA" * 17),
}


@pytest.mark.parametrize("change", SAVED_AS)
def test_a_resaved_table_reads_the_same(clean, read, change):
    assert_is_the_clean_table(read(SAVED_AS[change](clean)))


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("title", ["", "Prise n° 3\n"])
def test_encodings(clean, read, encoding, title):
    assert_is_the_clean_table(read(title + clean, encoding))


BROKEN = {
    "lacks the columns AU06_r, AU12_r": lambda text: without(text, "AU06_r", "AU12_r"),
    "lacks a timestamp or frame column": lambda text: without(text, "frame", "timestamp"),
    "lacks a timestamp column.*`frame_rate`": lambda text: without(text, "timestamp"),
    "has 0 for every timestamp.*`frame_rate`": lambda text: as_image_sequence(text),
    "has no action-unit columns": lambda text: "name,age\nAda,36\n",
    "no rows under its header": lambda text: text.splitlines()[0],
    "no row with a face": lambda text: text.replace("00,1,", "00,0,"),
    "two columns named AU01_r": lambda text: text.replace("success", "AU01_r"),
    "line 2: has more cells than the header": lambda text: text.replace(".", ","),
    "line 5: 'high' cannot be read as a value of AU12_r": lambda text: with_cell(text, 5, "AU12_r", "high"),
    "line 5: 'inf' cannot be read": lambda text: with_cell(text, 5, "timestamp", "inf"),
    "line 5: AU12_r is empty": lambda text: with_cell(text, 5, "AU12_r", ""),
    "line 5: timestamp is empty": lambda text: with_cell(text, 5, "timestamp", ""),
    "line 5: AU12_r is 1234, outside 0 to 5": lambda text: with_cell(text, 5, "AU12_r", "1234"),
    "line 2: AU01 is .*, outside 0 to 1.*like AU01_r": lambda text: text.replace("_r", ""),
    "line 81: AU26_r is empty": lambda text: text.rsplit(",", 2)[0],
    "line 82: its time is not after": lambda text: text + text.partition("\n")[2],
}


@pytest.mark.parametrize("message", BROKEN)
def test_a_broken_table_is_refused_by_its_cause(clean, read, message):
    with pytest.raises(AnimatorError, match=f"table.csv.*{message}"):
        read(BROKEN[message](clean))


def test_a_frame_rate_times_a_table_without_timestamps(clean, read):
    assert_is_the_clean_table(read(without(clean, "timestamp"), frame_rate=25))


def test_a_frame_rate_times_openfaces_table_of_an_image_sequence(clean, read):
    assert_is_the_clean_table(read(as_image_sequence(clean), frame_rate=25))
    assert_is_the_clean_table(read(clean, frame_rate=50))  # true timestamps still count
    assert read("\n".join(clean.splitlines()[:2])).times.tolist() == [0]  # and a lone frame needs no rate


def test_a_value_in_another_encoding_is_refused_with_the_remedy(clean, read):
    with pytest.raises(AnimatorError, match=r"line 5: AU12_r is not UTF-8.*CSV UTF-8"):
        read(with_cell(clean, 5, "AU12_r", "1\N{NO-BREAK SPACE}"), "cp1252")


def test_of_several_openface_faces_the_one_seen_most_is_used(clean, read, caplog):
    header, *rows = clean.splitlines()
    lines = [f"face_id,{header}"]
    for number, row in enumerate(rows):
        lines += [f"0,{number + 1},{number / 25},1" + ",0" * 17] * (number < 30) + [f"1,{row}"]
    assert_is_the_clean_table(read("\n".join(lines)))
    assert "face_id 1" in caplog.text


def test_a_py_feat_table_is_rescaled_timed_and_kept_to_one_person(read):
    lines = [f"FaceRectX,FaceRectY,FaceRectWidth,FaceRectHeight,AU11,{','.join(PY_FEAT_COLUMNS)},frame,approx_time"]
    for frame, values in enumerate(VALUES):
        clock = f"{frame},00:{frame // 25:02}"
        side = 80 if frame < 40 else 150  # the bystander comes to have the larger face
        lines.append(f"400,50,{side},{side},0.5,{'0.5,' * 17}{clock}")
        if not np.isnan(values[0]):
            lines.append(f"{50 + frame},50,100,100,0.5,{','.join(map(str, values / 5))},{clock}")
    table = read("\n".join(lines))
    assert_is_the_clean_table(table)
    assert table.origin == "py-feat table"
    assert table["AU45"][0] == pytest.approx(VALUES[0, CODES.index("AU45")])

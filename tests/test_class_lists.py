"""Class lists as people and tools write them."""

import csv
import io
import random

import pytest

import graphmodels as gm
from pyramids.io.datasets.lists import read_classes

NAMES = ["sky", "sign post", "road"]
BY_ID = {0: "sky", 7: "sign post", 26: "road"}
BY_COLOUR = {(0, 0, 255): "sky", (200, 10, 0): "sign post", (64, 64, 64): "road"}


@pytest.fixture
def read(tmp_path):
    def read(text, name="classes.txt", **options):
        (tmp_path / name).write_bytes(text.encode())
        return read_classes(tmp_path / name, **options)

    return read


@pytest.mark.parametrize(
    "text",
    [
        "\ufeffsky\r\n\r\nsign post \r\nroad",
        "#classes\nsky\n  # upright things\nsign post # any height\n// flat\nroad",
        "Classes:\nsky\nsign post\nroad",
        "class_name\nsky\nsign post\nroad",
        "class\nsky\nsign post\nroad",
        '"sky",\n"sign post",\n"road"',
        "sky, sign post, road",
        "__ignore__\nsky\nsign post\nroad",
        "name,notes\nsky,blue\nsign post,\nroad,grey",
        "name;pixels\nsky;900\nsign post;4\nroad;70",
        "# label:color_rgb:parts:actions\nsky:::\nsign post:::\nroad:::",
    ],
)
def test_names_by_position(text, read):
    assert read(text) == NAMES


@pytest.mark.parametrize(
    "names",
    [
        ["10", "20", "30"],
        ["grade 1", "grade 2", "grade 3"],
        ["background", "zone 1", "zone 2"],
        ["road", "2 wheeler", "3 wheeler"],
        ["10 mm", "20 mm"],
        ["type 1", "type 2", "grade 1", "grade 2"],
        ["background", "CD4", "CD8", "3D print", "covid-19"],
        ["wall", "person, individual", "car, auto", "sky"],
        ["title", "text", "table"],
        ["wall", "label, tag", "sky"],
        ["C#", "room #2", "café"],
    ],
)
def test_digits_and_punctuation_may_belong_to_names(names, read):
    assert read("\n".join(names)) == names


@pytest.mark.parametrize(
    "text",
    [
        "0 sky\n7: sign post\n26\troad",
        "0 - sky\n7 - sign post\n26 - road",
        "0. sky\n7. sign post\n26. road",
        "road 26\nsky 0\nsign post 7",
        "sky=0\nsign post = 7\nroad=26",
        "0: 'sky',\n7: 'sign post',\n26: 'road'",
        "id name\n0 sky\n7 sign post\n26 road",
        "name id\nsky 0\nsign post 7\nroad 26",
        "Pixel Value, Class\n0, sky\n7, sign post\n26, road",
        "Pixel Value Class\n0 sky\n7 sign post\n26 road",
        "class,label\nsky,0\nsign post,7\nroad,26",
        "class,label\n0,sky\n7,sign post\n26,road",
        ",name,id,trainId\n0,sky,0,2\n1,sign post,7,1\n2,road,26,0",
        "Our street classes;;\n;;\nname;id;notes\nsky;0;blue, mostly\nsign post;7;\nroad;26;\n;;",
        "sep=;\nNummer;Klasse\n0;sky\n7;sign post\n26;road",
        "0,sky,above\n7,sign post,beside\n26,road,below",
        "sky,0,above\nsign post,7,beside\nroad,26,below",
        "0,sky,#0000ff\n7,sign post,#c80a00\n26,road,#404040",
        "0 sky 0 0 255 0\n7 sign post 200 10 0 0\n26 road 64 64 64 0",
        '# IDX R G B A VIS MSH LABEL\n 0 0 0 0 0 0 0 "sky"\n 7 9 0 0 0.5 1 1 "sign post"\n26 1 2 3 1 1 1 "road"',
    ],
)
def test_names_by_id(text, read):
    assert read(text) == BY_ID


@pytest.mark.parametrize(
    "text",
    [
        "0 0 255\tsky\n200 10 0\t\tsign post\n64 64 64 road",
        "name,r,g,b\nsky,0, 0, 255\nsign post,200, 10, 0\nroad,64, 64, 64",
        "B;G;R;Class\n255;0;0;sky\n0;10;200;sign post\n64;64;64;road",
        'color,name\n"(0, 0, 255)",sky\n"(200, 10, 0)",sign post\n"(64, 64, 64)",road',
        "name,color\nsky,(0, 0, 255)\nsign post,(200, 10, 0)\nroad,(64, 64, 64)",
        "sky #0000FF\nsign post #c80a00\nroad #404040 # tarmac",
        "#0000ff sky\n#c80a00 sign post\n#404040 road",
        "sky 0 0 255 255\nsign post 200 10 0 255\nroad 64 64 64 255",
        "# label:color_rgb:parts:actions\nsky:0,0,255::\nsign post:200,10,0:pole,plate:lean\nroad:64,64,64:lane:",
    ],
)
def test_names_by_colour(text, read):
    assert read(text) == BY_COLOUR


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("title,#ff0000\ntext,#000001", {(255, 0, 0): "title", (0, 0, 1): "text"}),
        ("0,10\n1,20", {0: "10", 1: "20"}),
        ("name,id\n1,0\n2,1", {0: "1", 1: "2"}),
        ("0 sky\n1 2\n2 3 wheeler", {0: "sky", 1: "2", 2: "3 wheeler"}),
        ("grade 1,5\ngrade 2,6", {5: "grade 1", 6: "grade 2"}),
        ("void 0\ncar 1\ncar 2", {0: "void", 1: "car", 2: "car"}),
        ("0,tree,oak\n1,tree,pine", {0: "tree,oak", 1: "tree,pine"}),
        ("1:0,0,0::\n2:9,9,9::", {(0, 0, 0): "1", (9, 9, 9): "2"}),
        ("zone 1 0 0 0\nzone 2 9 9 9", {(0, 0, 0): "zone 1", (9, 9, 9): "zone 2"}),
    ],
)
def test_numbers_in_names_beside_ids_and_colours(text, expected, read):
    assert read(text) == expected


def test_the_masks_choose_between_ids_and_colours(read):
    text = "id,name,r,g,b\n0,sky,0,0,255\n7,sign post,200,10,0\n26,road,64,64,64"
    assert (read(text), read(text, masks_are_coloured=lambda: True)) == (BY_ID, BY_COLOUR)


@pytest.mark.parametrize(
    ("text", "line"),
    [
        ("# ours\nbackground\n1 fox\n2 hen", 2),
        ("0,sky\nroad\n2,car", 2),
        ("id,name\n0,sky\n,road", 3),
        ("0 sky\n\n0 road", 3),
        ("sky 1 2 3\nroad 1 2 3", 2),
        ("sky 1 2 3\nroad 1 2 300\ncar 4 5 6", 2),
        ("label\nbottle\ncap", 1),
        ("Our street classes\nsky\nroad", 1),
        ("id,name,count", 1),
        ("2\nsky\nroad", 1),
        ("1 0\n2 1", 1),
        ("0,7,road\n1,8,car", 1),
        ("name,Wert\nsky,4\nroad,9", 1),
        ("car 1\ncar 2\nroad 3", 2),
        ("sky\n-----\nroad", 2),
    ],
)
def test_an_ambiguous_list_is_refused_by_its_line(text, line, read):
    with pytest.raises(gm.FormatError, match=f"line {line}:"):
        read(text)


def test_any_spreadsheet_gives_its_ids_and_names(read):
    rng = random.Random(0)
    pool = ["sky", "7", "grade 2", "tv/monitor", 'a "b"', "oak, old", "x;y", "ёж", "4 by 4", "name", "no #1", "a # b"]
    for _ in range(300):
        expected = dict(zip(rng.sample(range(300), 5), rng.sample(pool, 5)))
        id_heading, name_heading = rng.choice(["id", "Index", "Class ID"]), rng.choice(["name", "Class", "label_name"])
        columns = [id_heading, name_heading, "count", "notes"][: rng.randint(2, 4)]
        rng.shuffle(columns)
        text = io.StringIO()
        quoting = rng.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
        table = csv.DictWriter(text, columns, extrasaction="ignore", delimiter=rng.choice(",;\t"), quoting=quoting)
        table.writeheader()
        for number, name in expected.items():
            table.writerow({id_heading: number, name_heading: name, "count": 12, "notes": rng.choice(["", "a, b"])})
        assert read(text.getvalue(), "classes.csv") == expected, text.getvalue()


@pytest.mark.parametrize("form", ["{0} -> {1}", "{1} => {0}", "[{0}] {1}", "({0}) {1}", "Class {0}: {1}", "id{0}={1}"])
def test_ids_that_are_set_apart_in_other_ways(form, read):
    assert read("\n".join(form.format(*each) for each in BY_ID.items())) == BY_ID


@pytest.mark.parametrize("text", ['["sky", "road"]', '{"0":"sky","1":"road"}', '[\n"sky",\n"road"\n]', "0\nsky\nroad"])
def test_what_would_garble_or_shift_the_names_is_refused(text, read):
    with pytest.raises(gm.FormatError, match="line 1"):
        read(text)


def test_amounts_are_not_taken_for_ids(read):
    with pytest.raises(gm.FormatError, match="may be a name, or a name and an id"):
        read("1 euro\n2 euro\n50 cent\n20 cent")
    assert read("1 car\n2 car\n3 bus") == {1: "car", 2: "car", 3: "bus"}

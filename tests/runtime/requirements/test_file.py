import pytest
from pip._internal.req import req_file

from raydock_runtime.findings import Finding
from raydock_runtime.requirements.file import OPTIONS, SWITCHES, read_requirements


def read(package, **files):
    (package / "code").mkdir(exist_ok=True)
    for name, content in files.items():
        (package / "code" / f"{name}.txt").write_bytes(content)
    return list(read_requirements(package))


def test_each_line_of_each_included_file_comes_once_with_its_place(package):
    lines = read(package, requirements=b"-r a.txt\n-c ./a.txt", a=b"\n-r requirements.txt\nsix")
    assert [(line.path.name, line.number, line.text) for line in lines] == [
        ("requirements.txt", 1, "-r a.txt"),
        ("requirements.txt", 2, "-c ./a.txt"),
        ("a.txt", 2, "-r requirements.txt"),
        ("a.txt", 3, "six"),
    ]


def test_a_file_that_includes_itself_through_a_link_is_read_once(package):
    (package / "same").symlink_to("code")
    assert len(read(package, requirements=b"-r ../same/requirements.txt")) == 1


def test_a_file_that_is_not_utf8_is_a_finding_and_the_others_are_still_read(package):
    *_, unread, line = read(
        package, requirements=b"-r a.txt\n-r b.txt", a="# caf\xe9".encode("cp1252"), b=b"einops"
    )
    assert (isinstance(unread, Finding), unread.path.name, line.text) == (True, "a.txt", "einops")


def test_the_options_are_those_that_pip_takes_in_a_file():
    options = [make() for make in (*req_file.SUPPORTED_OPTIONS, *req_file.SUPPORTED_OPTIONS_REQ)]
    theirs = {(name, o.takes_value()) for o in options for name in str(o).split("/")}
    ours = {(name, True) for names in OPTIONS for name in names.split()}
    assert ours | {(name, False) for name in SWITCHES} == theirs


@pytest.mark.parametrize(
    "content",
    [
        "six\r\neinops==1.0\r\n".encode("utf-16"),
        "six\neinops==1.0".encode("utf-32"),
        "# coding: latin-1\n# caf\xe9\nsix".encode("latin-1"),
        b"six==1.\\\n17 \\\n  --hash=sha256:00\n# a comment \\\neinops # another \\\nnumpy",
        b"-e ./lib\nsix -i https://example.com/a#b\n--pre\nold ; python_version < '3' -C a=b",
    ],
)
def test_the_requirements_and_their_lines_are_those_that_pip_reads(package, content):
    ours = [(line.number, line.subject) for line in read(package, requirements=content)]
    theirs = req_file.parse_requirements(str(package / "code/requirements.txt"), session=None)
    assert [each for each in ours if each[1]] == [
        (int(each.line_source.split()[1]), each.requirement.strip()) for each in theirs
    ]

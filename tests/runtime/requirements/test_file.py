from raydock_runtime.findings import Finding
from raydock_runtime.requirements.file import read_requirements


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
        package, requirements=b"-r a.txt\n-r b.txt", a="six".encode("utf-16"), b=b"einops"
    )
    assert (isinstance(unread, Finding), unread.path.name, line.text) == (True, "a.txt", "einops")

import pytest
from hypothesis import given
from hypothesis import strategies as st

from raydock.build.baking import Baking, plan_baking
from raydock_images import VARIANTS, serving_build

REQUIREMENTS = "code/requirements.txt"
WHEEL = "tiny-1.0-py3-none-any.whl"


def package(root, requirements, others=()):
    for name, text in {"deployment.py": "", REQUIREMENTS: requirements, **dict(others)}.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(text.encode())
    return root


def test_a_package_without_requirements_bakes_nothing(tmp_path):
    assert plan_baking(tmp_path) == Baking()


@pytest.mark.parametrize(
    "line",
    [
        "humanize==4.12.0  # -r other.txt, ${NOT_A_VARIABLE}",
        "uvicorn[standard]>=0.30; sys_platform == 'linux'",
        "tiny @ https://files.example/tiny-1.0.zip",
        "--extra-index-url https://index.example/simple",
        "--find-links https://files.example/wheels/",
        "six==1.17.0 \\\n    --hash=sha256:abc",
    ],
)
def test_model_code_stays_out_of_the_image(tmp_path, line):
    root = package(tmp_path, line, {"code/model.py": ""})

    assert plan_baking(root) == Baking({REQUIREMENTS: root / REQUIREMENTS})


@pytest.mark.parametrize(
    ("line", "named"),
    [
        ("-r other.txt", "code/other.txt"),
        ("-rother.txt", "code/other.txt"),
        ("--requirement=other.txt", "code/other.txt"),
        ("-c ../pins.txt", "pins.txt"),
        (f"./wheels/{WHEEL}", f"code/wheels/{WHEEL}"),
        (f"wheels/{WHEEL}[extra] ; python_version >= '3'", f"code/wheels/{WHEEL}"),
        (f"tiny @ ./wheels/{WHEEL}", f"code/wheels/{WHEEL}"),
        (f"./wheels/{WHEEL} --hash=sha256:abc", f"code/wheels/{WHEEL}"),
        (WHEEL, f"code/{WHEEL}"),
        ("--find-links wheels\ntiny", f"code/wheels/{WHEEL}"),
        ("--no-index -f 'my wheels'\ntiny", f"code/my wheels/{WHEEL}"),
        (f"./{WHEEL} --extra-index-url https://index.example", f"code/{WHEEL}"),
        ("./tiny-1.0.tar.bz2", "code/tiny-1.0.tar.bz2"),
    ],
)
@pytest.mark.parametrize(("mark", "newline"), [("", "\n"), ("\ufeff", "\r\n")])
def test_the_files_that_requirements_name_go_with_them(tmp_path, line, named, mark, newline):
    root = package(
        tmp_path, mark + f"{line}\n".replace("\n", newline), {named: "", "code/x.py": ""}
    )

    assert set(plan_baking(root).files) == {REQUIREMENTS, named}


def test_includes_are_followed_from_their_own_folder_and_round_a_cycle(tmp_path):
    others = {"code/more/a.txt": "-r b.txt", "code/more/b.txt": "-r ../requirements.txt"}

    assert set(plan_baking(package(tmp_path, "-r more/a.txt", others)).files) == {
        REQUIREMENTS,
        *others,
    }


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("--index-url https://${TOKEN}@index.example/simple", "variable"),
        ("--index-url https://me:hunter2@index.example/simple", "credentials"),
        ("-r private.txt", "credentials"),
        ("-e ./library", "source folder"),
        ("./library", "source folder"),
        (".", "source folder"),
        (f"/opt/ml/model/code/{WHEEL}", "not a relative path inside the package"),
        (f"tiny @ file:///opt/ml/model/code/{WHEEL}", "not a relative path inside the package"),
        ("-r ../../outside.txt", "not a relative path inside the package"),
        ("-i file:///opt/ml/model/simple", "is a folder"),
        ("-r absent.txt", "not a relative path inside the package"),
    ],
)
def test_what_a_build_cannot_or_must_not_install_is_left_to_the_boot(tmp_path, line, cause):
    (tmp_path / "outside.txt").touch()
    others = {"code/library/setup.py": "", "code/private.txt": "x @ https://me:hunter2@h.example/x"}

    baking = plan_baking(package(tmp_path / "package", line, others))

    assert not baking.files
    assert cause in baking.obstacle
    assert "hunter2" not in baking.obstacle


@pytest.mark.parametrize("name", ["CA_REPOSITORY_ARN", "PIP_INDEX_URL", "UV_DEFAULT_INDEX"])
def test_a_private_index_is_never_swapped_for_the_public_one(tmp_path, name):
    baking = plan_baking(package(tmp_path, "our-private-library"), ["OTHER", name])

    assert not baking.files
    assert name in baking.obstacle


@pytest.mark.parametrize("line", ["humanize", "./library"])
def test_system_packages_go_into_the_image_wherever_the_requirements_go(tmp_path, line):
    root = package(tmp_path, line, {"code/library/setup.py": "", "code/packages.txt": "tesseract"})

    baking = plan_baking(root)
    arguments = serving_build(VARIANTS["serve-ml-cpu"], tmp_path / "cache", baking.files).build_args

    assert arguments["BASICS"] == "system"
    assert arguments["CONTENTS"] == ("system" if baking.obstacle else "baked")


def test_a_list_of_no_system_packages_keeps_the_shared_image(tmp_path):
    (package(tmp_path, "", {"code/packages.txt": "# none yet\n"}) / REQUIREMENTS).unlink()
    assert plan_baking(tmp_path) == Baking()


WORDS = [
    "-r",
    "-c",
    "-f",
    " ",
    "\n",
    "..",
    "/",
    ".",
    "@",
    "[",
    "x.whl",
    "secret.txt",
    "\0",
    "a" * 300,
]


@given(st.lists(st.sampled_from(WORDS)).map("".join))
def test_no_requirements_file_reaches_outside_its_package(tmp_path_factory, text):
    above = tmp_path_factory.mktemp("above")
    (above / "secret.txt").touch()
    (above / "x.whl").touch()
    root = package(above / "package", text, {"code/x.whl": ""})

    assert all(path.resolve().is_relative_to(root) for path in plan_baking(root).files.values())

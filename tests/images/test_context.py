import os

from raydock_images import VARIANTS, serving_build, stage_context


def test_a_context_holds_the_runtime_and_no_bytecode(tmp_path):
    context = serving_build(VARIANTS["serve-ml-cpu"], tmp_path).context

    assert (context / "raydock_runtime/contract.py").is_file()
    assert not list(context.rglob("__pycache__"))
    assert not (context / "package").exists()


def test_a_context_is_named_for_its_content_alone(tmp_path):
    def staged(folder, text, *ignored):
        (tmp_path / folder).mkdir()
        for name in ("Dockerfile", *ignored):
            (tmp_path / folder / name).write_text(text)
        return stage_context(tmp_path / folder, tmp_path / "cache")

    assert staged("a", "FROM x") == staged("b", "FROM x", ".DS_Store", "Dockerfile~")
    assert staged("c", "FROM x") != staged("d", "FROM y")


def test_a_strict_umask_still_gives_files_that_any_user_can_read(tmp_path):
    previous = os.umask(0o077)
    try:
        context = serving_build(VARIANTS["serve-ml-cpu"], tmp_path).context
    finally:
        os.umask(previous)

    assert {path.stat().st_mode & 0o777 for path in context.rglob("*")} == {0o644, 0o755}


def test_a_definition_of_your_own_gets_the_whole_runtime_and_its_extra_files(tmp_path):
    (tmp_path / "own").mkdir()
    (tmp_path / "note").touch()

    context = stage_context(tmp_path / "own", tmp_path / "cache", {"a/b": tmp_path / "note"})

    for name in ("a/b", "raydock_runtime/batch/__main__.py", "raydock_runtime/__main__.py"):
        assert (context / name).is_file()

import io
import os
import shutil
import tarfile
import tempfile
import zipfile
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from raydock.bundle import bundle, package_folder, unpack
from raydock_runtime.findings import RaydockError

ESSENTIALS = ["config.yaml", "deployment.py"]


@pytest.fixture
def cache(tmp_path):
    return tmp_path / "cache"


def members(archive):
    with tarfile.open(archive, "r:gz") as tar:
        assert all(member.isfile() for member in tar)
        return {member.name: tar.extractfile(member).read() for member in tar}


def tar_of(folder, name):
    archive = folder.with_name("made.tar.gz")
    with tarfile.open(archive, "w:gz") as tar:
        tar.add(folder, name)
    return archive


def test_the_same_content_elsewhere_with_other_times_and_modes_gives_the_same_bytes(
    package, tmp_path, cache
):
    first = package(files={"code/b.py": "b", "code/a.py": "a"})
    second = shutil.copytree(first, tmp_path / "another name")
    (second / "empty").mkdir()
    for path in second.rglob("*"):
        path.chmod(0o700)
        os.utime(path, (1, 1))
    assert bundle(first, cache).read_bytes() == bundle(second, cache).read_bytes()


@pytest.mark.parametrize("size", [10, 2**20 + 1])
def test_one_changed_byte_gives_another_archive(package, cache, size):
    root = package(files={"weights.bin": bytes(size)})
    before = bundle(root, cache)
    package(files={"weights.bin": bytes(size - 1) + b"1"})
    assert members(bundle(root, cache))["weights.bin"].endswith(b"1")
    assert members(before)["weights.bin"] == bytes(size)


def test_an_unchanged_package_is_not_compressed_again(package, cache):
    root = package(files={"weights.bin": bytes(2**21)})
    written = bundle(root, cache).stat()
    package(files={"__pycache__/deployment.cpython-311.pyc": "bytecode"})
    again = bundle(root, cache).stat()
    assert (again.st_ino, again.st_mtime_ns) == (written.st_ino, written.st_mtime_ns)


def test_the_cache_keeps_only_the_last_few_archives_of_a_package(package, cache):
    for version in range(6):
        latest = bundle(package(files={"version": str(version)}), cache)
    assert latest.exists()
    assert len(list(cache.rglob("*.tar.gz"))) == 3


def test_a_cache_inside_the_package_is_not_bundled(package):
    root = package()
    assert bundle(root, root / "cache") == bundle(root, root / "cache")


def test_editor_and_os_files_and_secrets_are_left_out(package, cache):
    unwanted = [
        *(".DS_Store", "._config.yaml", "code/Thumbs.db", "deployment.py~", ".deployment.py.swp"),
        *(".git/HEAD", ".idea/x.xml", "code/__pycache__/a.pyc", ".ipynb_checkpoints/a.ipynb"),
        *("my-env/pyvenv.cfg", "my-env/lib/x.py", ".env", "code/.env.production"),
    ]
    root = package(files=dict.fromkeys([*unwanted, ".env.example"], "x"))
    assert list(members(bundle(root, cache))) == [".env.example", *ESSENTIALS]


def test_the_ignore_file_drops_files_and_brings_them_back(package, cache):
    files = dict.fromkeys(["data/rows.csv", "a.log", "keep.log", ".env"], "x")
    patterns = "data/\r\n*.log\r\n\r\n!keep.log\r\n!.env\r\n".encode("utf-8-sig")
    root = package(files={**files, ".raydockignore": patterns})
    assert list(members(bundle(root, cache))) == [".env", *ESSENTIALS, "keep.log"]


def test_links_to_weights_in_a_cache_are_stored_as_real_files(package, write, cache):
    hub = write({"blobs/abc": "weights"}, "hub")
    (hub / "snapshot").mkdir()
    (hub / "snapshot/model.bin").symlink_to("../blobs/abc")
    root = package()
    (root / "weights").symlink_to(hub / "snapshot")
    (root / "twin.py").hardlink_to(root / "deployment.py")
    stored = members(bundle(root, cache))
    assert stored["weights/model.bin"] == b"weights"
    assert stored["twin.py"] == stored["deployment.py"]


@pytest.mark.parametrize(
    ("target", "words"),
    [("gone.bin", "does not exist"), ("link", "does not exist"), ("..", "folder that contains it")],
)
def test_a_broken_or_circular_link_is_refused(package, cache, target, words):
    root = package()
    (root / "link").symlink_to(target)
    with pytest.raises(RaydockError, match=words):
        bundle(root, cache)


@pytest.mark.parametrize("top", [".", "my-model"])
def test_an_archive_made_with_tar_gives_the_folders_own_bytes(package, cache, top):
    root = package(files={".DS_Store": "x", "code/a.py": "a"})
    assert bundle(tar_of(root, top), cache).read_bytes() == bundle(root, cache).read_bytes()


def test_an_archive_of_one_python_package_keeps_its_folder(write, cache):
    root = write({"serving/__init__.py": ""}, "model")
    assert list(members(bundle(tar_of(root, "."), cache))) == ["serving/__init__.py"]


def test_skimming_an_archive_keeps_the_code_and_only_the_size_of_the_weights(package):
    root = package(files={"weights.bin": b"w" * 5 * 2**20})
    with package_folder(tar_of(root, "."), skim=True) as folder:
        assert (folder / "config.yaml").read_text() == (root / "config.yaml").read_text()
        assert (folder / "weights.bin").read_bytes() == bytes(5 * 2**20)
    assert not folder.exists()


@pytest.mark.parametrize(("name", "link"), [("../outside", ""), ("weights", "../../hub/blob")])
def test_an_archive_that_reaches_outside_itself_is_refused(tmp_path, name, link):
    member = tarfile.TarInfo(name)
    if link:
        member.type, member.linkname = tarfile.SYMTYPE, link
    with tarfile.open(tmp_path / "a.tar.gz", "w:gz") as tar:
        tar.addfile(member, io.BytesIO())
    with pytest.raises(RaydockError, match="reaches outside"):
        unpack(tmp_path / "a.tar.gz", tmp_path / "in")
    assert sorted(path.name for path in tmp_path.rglob("*")) == ["a.tar.gz", "in"]


def test_a_zip_a_cut_archive_and_an_empty_or_missing_package_are_each_named(
    package, tmp_path, cache
):
    with zipfile.ZipFile(tmp_path / "zip.tar.gz", "w") as zipped:
        zipped.writestr("config.yaml", "")
    whole = bundle(package(files={"weights.bin": os.urandom(50_000)}), cache).read_bytes()
    (tmp_path / "cut.tar.gz").write_bytes(whole[:25_000])
    (tmp_path / "empty").mkdir()
    for name, words in [
        ("zip.tar.gz", "is a zip file"),
        ("cut.tar.gz", "cut short"),
        ("empty", "has no files"),
        ("absent", "cannot read"),
    ]:
        with pytest.raises(RaydockError, match=words):
            bundle(tmp_path / name, cache)


def test_an_archive_with_a_changed_byte_is_refused(package, tmp_path, cache):
    damaged = bytearray(bundle(package(files={"w.bin": os.urandom(500_000)}), cache).read_bytes())
    damaged[250_000] ^= 1
    (tmp_path / "damaged.tar.gz").write_bytes(damaged)
    with pytest.raises(RaydockError, match="damaged"):
        unpack(tmp_path / "damaged.tar.gz", tmp_path / "out")


NAMES = st.text("abc _-é模", min_size=1, max_size=60).map("{}.bin".format)


@settings(max_examples=25)
@given(
    st.dictionaries(st.tuples(st.sampled_from(["", "d/", "d/e/"]), NAMES), st.binary(), min_size=1)
)
def test_unpacking_a_bundle_gives_back_every_file(files):
    with tempfile.TemporaryDirectory() as scratch:
        source, copy = Path(scratch, "source"), Path(scratch, "copy")
        (source / "d/e").mkdir(parents=True)
        for (folder, name), content in files.items():
            (source / folder / name).write_bytes(content)
        unpack(bundle(source, Path(scratch, "cache")), copy)
        assert {key: copy.joinpath(*key).read_bytes() for key in files} == files

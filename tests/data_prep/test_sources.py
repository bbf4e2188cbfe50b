"""Folders, archives and globs: which files are read, and that none of them is run."""

import io
import json
import re
import shlex
import shutil
import tarfile
import zipfile
from pathlib import Path

import pytest

import zoo
from data_prep.files import archives
from data_prep.progress import Progress
from data_prep.reading import Reading
from tests.helpers import STORED, find_run, json_lines, source_of, story
from zoo.settings import Data
from zoo.store.run_text import TextLoader, prepare_again

SCRIPT = "import zoo\nopen('ran', 'w')\nrecipe = zoo.recipe('bigram')\n"


def folder(name, files):
    for file, text in files.items():
        Path(name, file).parent.mkdir(parents=True, exist_ok=True)
        Path(name, file).write_text(text, "utf-8")
    return name


def archive(name, files):
    with zipfile.ZipFile(name, "w", zipfile.ZIP_DEFLATED) as out:
        for file, text in files.items():
            out.writestr(file, text)
    return name


def tar(name, files, *others):
    ending = name.rpartition(".")[2].lower()
    compression = {"tgz": "gz", "tar": ""}.get(ending, ending)
    with tarfile.open(name, f"w:{compression}") as out:
        for member in others:
            out.addfile(member)
        for file, text in files.items():
            member = tarfile.TarInfo(file)
            member.size, member.mode = len(text.encode()), 0
            out.addfile(member, io.BytesIO(text.encode()))
    return name


def prepared(*names, **data):
    return TextLoader().of(Data(text=names, **data), Progress())


@pytest.mark.parametrize("pack", [folder, lambda name, files: archive(f"{name}.zip", files)])
def test_what_is_left_out_is_named_with_the_glob_that_reads_it(cli, pack):
    tunes = {f"set [{i}]/a.abc": story(9, i) for i in range(3)}
    name = pack("my tunes", tunes | {"README.md": story(), "LICENSE": story()})
    refusal = cli("prepare", "--text", name, refused=True).err
    assert "3 .abc" in refusal
    (pattern,) = shlex.split(refusal.partition("glob: ")[2])
    sizes = [split.bytes for split in prepared(pattern).splits.values()]
    assert sum(sizes) == sum(len(text.encode()) for text in tunes.values())


def test_a_readme_is_not_corpus():
    table = "title,verse\n" + "".join(
        f"Verse {i},{s}\n" for i, s in enumerate(story(20).splitlines())
    )
    about = ["README.md", "docs/readme.txt", "LICENSE-MIT", "Licence.txt", "COPYING"]
    folder("a", {"verses.csv": table, "cover.png": "", **dict.fromkeys(about, story(20))})
    text = prepared("a", column="verse")
    assert sum(split.documents for split in text.splits.values()) == 20
    assert all(Path(name).name in "".join(text.choices) for name in [*about, "verses.csv", ".png"])
    folder("b", {"licence-plates.txt": story(), "README.md": story(seed=1)})
    assert prepared("b").splits == prepared("story.txt").splits
    assert prepared("b/README.md").splits  # unless it is named


@pytest.mark.parametrize("name", [".", "**/*.txt"])
@pytest.mark.parametrize("cache", [".", "cache"])
def test_our_own_folders_are_not_corpus(cli, monkeypatch, name, cache):
    monkeypatch.setenv("ZOO_CACHE_DIR", cache)
    cli("run", "bigram", "--text", name, "--name", "first", "--offline")
    ours = ["mlruns/1/requirements.txt", "sweeps/a/notes.txt", "sweeps/a/.lock", "mlflow.db"]
    folder(".", dict.fromkeys(ours, "keras\n"))
    shutil.copytree("runs/first", "export")
    folder("export", {"export.json": "{}", "README.md": "A model.\n"})
    cli("run", "bigram", "--text", name, "--name", "second", "--offline")
    assert find_run("second").record.splits == find_run("first").record.splits
    folder("runs", {"marathon.txt": story(seed=1)})  # the name alone makes nothing ours
    assert prepared(name).reading.documents == "files"


@pytest.mark.parametrize(
    "names", [["b.txt", "a/c.txt"], ["x/train.txt", "x/dev.txt", "x/test.txt"]]
)
def test_a_zip_archive_reads_as_its_folder(cli, stored, names):
    files = {name: story(30, seed) for seed, name in enumerate(names)}
    files |= {"README.md": "About.\n", "__MACOSX/._b.txt": "\0"}
    zipped, plain = prepared(archive("shelf.ZIP", files)), prepared(folder("shelf", files))
    assert zipped.splits == plain.splits
    assert [choice.replace(".ZIP", "") for choice in zipped.choices] == plain.choices
    assert cli("score", "bigram", "shelf.ZIP").out == cli("score", "bigram", "shelf").out


def test_an_archive_writes_nothing_outside_its_scratch_folder(monkeypatch, tmp_path):
    monkeypatch.setenv("ZOO_CACHE_DIR", "deep/cache")
    names = ["../../one.txt", "../../../../two.txt", str(tmp_path / "three.txt"), "link/four.txt"]
    archive("a.zip", {name: story(9, seed) for seed, name in enumerate(names)})
    assert "Files (4)" in prepared("a.zip").choices[0]
    left = {path.name for path in tmp_path.rglob("*.txt")}
    assert left == {"story.txt", "train.txt", "valid.txt"}


@pytest.mark.parametrize("name", ["a.tar", "a.tar.gz", "a.TGZ", "a.tar.bz2", "a.tar.xz"])
def test_a_tar_archive_reads_as_its_folder(name):
    files = {"./x/train.txt": story(30), "./x/dev.txt": story(9, 1), "./x/._dev.txt": "\0"}
    assert prepared(tar(name, files)).splits == prepared(folder("shelf", files)).splits
    assert prepared(f"{name}/x/t*.txt").splits == prepared("shelf/x/train.txt").splits


def test_a_tar_archive_makes_no_links_and_stays_in_its_folder(tmp_path):
    links = [tarfile.TarInfo(name) for name in ("out", "soft.txt", "hard.txt", "pipe.txt")]
    kinds = [tarfile.SYMTYPE, tarfile.SYMTYPE, tarfile.LNKTYPE, tarfile.FIFOTYPE]
    for link, kind in zip(links, kinds, strict=True):
        link.type, link.linkname = kind, str(tmp_path / ("" if link.name == "out" else "story.txt"))
    names = ["../one.txt", str(tmp_path / "two.txt"), "out/three.txt"]
    tar("a.tar", dict.fromkeys(names, "Ada"), *links)
    (remark,) = archives.unpack(Path("a.tar"), Path("inside"), Reading().rules)
    assert remark.endswith("as links or devices: out, soft.txt, hard.txt, pipe.txt")
    made = [path for path in Path("inside").rglob("*") if not path.is_dir() or path.is_symlink()]
    assert sorted(path.name for path in made) == ["one.txt", "three.txt", "two.txt"]
    assert all(path.stat().st_mode & 0o400 for path in made)
    assert [path.name for path in tmp_path.glob("*.txt")] == ["story.txt"]


def test_a_bad_tar_archive_gets_one_line(cli, monkeypatch):
    def refusal(name, content):
        Path(name).write_bytes(content)
        return cli("prepare", "--text", name, refused=True).err

    files = {"a.txt": "a" * 512, "b.txt": story()}
    plain, packed = (Path(tar(name, files)).read_bytes() for name in ("a.tar", "a.tgz"))
    for name, content in [
        ("cut.tgz", packed[:-40]),
        ("checksum.tgz", packed[:-8] + b"four" + packed[-4:]),
        ("between-files.tar", plain[:1024]),
        ("header.tar", plain[:1030] + b"?" + plain[1031:]),
        ("not.tar.bz2", b"words"),
    ]:
        assert "not a whole tar" in refusal(name, content)
    twice = Path(tar("twice.tar", {"a.txt": "one", "./a.txt": "two"})).read_bytes()
    assert "one name" in refusal("twice.tar", twice)
    for limit, most in ("MAX_FILES", 1), ("MAX_UNPACKED_BYTES", 600):
        with monkeypatch.context() as patch:
            patch.setattr(archives, limit, most)
            assert "limit" in refusal("a.tgz", packed)


def test_a_bad_archive_gets_one_line(cli, monkeypatch):
    def refusal(name):
        return cli("prepare", "--text", name, refused=True).err

    whole = Path(archive("a.zip", {"a.txt": story()})).read_bytes()
    Path("cut.zip").write_bytes(whole[:-40])
    Path("flipped.zip").write_bytes(whole[:99] + bytes([whole[99] ^ 1]) + whole[100:])
    Path("offset.zip").write_bytes(whole[:-3] + b"\1" + whole[-2:])
    assert all("not a whole zip" in refusal(f"{name}.zip") for name in ("cut", "flipped", "offset"))
    Path("locked.zip").write_bytes(re.sub(b"(PK\1\2....).", b"\\1\1", whole, flags=re.S))
    assert "password" in refusal("locked.zip")
    assert "one name" in refusal(archive("twice.zip", {"a.txt": "one", "./a.txt": "two"}))
    assert "bad.zip/a.jsonl, line 1" in refusal(archive("bad.zip", {"a.jsonl": "{"}))
    monkeypatch.setattr(archives, "MAX_UNPACKED_BYTES", len(whole))
    assert "limit" in refusal("a.zip")


@pytest.mark.parametrize(
    "command",
    [
        "run bigram --offline --text {}",
        "run --text {} bigram --offline",
        "run bigram --offline --text story.txt --valid {}",
        "run bigram --offline --text story.* {}",
        "prepare --text {}",
        "prepare --text {} tokenizer.kind=char",
        "sweep --text {} bigram model.order=1,2 --offline",
    ],
)
def test_the_files_of_an_unquoted_glob_are_text(cli, command):
    code = {"a.py": "x = 1\n" * 99, "b.py": "open('ran', 'w')\n", "c=d.py": "y = 2\n"}
    folder("code", code if "*" in command else code | {"e.py": SCRIPT})
    result = cli(*command.format(" ".join(map(str, sorted(Path("code").iterdir())))).split())
    assert not Path("ran").exists()
    assert "code/b.py, code/c=d.py" in (result.out + result.err).replace("\\", "/")


@pytest.mark.parametrize(
    "command",
    [
        "run bigram --text story.txt mine.py",
        "run --text story.txt mine.py other.txt",
        "run --text other.py mine.py",
        "run --text story.txt other.py",
        "prepare --text story.txt mine.py",
    ],
)
def test_a_script_that_may_have_come_from_a_glob_is_not_run(cli, command):
    folder(".", {"mine.py": SCRIPT, "other.py": "recipe = open('ran', 'w')", "other.txt": "a"})
    assert "before --text" in cli(*command.split(), refused=True).err
    assert not Path("ran").exists()


@pytest.mark.parametrize(
    "command",
    ["mine.py --text story.txt", "--text story.txt mine.py", "--text story.txt seed=1 mine.py"],
)
def test_a_script_named_as_the_recipe_is_run(cli, command):
    Path("mine.py").write_text(SCRIPT)
    cli("run", *command.split(), "--offline")
    assert find_run("mine-1").record.settings["data.text"] == ["story.txt"]


@pytest.mark.parametrize("name", ["readme", "marker", "labels", "broken", "cut", "index"])
def test_a_run_of_version_0_1_finds_the_text_as_it_read_it(cli, name):
    shutil.copytree(STORED.with_name("format-1-texts"), ".", dirs_exist_ok=True)
    path = Path("runs", name, "run.json")
    stored = json.loads(path.read_bytes())
    data = source_of(name).recipe.data

    def digests_today():
        return {
            name: split.digest for name, split in TextLoader().of(data, Progress()).splits.items()
        }

    if name == "broken":
        pytest.raises(zoo.UserError, digests_today)
    else:
        assert digests_today()["train"] != stored["splits"]["train"]["digest"]
    for _ in range(2):  # the second time from a record that this version has rewritten
        find_run(name).update(status="stopped", metrics={})
        assert zoo.resume(name, offline=True).metrics["valid/perplexity"] == pytest.approx(
            stored["metrics"]["valid/perplexity"]
        )


def test_a_run_whose_text_is_gone_believes_only_a_whole_cached_copy(cli):
    Path("gone.txt").write_text(story(seed=7), "utf-8")
    (result,) = json_lines(cli("run", "bigram", "--text", "gone.txt", "--offline", "--json").out)
    Path("gone.txt").unlink()
    run = source_of(result["name"])
    train = prepare_again(run, run.recipe.data, Progress()).text.path("train")
    train.write_bytes(train.read_bytes()[:-9])
    with pytest.raises(zoo.UserError, match="put the run's text back"):
        prepare_again(run, run.recipe.data, Progress())

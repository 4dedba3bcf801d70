"""``gsm-restore`` denoises files into a folder, and never harms what is there."""

import os
import subprocess
import sys
import tomllib
from pathlib import Path
from pkgutil import resolve_name

import numpy as np
import OpenImageIO as oiio
import pytest
import tifffile
from numpy.testing import assert_array_equal
from PIL import Image

from gsm_restore import main
from sklearn_gsm import GSMDeconvolver, GSMDenoiser

RAMP = np.add.outer(np.linspace(60, 120, 48), np.linspace(0, 70, 64))


@pytest.fixture(autouse=True)
def _in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def save(rng):
    """Return a function that saves the ramp with noise of sigma 10 under each name."""

    def save(*names):
        for name in names:
            Path(name).parent.mkdir(parents=True, exist_ok=True)
            noisy = rng.normal(RAMP, 10).round().astype(np.uint8)
            Image.fromarray(noisy).save(name, quality=100)

    return save


def run(line):
    return main([*line.split(), "--jobs", "1"])


def read(name):
    image = oiio.ImageBuf(name)
    return image.get_pixels(image.nativespec().format).squeeze()


def files(folder="."):
    paths = (path for path in Path(folder).rglob("*") if path.is_file())
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in paths}


def test_the_installed_script_is_this_function():
    text = (Path(__file__).parents[2] / "pyproject.toml").read_text("utf-8")
    assert (
        resolve_name(tomllib.loads(text)["project"]["scripts"]["gsm-restore"]) is main
    )


def test_a_folder_is_denoised_with_its_subfolders(save, capsys):
    names = {"a.png", "b.JPG", "day 2/a.tif"}
    save(*(f"in/{name}" for name in names), "in/.hidden.png", "in/.cache/a.png")
    Path("in/notes.txt").write_text("Not an image.")
    Path("in/day 2/loop").symlink_to("..")
    before = files("in")
    assert run("in in/a.png --output new/out") == 0
    assert set(files("new/out")) == names
    assert files("in") == before
    for name in names:
        assert np.std(read(f"new/out/{name}") - RAMP) < 3
    printed = capsys.readouterr()
    assert "notes.txt" in printed.out
    assert "3/3" in printed.err
    assert os.stat("new/out/a.png").st_mode == os.stat("in/a.png").st_mode


def test_the_noise_is_printed_for_each_file(save, capsys):
    save("a.png")
    run("a.png -o out")
    name, noise = capsys.readouterr().out.strip().split(": ", 1)
    assert name == "a.png"
    assert float(noise.split()[1].strip(",")) == pytest.approx(10, rel=0.1)


def test_the_result_is_the_estimator_s_rounded_and_clipped(rng):
    stars = 50_000 * (rng.random((3, 48, 64)) < 0.03)  # The result rings around them.
    noisy = (stars + rng.normal(200, 30, stars.shape)).astype("u2")
    tifffile.imwrite("a.tif", noisy, imagej=True)
    assert run("a.tif -o out --sigma 2500 --method wavelet") == 0
    [expected] = GSMDenoiser(2500, "wavelet").transform(["a.tif"])
    assert expected.min() < 0
    assert_array_equal(tifffile.imread("out/a.tif"), expected.round().clip(0, 65535))


def test_alpha_is_unchanged(rng):
    noisy = rng.normal(RAMP[..., None], 10, (48, 64, 4)).astype(np.uint8)
    Image.fromarray(noisy).save("a.png")
    run("a.png -o out")
    with Image.open("out/a.png") as image:
        assert_array_equal(image.getchannel("A"), noisy[..., 3])
        assert np.std(image.getchannel("R") - RAMP) < 3


def test_bad_files_are_named_and_do_not_stop_the_others(save, capsys):
    save("in/a.png", "in/b.gif", "in/z.png")
    Path("in/cut.png").write_bytes(Path("in/a.png").read_bytes()[:500])
    Path("in/empty.tif").touch()
    assert run("gone.png in -o out") == 1
    assert set(files("out")) == {"a.png", "z.png"}
    summary = capsys.readouterr().err.split("4 of 6 files failed:")[1]
    assert summary.split() == ["gone.png", "in/b.gif", "in/cut.png", "in/empty.tif"]


@pytest.mark.parametrize(
    "line",
    [
        "in -o in",
        "in/a.png -o in/missing/..",
        "in -o linked_folder",
        "in -o symbolic",
        "in -o hard",
        "symbolic/a.png -o in",
        "in/a.png in/sub/b.png other/b.png -o in/sub",
        "in/a.png in/sub/a.png -o out",
        "in in/sub -o out",
    ],
)
@pytest.mark.parametrize("flag", ["", "--overwrite"])
def test_a_clash_of_names_is_refused_before_any_work(save, capsys, line, flag):
    save("in/a.png", "in/sub/a.png", "in/sub/b.png", "other/b.png")
    Path("linked_folder").symlink_to("in")
    for folder, link in [("symbolic", os.symlink), ("hard", os.link)]:
        os.mkdir(folder)
        link(Path("in/a.png").resolve(), f"{folder}/a.png")
    before = files()
    with pytest.raises(SystemExit, match="2"):
        run(f"{line} {flag}")
    assert "would" in capsys.readouterr().err
    assert files() == before


def test_an_output_folder_inside_the_input_is_neither_read_nor_replaced(save):
    save("in/a.png")
    assert run("in -o in/out") == 0
    before = files()
    assert run("in -o in/out") == 0
    with pytest.raises(SystemExit, match="2"):
        run("in -o in/out --overwrite --sigma 1")
    assert files() == before
    assert set(before) == {"in/a.png", "in/out/a.png"}


def test_an_existing_output_is_replaced_only_on_request(save, capsys):
    save("a.png", "out/a.png")
    before = files()
    assert run("a.png -o out") == 0
    assert "--overwrite" in capsys.readouterr().out
    assert files() == before
    assert run("a.png -o out --overwrite") == 0
    assert np.std(read("out/a.png") - RAMP) < 3


@pytest.mark.parametrize(("error", "status"), [(KeyboardInterrupt, 130), (OSError, 1)])
def test_a_write_that_is_cut_short_leaves_no_trace(save, monkeypatch, error, status):
    def write_half(path, data):
        path.write_text("half")
        raise error

    save("in/a.jpg", "out/a.jpg")
    before = files()
    monkeypatch.setattr(Path, "write_bytes", write_half)
    assert run("in -o out --overwrite") == status
    assert files() == before


def test_the_next_run_clears_up_after_a_killed_one(save, monkeypatch):
    save("a.png", "b.png")
    with monkeypatch.context() as killed:
        killed.setattr(Path, "replace", lambda *_: None)
        killed.setattr(Path, "unlink", lambda *_: None)
        run("a.png b.png -o out --sigma 0")
    assert [Path(name).suffix for name in files("out")] == [".partial"] * 2
    run("a.png -o out --sigma 0")
    assert len(files("out")) == 2  # Another command may still be writing b.png.
    run("b.png -o out --sigma 0")
    assert set(files("out")) == {"a.png", "b.png"}


def test_a_folder_that_cannot_be_written_is_refused_at_once(save, monkeypatch, capsys):
    def refuse(**_):
        raise PermissionError(13, "Permission denied")

    save("a.png")
    # Permissions don't bind the superuser, so the system's answer is imitated.
    monkeypatch.setattr("sklearn_gsm._command.destinations.TemporaryFile", refuse)
    with pytest.raises(SystemExit, match="2"):
        run("a.png -o out")
    assert "out can't be written to" in capsys.readouterr().err


def test_ctrl_c_during_the_imports_prints_nothing():
    Path("numpy.py").write_text("import signal; signal.raise_signal(signal.SIGINT)")
    root = str(Path(__file__).parents[2])
    script = (
        f"import sys; sys.path.insert(1, {root!r}); import gsm_restore as g; g.main()"
    )
    result = subprocess.run([sys.executable, "-c", script], capture_output=True)
    assert (result.returncode, result.stderr) == (130, b"")


@pytest.mark.parametrize(
    ("line", "word"),
    [
        ("a.png -o out --sigma -1", "sigma"),
        ("a.png -o out --jobs 0", "jobs"),
        ("a.png -o a.png", "exists"),
        ("a.png --output=", "empty"),
        ("empty -o out", "no image"),
        ("a.png -o out --offset 100", "need --gain"),
        ("a.png -o out --gain 2 --sigma 1", "--read-noise"),
        ("a.png -o out --gain 0", "--gain must be positive"),
        ("a.png -o out --dtype complex", "--dtype"),
    ],
)
def test_bad_arguments_are_refused_before_any_work(save, capsys, line, word):
    save("a.png")
    os.mkdir("empty")
    with pytest.raises(SystemExit, match="2"):
        main(line.split())
    assert word in capsys.readouterr().err.splitlines()[-1]
    assert not Path("out").exists()


def test_a_psf_is_undone_and_never_overwritten(save, capsys):
    save("a.png", "out/a.png")
    np.savetxt("psf.csv", np.eye(3), delimiter=",")
    assert run("a.png --psf psf.csv -o sharp") == 0
    [expected] = GSMDeconvolver(np.eye(3)).transform(["a.png"])
    assert_array_equal(read("sharp/a.png"), expected.round())
    before = files()
    for options, message in {
        "--psf out/a.png --overwrite": "would replace",
        "--psf absent.png": "absent.png",
        "--psf psf.csv --method wavelet": "--method patch",
    }.items():
        with pytest.raises(SystemExit):
            run(f"a.png -o out {options}")
        assert message in capsys.readouterr().err
    assert files() == before

"""Wrote `format-1.tar.xz`, which stands for the folders that users keep.

If a test of that file fails, mend the reader. Only a new format gets a new file.
"""

import shutil
import signal
import subprocess
import sys
import tarfile
import tempfile
import time
from pathlib import Path

ARCHIVE = Path(__file__).with_name("format-1.tar.xz")
NETWORK = ["--channels=2", "--layers=1", "--image-size=8", "--batch-size=16"]
SETTINGS = [*NETWORK, "--data-fraction=0.0016", "--alpha-lr=0.01"]
SEARCH = ["search", *SETTINGS, "--epochs=6"]
TRAINING = [*NETWORK, "--epochs=2", "--holdout=0.04"]


def write(root):
    def start(*arguments):
        return subprocess.Popen([sys.executable, "-m", "beta_darts_jax", *arguments], cwd=root)

    for arguments in (
        [*SEARCH, "--out=finished"],
        ["train", "finished", *TRAINING],
        ["compare", *SEARCH[1:], "--methods=beta-darts++", "--no-control", "--seeds=1", "--out=."],
        ["search", *SETTINGS, "--method=cnas", "--epochs=5", "--samples=3", "--out=cnas"],
    ):
        assert start(*arguments).wait() == 0
    for unneeded in list(root.rglob("checkpoints")):
        shutil.rmtree(unneeded)
    for figure in root.rglob("*.png"):
        figure.unlink()

    with start(*SEARCH, "--out=interrupted", "--checkpoint-seconds=0") as process:
        while process.poll() is None and not any(root.glob("interrupted/*/checkpoints/10*")):
            time.sleep(0.01)
        process.send_signal(signal.SIGTERM)


def anonymous(member):
    return member.replace(uid=0, gid=0, uname="", gname="", mtime=0, deep=False)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        write(Path(folder))
        with tarfile.open(ARCHIVE, "w:xz") as archive:
            archive.add(folder, ".", filter=anonymous)

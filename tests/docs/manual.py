"""The README and the pages of `docs/`, read as steps to follow."""

import dataclasses
import re
import shlex
from pathlib import Path

import beta_darts_jax as bd

ROOT = Path(__file__).parents[2]
PROGRAM = r"beta-darts|python experiments/\S+"

NOT_RUN = {
    r"^python3 -m venv|^pip install|^\. \.venv/": "needs a package index; `.ci/run` installs",
    r"^pytest": "is these tests",
    r"--cluster slurm": "needs Slurm; tests/runs/test_cluster.py submits local jobs",
    r"--distributed|--coordinator": "needs several hosts; tests/runs/ joins local processes",
    r"experiments/speed/run\.py": "needs PyTorch, an idle machine and up to an hour",
}
"""The only commands that no test runs, and why. Their arguments are still checked."""


@dataclasses.dataclass(frozen=True)
class Command:
    text: str

    @property
    def is_run(self):
        return not any(re.search(pattern, self.text) for pattern in NOT_RUN)

    @property
    def words(self):
        """From our program on, without a launcher such as `srun`. Empty for other programs."""
        ours = re.search(rf"(?:^| )((?:{PROGRAM})(?: .*)?)$", self.text)
        return shlex.split(ours[1], comments=True) if ours else []


@dataclasses.dataclass(frozen=True)
class Snippet:
    code: str


@dataclasses.dataclass(frozen=True)
class Page:
    path: Path

    @property
    def text(self):
        return self.path.read_text("utf-8")

    @property
    def prose(self):
        return re.sub(r"(?s)```.*?```", "", self.text)

    @property
    def steps(self):
        """Its commands and snippets in order, from blocks and from running text."""
        steps = []
        for language, block, span in re.findall(r"(?s)```(\w*)\n(.*?)```|`([^`]+)`", self.text):
            if span:
                command = " ".join(span.split())
                # The program and one word, as in `beta-darts train`, is only a name.
                if re.match(r"beta-darts \S+ |python experiments/", command):
                    steps.append(Command(command))
            elif language == "python":
                steps.append(Snippet(block))
            elif language in ("sh", "bash"):
                lines = re.split("\n|&&", block.replace("\\\n", " "))
                parts = (line.strip().removeprefix(".venv/bin/") for line in lines)
                steps += [Command(part) for part in parts if part and not part.startswith("#")]
            elif re.search(rf"(?m)^[\s$>]*({PROGRAM}|import \w+|from \S+ import)( |$)", block):
                raise ValueError(f"{self.path}: mark this block as sh or python:\n{block}")
        return steps

    @property
    def commands(self):
        return [step for step in self.steps if isinstance(step, Command)]

    @property
    def snippets(self):
        return [step for step in self.steps if isinstance(step, Snippet)]

    @property
    def anchors(self):
        """As GitHub makes them."""
        headings = re.findall(r"(?m)^#+ (.*)", self.prose)
        return {re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings}


def searches_of(config):
    """Those that a `search` or a `compare` command stands for."""
    is_grid = isinstance(config, bd.CompareConfig)
    return [each.config for each in config.variants()] if is_grid else [config]


PAGES = {path.stem: Page(path) for path in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]}


def write_extensions():
    """The file that the examples of the page on extending form."""
    Path("mine.py").write_text("\n".join(s.code for s in PAGES["extending"].snippets), "utf-8")

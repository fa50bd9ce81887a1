import base64
import html.parser
import struct
import subprocess
import sys
from xml.etree import ElementTree

import pytest
from tensorboardX.proto.event_pb2 import Event

import beta_darts_jax as bd
from beta_darts_jax.records.results import Status


class Page(html.parser.HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.links, self.text = set(), [], ""
        self.feed(path.read_text("utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.links += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.text += data

    def picture_texts(self):
        sources = (link.partition(",")[2] for link in self.links if link.startswith("data:"))
        return [" ".join(ElementTree.XML(base64.b64decode(each)).itertext()) for each in sources]


def test_the_page_is_self_contained_needs_no_jax_and_keeps_labels_as_text(compared, snapshot):
    before = snapshot(compared)
    script = (
        "import sys; from beta_darts_jax.cli.main import main;"
        "assert main() == 0 and 'jax' not in sys.modules"
    )
    command = [sys.executable, "-W", "error::RuntimeWarning", "-c", script, "report", str(compared)]
    printed = subprocess.check_output(command, text=True)
    page = Page(compared / "report" / "report.html")

    assert printed.strip() == str(compared / "report" / "report.html")
    assert all(link.startswith(("data:", "#")) for link in page.links)
    assert not page.tags & {"b", "script", "link"} and "=<b>$\\own_" in page.text
    for text in ("too few seeds to tell", "no benchmark row", "diverged", "running", "83.69"):
        assert text in page.text
    accuracy, *others = page.picture_texts()
    assert "=<b>$\\own_" in accuracy and "ImageNet16-120 valid" in accuracy
    for text in ("criterion 3", "median of α", "cell f", "mine", "‖β‖"):
        assert any(text in picture for picture in others)
    assert {path.suffix for path in (compared / "report" / "tables").iterdir()} == {
        ".md",
        ".csv",
        ".tex",
    }
    assert before.items() <= snapshot(compared).items()


def test_figure_files_and_tensorboard_scalars(write_search, tmp_path):
    folder = write_search(tmp_path / "search", "../darts", [["111111", "333333"]])
    for _ in range(2):
        bd.report(folder, tmp_path / "out", figure_formats=["pdf"], tensorboard=True)

    assert (tmp_path / "out" / "figures" / "accuracy.pdf").read_bytes().startswith(b"%PDF")
    (events,) = (tmp_path / "out" / "tensorboard").glob("*/seed-0/*")
    content, scalars = events.read_bytes(), {}
    while content:
        (length,) = struct.unpack_from("<Q", content)
        event, content = Event.FromString(content[12 : 12 + length]), content[16 + length :]
        scalars |= {(value.tag, event.step): value.simple_value for value in event.summary.value}
    assert scalars["train_loss", 2] == 0.5 and scalars["parameter_free", 1] == 6
    assert scalars["benchmark/cifar10_valid", 2] == pytest.approx(90.2, abs=0.01)


def test_folders_with_nothing_to_report_are_refused(write_search, tmp_path):
    (tmp_path / "empty").mkdir()
    write_search(tmp_path / "begun", "darts", [[]], {0: Status.RUNNING})
    for name, message in {"absent": "not a folder", "empty": "no search", "begun": "saved"}.items():
        with pytest.raises(bd.UserError, match=message):
            bd.report(tmp_path / name)
        assert not (tmp_path / name / "report").exists()

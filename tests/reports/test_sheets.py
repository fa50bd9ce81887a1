import csv
import io

from markdown_it import MarkdownIt

from beta_darts_jax.reports.sheets import Sheet, Spread

TEXTS = ["=1+1", "|a~0|+|b_c~1|", "<b>[red]*x*[/red] &amp; `y` :smile:", r"50% \input{a} $#^--"]
SHEET = Sheet("Title", ["Name", "Two\nlines"], [[text, Spread(-1.5, 0.25)] for text in TEXTS])


def test_text_stays_text_in_the_terminal_and_in_markdown():
    tokens = MarkdownIt().enable("table").parse(SHEET.markdown())
    inline = [token.children for token in tokens if token.children]
    plain = [parts[0].content for parts in inline if [part.type for part in parts] == ["text"]]
    for text in TEXTS:
        assert text in plain and text in SHEET.text()


def test_a_csv_has_plain_numbers_and_no_formulas():
    rows = list(csv.DictReader(io.StringIO(SHEET.csv().encode().decode("utf-8-sig"))))
    assert [row["Name"] for row in rows] == ["'=1+1", *TEXTS[1:]]
    assert rows[0] == {"Name": "'=1+1", "Two lines: mean": "-1.5", "Two lines: std": "0.25"}


def test_latex_has_no_commands_from_users():
    latex = SHEET.latex()
    assert r"50\% \textbackslash{}input\{a\} \$\#\textasciicircum{}{-}- & " in latex
    assert r"\textbar{}b\_c\textasciitilde{}1" in latex and latex.isascii()


def test_a_mean_is_never_taken_over_only_the_known_values():
    assert Spread.of([1.0, None, 3.0]) is None and Spread.of([]) is None
    assert str(Spread.of([1.0, 2.0, 3.0])) == "2.00 ± 1.00" and str(Spread.of([1.0])) == "1.00"

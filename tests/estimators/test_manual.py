"""The examples of the manual's pages on estimators print what their comments say."""

import re
from pathlib import Path

import pytest


@pytest.mark.parametrize("page", ["estimators.md", "model.md"])
def test_the_printed_output(page, capsys):
    text = (Path(__file__).parents[2] / "docs" / page).read_text("utf-8")
    code = "".join(re.findall(r"```python\n(.*?)```", text, re.DOTALL))
    exec(code, {})
    expected = re.findall(r"^print\(.*\) +# (.*)$", code, re.MULTILINE)
    assert expected
    assert capsys.readouterr().out.splitlines() == expected

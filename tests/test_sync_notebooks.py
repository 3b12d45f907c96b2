"""`make notebooks` follows the scripts, and never overwrites an edit to a notebook."""

import subprocess

import pytest

from tools.sync_notebooks import cells, sync


def edit(path, old, new):
    path.write_text(path.read_text().replace(old, new))


@pytest.fixture
def chapter(tmp_path):
    (tmp_path / "one.py").write_text("# %%\nweight = 1\n")
    sync(tmp_path)
    return tmp_path / "one.py", tmp_path / "one.ipynb"


def test_a_notebook_follows_each_edit_of_its_script(chapter):
    script, notebook = chapter
    for weight in (2, 3):
        script.write_text(f"# %%\nweight = {weight}\n")
        sync(script.parent)
        assert cells(notebook) == [("code", f"weight = {weight}", [])]


def test_an_edited_notebook_is_kept_unless_git_has_it(chapter):
    script, notebook = chapter
    edit(notebook, "weight = 1", "weight = 100")
    with pytest.raises(SystemExit, match="edits that its script lacks: one.ipynb"):
        sync(script.parent)
    assert cells(notebook) == [("code", "weight = 100", [])]

    git = ["git", "-C", script.parent, "-c", "user.name=test", "-c", "user.email=test@example.org"]
    for command in (["init"], ["add", notebook.name], ["commit", "--message", "Test"]):
        subprocess.run([*git, *command], check=True, capture_output=True)
    sync(script.parent)
    assert cells(notebook) == [("code", "weight = 1", [])]

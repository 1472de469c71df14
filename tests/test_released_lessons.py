"""The notebooks, problem sets and examples of release 0.2.0 run on today's library.

A learner's copies are never updated. Here they run with no kernel, and with small numbers.
"""

import ast
import linecache
import re
from pathlib import Path

import jupytext
import pytest
from released.shrink import SHRINK
from solutions import solve

RELEASED = Path(__file__).with_name("released")


def each(folder, pattern):
    paths = sorted((RELEASED / folder).glob(pattern))
    return pytest.mark.parametrize("source", paths, ids=lambda path: path.stem)


def run_cell(code, name, variables):
    """Run a cell as a kernel would, and render the value that it ends with."""
    linecache.cache[name] = (len(code), None, code.splitlines(keepends=True), name)
    tree = ast.parse(code)
    last = tree.body.pop() if tree.body and isinstance(tree.body[-1], ast.Expr) else None
    exec(compile(tree, name, "exec"), variables)
    if last:
        value = eval(compile(ast.Expression(last.value), name, "eval"), variables)
        assert getattr(value, "_repr_mimebundle_", value.__repr__)()


def run_all(notebook, name):
    variables = {"__name__": "__main__"}
    for index, cell in enumerate(notebook.cells):
        if cell.cell_type == "code":
            run_cell(cell.source, f"<{name}, cell {index}>", variables)
    return variables


def write_published_model(folder):
    """Lesson 14's download, laid out as it is on the hub, with a tiny network."""
    from diffusers import DDPMScheduler, UNet2DModel

    UNet2DModel(
        sample_size=32,
        block_out_channels=(8,),
        down_block_types=("DownBlock2D",),
        up_block_types=("UpBlock2D",),
        layers_per_block=1,
        norm_num_groups=4,
        add_attention=False,
    ).save_pretrained(folder)
    DDPMScheduler().save_pretrained(folder)


@pytest.mark.slow
@each("notebooks", "*.py")
def test_a_released_notebook_runs_and_its_solutions_pass(source, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    text, number = source.read_text(encoding="utf-8"), source.stem.split("_")[0]
    for large, small in SHRINK.get(number, {}).items():
        assert large in text
        text = text.replace(large, small)
    notebook = jupytext.reads(text, fmt="py:percent")
    assert solve(notebook) or source.stem == "playground"
    if number == "14":
        write_published_model("published")
    variables = run_all(notebook, source.stem)
    if number == "14":  # it passes over a model that it cannot open
        assert variables["twin_gap"] < 1e-2


@pytest.mark.slow
@each("problems", "[0-9]*.py")
def test_a_released_problem_sets_solutions_pass_its_tests(source):
    parts = source.with_name("opening.py"), source
    text = "\n".join(part.read_text(encoding="utf-8") for part in parts)
    run_all(jupytext.reads(text, fmt="py:percent"), source.stem)


def test_the_examples_of_the_released_docs_run():
    text = (RELEASED / "examples.md").read_text(encoding="utf-8")
    examples = re.findall(r"```python\n(.*?)```", text, re.DOTALL)
    assert len(examples) == 4
    for example in examples:
        exec(example, {})

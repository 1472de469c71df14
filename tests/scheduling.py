"""A pytest plugin: which tests `--quick` leaves out, and how workers share the rest."""

import inspect
import os
import re
from functools import cache
from pathlib import Path

import pytest

TESTS = Path(__file__).parent
STARTS_A_PROCESS = re.compile(
    r"subprocess\.(run|call|check_|Popen)|playwright\(|NotebookClient\(|KernelManager\(|start_\w*kernel\("
)

if "PYTEST_XDIST_WORKER" in os.environ:  # before torch is imported; kernels inherit it
    os.environ["OMP_NUM_THREADS"] = "1"


def pytest_addoption(parser):
    parser.addoption("--quick", action="store_true", help="leave out the slow tests")


def pytest_configure(config):
    config.addinivalue_line("markers", "slow: takes seconds, so --quick leaves it out")
    config.addinivalue_line("markers", "xdist_group: stays on one worker")
    if config.option.quick and config.option.durations is None:
        config.option.durations = 5  # the candidates for the mark


@cache
def read(helper):
    """The source of a function or class in tests/, and the others there that it names."""
    module = inspect.getmodule(helper)
    if not Path(getattr(module, "__file__", None) or "").is_relative_to(TESTS):
        return "", []
    source = inspect.getsource(helper)
    named = (vars(module).get(name) for name in re.findall(r"\w+", source))
    return source, [thing for thing in named if inspect.isfunction(thing) or inspect.isclass(thing)]


def starts_a_process(functions):
    """Whether these functions do, or any helper in tests/ that they lead to."""
    waiting, seen = list(functions), set()
    while waiting:
        if (function := waiting.pop()) not in seen:
            seen.add(function)
            source, helpers = read(function)
            if STARTS_A_PROCESS.search(source):
                return True
            waiting += helpers
    return False


def mark(item):
    """Mark a test as slow, and as part of its file's group, where its code shows that it is."""
    if isinstance(item, pytest.Function):
        fixtures = [found[-1] for found in item._fixtureinfo.name2fixturedefs.values()]
        shares = any(fixture.scope == "module" for fixture in fixtures)  # since it is costly
        slow = shares or starts_a_process([item.function, *(fixture.func for fixture in fixtures)])
    else:  # one of nbval's cells
        slow = shares = True
    if slow:
        item.add_marker("slow")
    if shares:
        item.add_marker(pytest.mark.xdist_group(item.path.stem))


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config, items):
    for item in items:
        mark(item)
    slow = [item for item in items if item.get_closest_marker("slow")]
    quick = [item for item in items if not item.get_closest_marker("slow")]
    if config.option.quick:
        config.hook.pytest_deselected(items=slow)
        items[:] = quick
    elif "PYTEST_XDIST_WORKER" in os.environ:  # the long jobs first, and the short fill the gaps
        items[:] = sorted(slow, key=lambda item: not item.get_closest_marker("xdist_group")) + quick

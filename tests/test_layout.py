"""The rules of the package's layout that the import layers do not cover."""

import re
from graphlib import TopologicalSorter

import grimp

from .support import ROOT


def test_no_files_import_each_other_in_a_circle():
    graph = grimp.build_graph("runtime_train", cache_dir=None)
    imports = {m: graph.find_modules_directly_imported_by(m) for m in graph.modules}
    assert len(list(TopologicalSorter(imports).static_order())) == len(graph.modules)


def test_only_the_trainers_and_the_check_for_a_loop_read_the_call_stack():
    readers = {
        path.relative_to(ROOT / "runtime_train").as_posix()
        for path in (ROOT / "runtime_train").rglob("*.py")
        if re.search(r"_getframe|walk_stack|currentframe", path.read_text())
    }
    assert readers == {"pytorch/loops.py", "pytorch/trainers/callers.py"}

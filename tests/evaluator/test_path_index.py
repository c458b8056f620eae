"""The index of a store's paths, which each commit's index takes its answers from."""

from hypothesis import given
from hypothesis import strategies as st

from l2mac_tui.evaluator.path_index import PathIndex
from l2mac_tui.evaluator.tree import folder_of

PATHS = st.sampled_from(["a.py", "b.md", "x/a.py", "x/b.md", "x/c.py", "y/a.py"])


def is_python(path):
    return path.endswith(".py")


def answers(index):
    return index.matching(is_python), index.grouped(folder_of)


@given(st.lists(st.lists(PATHS)))
def test_reused_answers_equal_fresh_ones_and_leave_the_earlier_ones_alone(commits):
    indexes = [PathIndex({})]
    for paths in commits:
        answers(indexes[-1])
        indexes.append(PathIndex(dict.fromkeys(paths), indexes[-1]))
    for paths, index in zip(commits, indexes[1:], strict=True):
        assert answers(index) == answers(PathIndex(dict.fromkeys(paths)))


def test_only_new_paths_are_looked_at():
    seen = []

    def is_wanted(path):
        seen.append(path)
        return True

    earlier = PathIndex(dict.fromkeys(["a", "b", "c"]))
    earlier.matching(is_wanted)
    seen.clear()
    assert PathIndex(dict.fromkeys(["a", "c", "d"]), earlier).matching(is_wanted) == ["a", "c", "d"]
    assert seen == ["d"]

import pytest

from jegal.cli.options import show
from jegal.evaluation.scores import Scores, score_table


@pytest.mark.parametrize("task", ["retrieval_r10_matched", "retrieval_r10"])
def test_a_group_stands_beside_its_own_chance_under_its_whole_name(capsys, task):
    name = "[bold]" + "recordings/" * 9 + "é"
    scores = Scores(
        model="m",
        split="test",
        split_by="speaker",
        synthetic=True,
        coverage={},
        metrics={task: 50.0, f"{task}_chance": 5.0},
        by={name: {"metrics": {task: 91.0, f"{task}_chance": 83.3}, "intervals": {}}},
    )
    show(score_table(scores))
    printed = capsys.readouterr().out
    assert all(part in printed for part in ("91.0", "83.3", "[bold]", "é"))

"""`make gpu` keeps the other parts' rows when one fails. .ci/gpu-check runs the real parts."""

import sys

from benchmarks.gpu import Part, run_all


def part(name, then="", seconds=600):
    code = f"""import json, os, signal
with open(os.environ["JEGAL_GPU_ROWS"], "a") as file:
    for line in ({{"heading": "A device"}}, *({{"row": ["{name} row", n, ""]}} for n in "12")):
        print(json.dumps(line), file=file)
{then}"""
    return Part(name, [sys.executable, "-c", code], seconds)


def test_the_table_has_the_last_of_each_row(capsys):
    assert run_all([part("a"), part("b")]) == 0
    table = capsys.readouterr().out
    assert "A device\n" in table
    assert "|---|\n| a row | 2 |  |\n| b row | 2 |  |\n\n" in table


def test_a_part_that_hangs_or_dies_loses_no_rows_and_fails_the_command(capsys):
    parts = [part("hangs", "signal.pause()", 0), part("dies", "os._exit(9)"), part("works")]
    assert run_all(parts) == 1
    table = capsys.readouterr().out
    assert "| The part `hangs` | **was stopped after" in table
    assert "| dies row | 2 |  |\n| The part `dies` | **failed with status 9** |" in table
    assert "| works row | 2 |" in table

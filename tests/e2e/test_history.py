"""The history checker, on a server that is killed again and again. HISTORY_KILLS says how often."""

import os

import pytest

from history import Transaction, check, run_history

KILLS = int(os.environ.get("HISTORY_KILLS", "5"))
A, B, C = (0, 0, 0), (0, 0, 1), (0, 1, 0)


@pytest.mark.parametrize(
    ("fault", "values", "polled"),
    [
        ("duplicated", [A, B, B], []),
        ("aborted read", [A, B, C], []),
        ("lost", [A], []),
        ("reordered", [B, A], []),
        ("another history", [A, B], [(1, B)]),
    ],
)
def test_the_checker_finds_each_fault(fault, values, polled):
    written = [Transaction("committed", {A: "p", B: "p"}), Transaction("aborted", {C: "p"})]
    with pytest.raises(AssertionError, match=fault):
        check(written, {}, {"p": list(enumerate(values))}, [{"p": polled}])


def test_no_read_is_lost_duplicated_reordered_or_aborted(server):
    def crash(_):
        server.kill()
        server.start()

    run_history(server, [crash] * KILLS)

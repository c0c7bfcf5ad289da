"""A check whose own task dies."""

import asyncio

from tests.support.bench import Bench
from truready.board import Board
from truready.checks.base import Job
from truready.core.events import Checked, Finding, Outcome


async def test_a_dead_job_fails_its_checks_and_is_started_again():
    bench = Bench("checks: [phase: a]")
    board, runs = Board(bench.judge), []

    async def flawed():
        runs.append(None)
        board.post(Checked("phase/a", Finding(Outcome.PASS)))
        if len(runs) == 1:
            raise KeyError("oops")
        await asyncio.Future()

    task = asyncio.create_task(Job(bench.policy.checks, flawed).keep_running(board))
    await board.until(lambda: "a bug in truready: KeyError" in bench.result("phase/a").reason)
    assert not bench.ready
    await board.until(lambda: bench.ready)
    task.cancel()

"""The compiled round needs no GIL, so a busy Python thread does not hold it up."""

import sys
import threading
import time

import numpy as np
import pytest
from helpers import regressor

from fastboost.boosting import builder


@pytest.mark.parametrize("policy", ["depthwise", "leafwise", "symmetric"])
def test_rounds_that_refine_sharp_cuts_go_on_while_another_thread_holds_the_gil(policy, monkeypatch):
    class WatchedLoop(builder.RoundLoop):
        def run(self, scores, first_round, rates, watched, *rest):
            rounds = first_round, np.full(60, 0.01), np.zeros(1, np.intp), *rest
            super().run(expected := scores.copy(), *rounds)
            worker = threading.Thread(target=super().run, args=(found := scores.copy(), *rounds))
            worker.start()
            while found[0, 0] == scores[0, 0]:
                time.sleep(0.0001)
            deadline = time.monotonic() + 10
            while found[0, 0] != expected[0, 0] and time.monotonic() < deadline:
                pass  # This loop keeps the GIL.
            has_finished = found[0, 0] == expected[0, 0]
            worker.join()
            assert has_finished
            return super().run(scores, first_round, rates, watched, *rest)

    monkeypatch.setattr(builder, "RoundLoop", WatchedLoop)
    X, interval = np.random.default_rng(0).random((20_000, 2)), sys.getswitchinterval()
    sys.setswitchinterval(60)
    try:
        regressor(1, tree_method="grid", grow_policy=policy, max_depth=2, n_jobs=1).fit(X, 1.0 * (X[:, 0] > 0.4))
    finally:
        sys.setswitchinterval(interval)

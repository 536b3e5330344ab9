"""Threads stand in for workers, which is quick enough to try every kind of fit on awkward layouts."""

import inspect
import pickle
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from helpers import cut, fingerprint, fits_of_every_kind
from sklearn.base import clone

from fastboost._comm import Communicator
from fastboost._params import Options
from fastboost.boosting.journal import Journal
from fastboost.data.batches import Batch, Batches
from fastboost.estimators.training import _train_on_worker
from fastboost.model.model import Model

FITS = fits_of_every_kind()
BOUNDS = [10, 10, 200, 230, 700]  # partition 1 is empty
LAYOUTS = {
    "the first is idle": [[1], [0, 2, 3, 4, 5]],
    "the second is idle": [[0, 2, 3, 4, 5], [1]],
    "one has ten rows": [[2, 4], [0], [1, 3, 5]],
}


class Lockstep(Communicator):
    """Fails unless all workers come to an exchange from the same line."""

    def __init__(self, rank, board, barrier):
        self.rank, self.size, self.board, self.barrier = rank, len(board), board, barrier

    def gather(self, item):
        caller = inspect.currentframe().f_back
        self.board[self.rank] = (caller.f_code, caller.f_lineno), pickle.dumps(item)
        self.barrier.wait()
        callers, items = zip(*self.board, strict=True)
        self.barrier.wait()
        assert len(set(callers)) == 1, callers
        return list(map(pickle.loads, items))


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("name", FITS)
def test_workers_keep_step_and_all_reach_the_model_of_one_machine(name, layout):
    (model, arguments), shares = FITS[name], LAYOUTS[layout]
    batches = [Batch("a partition", **part) for part in cut(arguments, BOUNDS)]
    board, barrier = [None] * len(shares), threading.Barrier(len(shares), timeout=15)

    def work(rank):
        table = Batches(lambda: [batches[each] for each in shares[rank]], Lockstep(rank, board, barrier), shares[rank])
        options = Options.checked(model.get_params())
        return fingerprint(Model(_train_on_worker(model._task, options, None, time.time(), [table], Journal(), 1)))

    with ThreadPoolExecutor(len(shares)) as pool:
        assert list(pool.map(work, range(len(shares)))) == [fingerprint(clone(model).fit(**arguments))] * len(shares)

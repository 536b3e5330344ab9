"""Runs Python functions on the kernels' thread pool, through the C functions that `runtime/threads.pxd` exports."""

import ctypes
import threading
import time
from ctypes import CFUNCTYPE, PYFUNCTYPE, c_char_p, c_double, c_int, c_ssize_t, c_void_p, py_object

from fastboost._kernels.runtime import threads

Task = CFUNCTYPE(None, c_void_p, c_ssize_t, c_int)
BlockTask = CFUNCTYPE(None, c_void_p, c_ssize_t, c_ssize_t, c_int)


def _exported(name, result, *arguments):
    # A CFUNCTYPE releases the GIL during the call, as the kernels do. Each callback then takes it for itself.
    capsule = threads.__pyx_capi__[name]
    signature = PYFUNCTYPE(c_char_p, py_object)(("PyCapsule_GetName", ctypes.pythonapi))(capsule)
    address = PYFUNCTYPE(c_void_p, py_object, c_char_p)(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, signature)
    return CFUNCTYPE(result, *arguments)(address)


_run_tasks = _exported("run_tasks", None, Task, c_void_p, c_ssize_t, c_int)
_run_range = _exported("run_range", None, BlockTask, c_void_p, c_ssize_t, c_ssize_t, c_ssize_t, c_int)
threads_for = _exported("threads_for", c_int, c_int, c_double)


def run_tasks(task, count, n_threads):
    """Call `task(index, thread)` for each index below `count`."""
    _run_tasks(Task(lambda job, *arguments: task(*arguments)), None, count, n_threads)


def run_blocks(task, n_items, block_size, n_threads):
    """Call `task(start, count, thread)` for each block of items."""
    _run_range(BlockTask(lambda job, *arguments: task(*arguments)), None, 0, n_items, block_size, n_threads)


def calls_on_threads(n_wanted, run, *arguments):
    """Call `run(task, *arguments)`, whose tasks wait until `n_wanted` system threads have each taken one.

    Return each task's arguments, followed by the id of its system thread. Waiting frees the core, so helpers get their
    turn on any machine. A pool whose helper was slow works alone for a moment, so a run that too few threads joined is
    repeated. The result has fewer than `n_wanted` threads only if that goes on for a minute.
    """
    calls, have_met = [], threading.Event()

    def task(*given):
        calls.append((*given, threading.get_ident()))
        if len(system_threads(calls)) >= n_wanted or not have_met.wait(1):
            have_met.set()
        time.sleep(0.001)  # so that a thread that should not take part has the chance to

    for _ in range(60):
        calls.clear()
        have_met.clear()
        run(task, *arguments)
        if len(system_threads(calls)) >= n_wanted:
            break
    return calls


def system_threads(calls):
    return {call[-1] for call in calls.copy()}

"""Runs benchmarks that compile side by side, one process each, and are then timed one at a time."""

import fcntl
import json
import multiprocessing
import signal
import tempfile
import time
import traceback
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from multiprocessing.connection import wait
from multiprocessing.synchronize import Barrier
from pathlib import Path
from threading import BrokenBarrierError
from typing import Any

Row = dict[str, Any]
LONGEST_TURN_SECONDS = 90


@dataclass
class Turns:
    folder: Path
    ready: Barrier
    has_waited: bool = False

    def wait_for_all(self) -> None:
        self.has_waited = True
        with suppress(BrokenBarrierError):
            self.ready.wait()

    @contextmanager
    def lock(self) -> Iterator[None]:
        """A job that dies or hangs gives it up."""
        with (self.folder.parent / "lock").open("w") as file:
            fcntl.flock(file, fcntl.LOCK_EX)
            signal.alarm(LONGEST_TURN_SECONDS)
            try:
                yield
            finally:
                signal.alarm(0)

    @contextmanager
    def alone(self) -> Iterator[None]:
        """Once a job: waits until every job has compiled, and then for the whole machine."""
        self.wait_for_all()
        with self.lock():
            time.sleep(0.3)  # lets the last job's work drain
            yield


Job = Callable[[Turns], Row]


def work(name: str, job: Job, turns: Turns) -> None:
    import torch
    import torch._inductor.config as inductor

    torch.set_num_threads(2)
    torch.set_grad_enabled(False)
    inductor.freezing = True
    turns.folder.mkdir()
    try:
        row = json.dumps({"workload": name, "gpu": torch.cuda.get_device_name()} | job(turns))
        print(row, flush=True)
        (turns.folder / "row.json").write_text(row)
    except Exception:  # one failure must not hold up the others
        print(f"{name} failed: {traceback.format_exc(limit=-3)}", flush=True)
        if not turns.has_waited:
            turns.wait_for_all()
    # A process that exits early disturbs the timing of the next.
    turns.wait_for_all()


def side_by_side(jobs: Mapping[str, Job]) -> list[Row]:
    """Prints each job's row, and returns those of the jobs that ended well."""
    spawn = multiprocessing.get_context("spawn")
    ready = spawn.Barrier(len(jobs), timeout=500)
    with tempfile.TemporaryDirectory() as folder:
        workers = [
            spawn.Process(target=work, args=(name, job, Turns(Path(folder, name), ready)))
            for name, job in jobs.items()
        ]
        for worker in workers:
            worker.start()
        # The first to end has either died or seen all the others finish.
        wait([worker.sentinel for worker in workers])
        ready.abort()
        for worker in workers:
            worker.join()
        return [json.loads(path.read_text()) for path in Path(folder).glob("*/row.json")]

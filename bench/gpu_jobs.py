"""Runs benchmarks that compile side by side, one process each, and are then timed one at a time."""

import json
import multiprocessing
import tempfile
import time
import traceback
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from multiprocessing.synchronize import Barrier, Lock
from pathlib import Path
from threading import BrokenBarrierError
from typing import Any

Row = dict[str, Any]


@dataclass
class Turns:
    folder: Path
    ready: Barrier
    lock: Lock
    has_waited: bool = False

    def wait_for_all(self) -> None:
        self.has_waited = True
        with suppress(BrokenBarrierError):
            self.ready.wait()

    @contextmanager
    def alone(self) -> Iterator[None]:
        """Once a job: waits until every job has compiled, and then for the whole machine."""
        self.wait_for_all()
        with self.lock:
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
    ready, lock = spawn.Barrier(len(jobs), timeout=500), spawn.Lock()
    with tempfile.TemporaryDirectory() as folder:
        workers = [
            spawn.Process(target=work, args=(name, job, Turns(Path(folder, name), ready, lock)))
            for name, job in jobs.items()
        ]
        for worker in workers:
            worker.start()
        for worker in workers:
            worker.join()
        return [json.loads(path.read_text()) for path in Path(folder).glob("*/row.json")]

"""Running tasks on Dask distributed: a local cluster on loopback, or an existing one."""

import logging
import pickle
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any
from urllib.parse import urlsplit

from qiemamba.errors import InputError, QiemambaError, import_extra
from qiemamba.parallel import cores, in_order
from qiemamba.process import reuse_freed_memory
from qiemamba.progress import note

LOOPBACK = "127.0.0.1"
PATIENCE = "120s"  # for a first worker to join


@dataclass(frozen=True)
class Cluster:
    """Where work is sent: to so many `workers`, or to a `scheduler`. With neither, it is false."""

    workers: int | None = None
    scheduler: str | None = None

    def __post_init__(self) -> None:
        if self.workers is not None and (self.scheduler or self.workers < 1):
            raise InputError("Give either --workers, of at least 1, or --scheduler.")

    def __bool__(self) -> bool:
        return bool(self.workers or self.scheduler)

    def map(
        self, function: Callable[[Any, Any], Any], shared: object, items: Iterable[Any], unit: str
    ) -> Iterator[Any]:
        """Yield `function(shared, item)` for each item, in order. `shared` is sent once."""
        distributed = import_extra("distributed", "cluster")
        sent = import_extra("cloudpickle", "cluster").dumps(shared)  # a notebook's classes too
        done = Counter[str]()
        with ExitStack() as stack:
            client = stack.enter_context(self._connect(distributed, stack))
            # Held as a task, not as scattered data, it is rebuilt if its workers die.
            held = client.submit(pickle.loads, sent, pure=False)
            ahead = max(8 * sum(client.nthreads().values()), 32)
            threads = max(cores() // self.workers, 1) if self.workers else 1
            share = Share(threads, ranks(client.nthreads()))

            def submit(item: Any) -> Any:
                return client.submit(_on_worker, function, held, item, share, pure=False)

            try:
                for worker, result in in_order(submit, items, ahead):
                    done[worker] += 1
                    yield result
            except distributed.KilledWorker as error:
                raise QiemambaError(
                    "One task killed every worker that tried it. Give the workers more memory."
                ) from error
        for worker, count in sorted(done.items()):
            note(f"Worker {worker} did {count} {unit}.")

    def _connect(self, distributed: Any, stack: ExitStack) -> Any:
        address = self.scheduler or stack.enter_context(
            distributed.LocalCluster(
                n_workers=self.workers,
                threads_per_worker=1,
                host=LOOPBACK,
                dashboard_address=f"{LOOPBACK}:0",
                worker_dashboard_address=f"{LOOPBACK}:0",
                scheduler_kwargs={"dashboard": False},
                memory_limit=None,
                preload=["torch"],  # so that all import torch at once, not one after another
                silence_logs=logging.CRITICAL,
            )
        )
        try:
            client = distributed.Client(address, timeout=10, set_as_default=False)
            client.wait_for_workers(self.workers or 1, timeout=PATIENCE)
        except (OSError, ValueError) as error:
            raise InputError(
                f"No Dask workers answer at {address}: {error}. Start `dask scheduler` and "
                "`dask worker` first, or use --workers."
            ) from error
        return client


@dataclass(frozen=True)
class Share:
    """What each worker may take of its machine."""

    threads: int
    ranks: Mapping[str, int]  # among the workers of the same machine, by address

    def card(self, address: str, cards: int) -> int:
        """Workers take a machine's GPUs in turn. One that joined late goes by its port."""
        return self.ranks.get(address, urlsplit(address).port or 0) % cards


def ranks(addresses: Iterable[str]) -> dict[str, int]:
    on_machine, found = Counter[str | None](), {}
    for address in sorted(addresses):
        machine = urlsplit(address).hostname
        found[address] = on_machine[machine]
        on_machine[machine] += 1
    return found


def _on_worker(
    function: Callable[..., Any], shared: Any, item: Any, share: Share
) -> tuple[str, Any]:
    import torch

    address = import_extra("distributed", "cluster").get_worker().address
    torch.set_num_threads(share.threads)
    reuse_freed_memory()
    if cards := torch.cuda.device_count():
        torch.cuda.set_device(share.card(address, cards))  # which "auto" and "cuda" then mean
    return address, function(shared, item)

"""Empty jobs a second, for this store and for DBOS's queue.

Each queue is filled first, and then drained by worker processes. The rate is that of the middle
four fifths of the jobs, which leaves out starting and stopping.
"""

from __future__ import annotations

import multiprocessing
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from neograph_pg import PostgresCheckpointStore

PATIENCE = 120
DBOS_APP = {"name": "bench", "application_version": "1", "log_level": "ERROR"}


def fill_ours(url: str, jobs: int) -> None:
    with PostgresCheckpointStore(url) as store, ThreadPoolExecutor(16) as senders:
        list(senders.map(lambda nth: store.submit(f"chat-{nth}", nth), range(jobs)))


def work_ours(url: str, ready: Any, ran_at: Any, threads: int) -> None:
    store = PostgresCheckpointStore(url, threads)

    def work() -> None:
        while claim := store.next_job(wait=PATIENCE):
            with claim:
                ran_at[claim.job] = time.monotonic()

    ready.wait()
    for _ in range(threads):
        threading.Thread(target=work).start()


def fill_dbos(url: str, jobs: int) -> None:
    from dbos import DBOSClient, run_dbos_database_migrations
    from sqlalchemy import create_engine

    run_dbos_database_migrations(url)
    client = DBOSClient(system_database_url=url)
    engine = create_engine(url.replace("://", "+psycopg://", 1))
    with engine.begin() as connection:
        for nth in range(jobs):
            options = {"queue_name": "jobs", "workflow_name": "job", "app_version": "1"}
            client.enqueue_in_transaction(connection, options, nth)
    engine.dispose()
    client.destroy()


def work_dbos(
    url: str, ready: Any, ran_at: Any, concurrency: int, is_async: bool
) -> None:
    from dbos import DBOS

    def job(nth: int) -> None:
        ran_at[nth] = time.monotonic()

    async def async_job(nth: int) -> None:
        job(nth)

    executor = multiprocessing.current_process().name
    DBOS(config={**DBOS_APP, "system_database_url": url, "executor_id": executor})
    DBOS.workflow(name="job")(async_job if is_async else job)
    DBOS.launch()
    ready.wait()
    DBOS.register_queue(
        "jobs", worker_concurrency=concurrency, polling_interval_sec=0.01
    )
    time.sleep(PATIENCE)


def rate(
    url: str,
    work: Callable[..., None],
    settings: dict[str, Any],
    processes: int,
    jobs: int,
) -> float:
    context = multiprocessing.get_context("spawn")
    ready, ran_at = context.Barrier(processes), context.RawArray("d", jobs)
    workers = [
        context.Process(target=work, args=(url, ready, ran_at), kwargs=settings)
        for _ in range(processes)
    ]
    deadline = time.monotonic() + PATIENCE
    for worker in workers:
        worker.start()
    try:
        while not all(ran_at):
            if time.monotonic() > deadline or any(it.exitcode for it in workers):
                raise SystemExit(
                    f"{work.__name__} with {settings} did not run every job"
                )
            time.sleep(0.2)
    finally:
        for worker in workers:
            worker.kill()
            worker.join()
    middle = sorted(ran_at)[jobs // 10 : -(jobs // 10)]
    return float((len(middle) - 1) / (middle[-1] - middle[0]))

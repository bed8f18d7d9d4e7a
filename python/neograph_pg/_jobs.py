"""The store's methods for jobs."""

from __future__ import annotations

import builtins
from typing import Any, get_args

from . import _native
from ._arguments import (
    Duration,
    choice,
    count,
    duration,
    json_text,
    maybe_text,
    text,
    texts,
)
from ._claim import Claim, maybe_claim
from ._operations import record, reply, request, run, run_async, stored
from ._records import JobInfo, JobState
from ._upkeep import Upkeep


def _job_info(it: dict[str, Any]) -> JobInfo:
    return record(JobInfo, {**it, "job": stored(it["job"], it["thread_id"])})


class Jobs(Upkeep):
    def submit(
        self, thread_id: str, job: Any, *, at: str | None = None, key: str | None = None
    ) -> str:
        """Records what is to be done to a thread, as any JSON, and returns the job's id.

        Args:
            at: The job runs only if this is the id of the latest checkpoint of the
                family's root when it first starts. Otherwise it ends as "stale".
            key: A second submit with this key on the family adds nothing, and returns
                the first job's id.
        """
        return str(run(self._submitting(thread_id, job, at, key), reply))

    async def submit_async(
        self, thread_id: str, job: Any, *, at: str | None = None, key: str | None = None
    ) -> str:
        """`submit`, without blocking the event loop. Cancelling it does not stop it."""
        submitting = self._submitting(thread_id, job, at, key)
        return str(await run_async(submitting, reply, outlives_task=True))

    def _submitting(
        self, thread_id: str, job: Any, at: str | None, key: str | None
    ) -> _native.Operation:
        return request(
            self,
            "submit",
            thread_id=text("thread_id", thread_id),
            job=json_text("job", job),
            at=maybe_text("at", at),
            key=maybe_text("key", key),
        )

    def next_job(
        self, *, prefix: str = "", ttl: Duration = 30, wait: Duration = 0
    ) -> Claim | None:
        """Claims the family of the oldest job that can run, or returns None.

            while claim := store.next_job(wait=60):
                with claim:
                    ...

        Args:
            prefix: Only jobs of threads whose ids start with this.
            ttl: How long the claim outlasts a holder that was killed or frozen.
            wait: How long to wait for a job.
        """
        return run(self._taking(prefix, ttl, wait), maybe_claim)

    async def next_job_async(
        self, *, prefix: str = "", ttl: Duration = 30, wait: Duration = 0
    ) -> Claim | None:
        """`next_job` on no executor thread. Cancelling it loses no job.

        Enter the claim with `async with`.
        """
        return await run_async(self._taking(prefix, ttl, wait), maybe_claim)

    def _taking(self, prefix: str, ttl: Duration, wait: Duration) -> _native.Operation:
        return request(
            self,
            "next_job",
            prefix=text("prefix", prefix),
            ttl=duration("ttl", ttl),
            wait=duration("wait", wait),
        )

    def jobs(
        self,
        thread_id: str | None = None,
        *,
        prefix: str = "",
        state: JobState | None = None,
        after: tuple[str, str] | None = None,
        limit: int = 100,
    ) -> builtins.list[JobInfo]:
        """One page of jobs, by thread and then in order. Ended ones are listed for a week.

        `after` is the `thread_id` and `job_id` of the last job of the page before.
        """
        if state is not None:
            choice("state", state, *get_args(JobState))
        page = self._ask(
            "jobs",
            thread_id=maybe_text("thread_id", thread_id),
            prefix=text("prefix", prefix),
            state=state,
            after=None if after is None else texts("after", after),
            limit=count("limit", limit),
        )
        return [_job_info(job) for job in page]

    def job(self, thread_id: str, job_id: str) -> JobInfo | None:
        """One job. Its `state` tells the sender whether it ran, or was stale."""
        return next(map(_job_info, self._on_job("jobs", thread_id, job_id)), None)

    def retry_job(self, thread_id: str, job_id: str) -> bool:
        """Queues a job that was set aside, or ends its delay. False if it has neither."""
        return bool(self._on_job("retry_job", thread_id, job_id))

    def cancel_job(self, thread_id: str, job_id: str) -> bool:
        """Ends a job, and says whether it was open. Its worker loses the claim."""
        return bool(self._on_job("cancel_job", thread_id, job_id))

    def _on_job(self, method: str, thread_id: str, job_id: str) -> Any:
        return self._ask(
            method,
            thread_id=text("thread_id", thread_id),
            job_id=text("job_id", job_id),
        )

//! `neograph-pg jobs`.

use neograph_pg::{JobInfo, JobQuery, Json, Storage, Store};
use serde::Serialize;

use crate::args::{self, JobChange, OneJob};
use crate::failure::{Exit, Outcome};
use crate::listing::Column::{self, Left, Right};
use crate::listing::{self, Listing};
use crate::server::Server;
use crate::{output, text};

/// How many characters of a job the table shows. `--json` has all of it.
const SHOWN: usize = 60;

struct Jobs {
    store: Store,
    query: JobQuery,
}

impl Listing for Jobs {
    type Item = JobInfo;

    const COLUMNS: &[Column] = &[
        Left("THREAD"),
        Left("JOB"),
        Left("STATE"),
        Right("ATTEMPTS"),
        Left("SUBMITTED (UTC)"),
        Left("CONTENT"),
    ];

    fn fetch(&self, last: Option<&JobInfo>, limit: usize) -> Outcome<Vec<JobInfo>> {
        let mut query = JobQuery {
            limit,
            ..self.query.clone()
        };
        if let Some(last) = last {
            query.after = Some((last.thread_id.clone(), last.job_id.clone()));
        }
        Ok(self.store.jobs(query).wait()?)
    }

    fn next_page(&self, last: &JobInfo) -> String {
        let after = listing::option("--after", &last.thread_id);
        format!("--after-job={} {after}", last.job_id)
    }

    fn cells(&self, job: &JobInfo, _: Option<&JobInfo>) -> Vec<String> {
        let content = job.job.as_ref().map_or("-", Json::as_str);
        vec![
            job.thread_id.clone(),
            job.job_id.clone(),
            job.state.as_str().to_owned(),
            job.attempts.to_string(),
            text::time(job.submitted_at),
            match content.char_indices().nth(SHOWN) {
                Some((end, _)) => format!("{}...", &content[..end]),
                None => content.to_owned(),
            },
        ]
    }

    fn json(job: &JobInfo) -> Outcome<impl Serialize> {
        listing::with_json_member(job, "job", job.job.as_ref())
    }
}

pub fn run(server: &Server, args: args::Jobs) -> Outcome {
    if let Some(asked) = args.change {
        return change(server, &asked);
    }
    let query = JobQuery {
        thread_id: args.thread,
        prefix: args.prefix.unwrap_or_default(),
        state: args.state,
        after: args.after.zip(args.after_job),
        ..JobQuery::default()
    };
    let store = server.reader()?;
    listing::print(&Jobs { store, query }, &args.page)
}

fn change(server: &Server, asked: &JobChange) -> Outcome {
    let (JobChange::Retry(OneJob { thread, job }) | JobChange::Cancel(OneJob { thread, job })) =
        asked;
    server.checked_reader()?;
    let store = server.writer(Storage::default())?;
    let (call, done) = match asked {
        JobChange::Retry(_) => (store.retry_job(thread, job), "retried"),
        JobChange::Cancel(_) => (store.cancel_job(thread, job), "cancelled"),
    };
    if call.wait()? {
        return output::line(format!("The job was {done}."));
    }
    let query = JobQuery {
        thread_id: Some(thread.clone()),
        job_id: Some(job.clone()),
        ..JobQuery::default()
    };
    Err(
        match store
            .jobs(query)
            .wait()?
            .first()
            .map(|it| it.state.as_str())
        {
            Some(state) => Exit::Failed.because(format!("the job cannot be {done}: it is {state}")),
            None => Exit::NotFound.because(format!("thread {thread:?} has no job {job:?}")),
        },
    )
}

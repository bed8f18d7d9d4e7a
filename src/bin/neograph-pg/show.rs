//! `neograph-pg show`.

use crate::args::Show;
use crate::failure::{Exit, Failure, Outcome};
use crate::server::Server;
use crate::{lookup, output};

pub fn run(server: &Server, args: Show) -> Outcome {
    let (store, thread_id) = (server.reader()?, &args.thread);
    let checkpoint = match &lookup::checkpoint(&store, thread_id, args.checkpoint.as_deref())? {
        Some(id) => {
            let found = store.load_in_thread(thread_id, id).wait()?;
            found.ok_or_else(|| Failure::no_checkpoint(thread_id, id))?
        }
        None => {
            let found = store.load_latest(thread_id).wait()?;
            found.ok_or_else(|| Failure::no_thread(thread_id))?
        }
    };
    let (id, state) = (&checkpoint.id, &checkpoint.channel_values);
    let json = match &args.channel {
        Some(name) => state.channel(name).ok_or_else(|| {
            Exit::NotFound.because(format!("checkpoint {id:?} has no channel {name:?}"))
        })?,
        None => state.as_str(),
    };
    output::json_text(json)?;
    output::write("\n")
}

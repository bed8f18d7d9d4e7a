//! `neograph-pg prune`, `expire` and `delete`.

use neograph_pg::{DeleteOptions, ExpireOptions, PruneOptions, Store};

use crate::archive;
use crate::args::{Delete, Expire, Prune};
use crate::failure::{Exit, Failure, Outcome};
use crate::lookup;
use crate::removal::remove;
use crate::server::Server;

pub fn prune(server: &Server, args: Prune) -> Outcome {
    let reader = server.checked_reader()?;
    if let Some(thread_id) = &args.thread {
        lookup::require_thread(&reader, thread_id)?;
    }
    let call = |store: &Store, dry_run, report| {
        let options = PruneOptions {
            keep_last: args.keep_last,
            thread_id: args.thread.clone(),
            prefix: args.prefix.clone().unwrap_or_default(),
            dry_run,
        };
        store.prune_each(options, report)
    };
    let describe = |threads: &str, checkpoints: &str| {
        let kept = args.keep_last;
        format!("{checkpoints} from {threads}, keeping the last {kept} of each")
    };
    remove(server, reader, &args.consent, call, describe)
}

pub fn expire(server: &Server, args: Expire) -> Outcome {
    let call = |store: &Store, dry_run, report| {
        let options = ExpireOptions {
            idle: args.idle,
            prefix: args.prefix.clone().unwrap_or_default(),
            include_interrupted: args.include_interrupted,
            dry_run,
        };
        store.expire_each(options, report)
    };
    // Spelled out, since `6m` is minutes and `6M` is months.
    let idle = spelled(args.idle.as_secs_f64());
    let describe = |threads: &str, checkpoints: &str| {
        format!("{threads} with {checkpoints}, idle for more than {idle}")
    };
    let reader = server.checked_reader()?;
    remove(server, reader, &args.consent, call, describe)
}

/// A thread that does not exist may be a typing mistake, so it is an error. It holds up none of the
/// others, so that a run that was interrupted can be repeated.
pub fn delete(server: &Server, args: Delete) -> Outcome {
    let reader = server.checked_reader()?;
    let all_exist = match lookup::require_families(&reader, &args.threads) {
        found @ (Ok(()) | Err(Failure::Error(Exit::NotFound, _))) => found,
        failed => return failed,
    };
    let hence = "which keeps their text until you run sweep-archive";
    if args.prefix.is_some() || !args.threads.is_empty() {
        archive::notice(&reader, &args.threads, args.prefix.as_deref(), hence);
    }
    let call = |store: &Store, dry_run, report| {
        let options = DeleteOptions {
            thread_ids: args.threads.clone(),
            prefix: args.prefix.clone(),
            namespace: args.namespace.clone().map(|it| it.0),
            dry_run,
        };
        store.delete(options, report)
    };
    let describe = |threads: &str, checkpoints: &str| format!("{threads} with {checkpoints}");
    remove(server, reader, &args.consent, call, describe)?;
    all_exist
}

/// Seconds in the largest unit that they fill.
fn spelled(seconds: f64) -> String {
    let units = [(86_400.0, "day"), (3600.0, "hour"), (60.0, "minute")];
    let filled = units.into_iter().find(|&(length, _)| seconds >= length);
    let (length, unit) = filled.unwrap_or((1.0, "second"));
    let count = (seconds / length * 1000.0).round() / 1000.0;
    format!("{count} {unit}{}", if count == 1.0 { "" } else { "s" })
}

//! Checkpoints and pending writes to save.

use neograph_pg::{Checkpoint, Damage, Json, PendingWrite, Store};

pub fn json(text: &str) -> Json {
    Json::parse(text).unwrap()
}

/// A checkpoint as the engine shapes it, from each channel's name, version and JSON.
pub fn checkpoint(thread_id: &str, id: &str, channels: &[(&str, u64, &str)]) -> Checkpoint {
    let members = channels.iter().map(|(name, version, value)| {
        format!(
            r#"{}:{{"value":{value},"version":{version}}}"#,
            serde_json::Value::from(*name)
        )
    });
    let members = members.collect::<Vec<_>>().join(",");
    let global = channels
        .iter()
        .map(|(_, version, _)| *version)
        .max()
        .unwrap_or(0);
    Checkpoint {
        id: id.to_owned(),
        thread_id: thread_id.to_owned(),
        channel_values: json(&format!(
            r#"{{"channels":{{{members}}},"global_version":{global}}}"#
        )),
        current_node: "node".to_owned(),
        next_nodes: vec!["next".to_owned()],
        timestamp: 1_800_000_000_000,
        schema_version: 4,
        ..Checkpoint::default()
    }
}

pub fn pending_write(task_id: &str, value: &str) -> PendingWrite {
    PendingWrite {
        task_id: task_id.to_owned(),
        task_path: format!("s1:{task_id}"),
        node_name: "node".to_owned(),
        writes: json(&format!(r#"[{{"channel":"out","value":{value}}}]"#)),
        sends: json("[]"),
        step: 1,
        timestamp: 1_800_000_000_000,
        ..PendingWrite::default()
    }
}

/// Letters and spaces that hardly compress.
pub fn words(random: &mut fastrand::Rng, len: usize) -> String {
    (0..len)
        .map(|_| {
            if random.u8(..6) == 0 {
                ' '
            } else {
                random.lowercase()
            }
        })
        .collect()
}

/// Words from a vocabulary of 500, so that a text has much in common with those before it.
pub fn prose(random: &mut fastrand::Rng, len: usize) -> String {
    let word = || words(&mut fastrand::Rng::with_seed(random.u64(..500)), 8);
    std::iter::repeat_with(word).take(len / 8).collect()
}

/// A conversation in which each checkpoint appends a message of about `message_len` bytes.
/// The ids are `<thread>-<turn>`, from 0.
pub fn chat(thread_id: &str, turns: usize, message_len: usize) -> impl Iterator<Item = Checkpoint> {
    let mut random = fastrand::Rng::with_seed(7);
    let (mut messages, mut parent_id) = (Vec::new(), String::new());
    (0..turns).map(move |turn| {
        messages.push(format!(
            r#"{{"role":"user","content":"{}"}}"#,
            words(&mut random, message_len)
        ));
        let (id, list) = (
            format!("{thread_id}-{turn}"),
            format!("[{}]", messages.join(",")),
        );
        let channels = [
            ("messages", turn as u64 + 2, list.as_str()),
            ("model", 1, r#""large""#),
        ];
        Checkpoint {
            parent_id: std::mem::replace(&mut parent_id, id.clone()),
            step: turn as i64,
            ..checkpoint(thread_id, &id, &channels)
        }
    })
}

/// Saves each, and returns them last saved first, as `list` does.
pub fn save_all(
    store: &Store,
    checkpoints: impl IntoIterator<Item = Checkpoint>,
) -> Vec<Checkpoint> {
    let save = |checkpoint: &Checkpoint| store.save(checkpoint.clone()).wait().unwrap();
    let mut saved: Vec<_> = checkpoints.into_iter().inspect(save).collect();
    saved.reverse();
    saved
}

/// All of a thread's checkpoints, last saved first.
pub fn list(store: &Store, thread_id: &str) -> Vec<Checkpoint> {
    store
        .list(thread_id, i64::MAX)
        .wait()
        .unwrap()
        .map(Result::unwrap)
        .collect()
}

pub fn latest(store: &Store, thread_id: &str) -> Option<Checkpoint> {
    store.load_latest(thread_id).wait().unwrap()
}

/// What `verify` reports.
pub fn damage(store: &Store) -> Vec<Damage> {
    let (sender, found) = std::sync::mpsc::channel();
    let report = move |_, damage| sender.send(damage).unwrap();
    let verified = store.verify(report).wait().unwrap();
    let damage = Vec::from_iter(found.try_iter().flatten());
    assert_eq!(verified.damaged, damage.len() as u64);
    damage
}

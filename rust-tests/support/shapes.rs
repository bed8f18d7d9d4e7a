//! Ways in which real state changes from step to step.

use neograph_pg::Checkpoint;

use super::records::{checkpoint, words};

/// The size of what each step adds.
pub const ITEM_BYTES: usize = 1000;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Shape {
    Growing,
    Window,
    MiddleRemoved,
    Nested,
    Files,
}

impl Shape {
    pub const ALL: [Self; 5] = [
        Self::Growing,
        Self::Window,
        Self::MiddleRemoved,
        Self::Nested,
        Self::Files,
    ];

    /// A thread whose channel `x` starts with 20 items. Its ids are `<thread>-<step>`, and the item
    /// that a step adds starts with `item <step>:`.
    pub fn steps(self, thread_id: &str, count: usize) -> Vec<Checkpoint> {
        let mut random = fastrand::Rng::with_seed(11);
        let mut items = Vec::from_iter((0..20).map(|_| words(&mut random, ITEM_BYTES)));
        let step = |step: usize| {
            let item = format!("item {step}:{}", words(&mut random, ITEM_BYTES));
            match self {
                Self::Files => random
                    .choice(&mut items)
                    .unwrap()
                    .insert_str(ITEM_BYTES / 2, &item),
                _ => items.push(item),
            }
            match self {
                Self::Window => drop(items.remove(0)),
                Self::MiddleRemoved => drop(items.remove(random.usize(5..15))),
                _ => {}
            }
            let list = items
                .iter()
                .map(|item| format!(r#"{{"text":"{item}","a":1}}"#));
            let list = format!("[{}]", Vec::from_iter(list).join(","));
            let value = match self {
                Self::Nested => format!(r#"{{"step":{step},"list":{list},"done":false}}"#),
                _ => list,
            };
            let channels = [("model", 1, r#""large""#), ("x", step as u64 + 2, &value)];
            Checkpoint {
                parent_id: step
                    .checked_sub(1)
                    .map_or_else(String::new, |it| format!("{thread_id}-{it}")),
                step: step as i64,
                ..checkpoint(thread_id, &format!("{thread_id}-{step}"), &channels)
            }
        };
        (0..count).map(step).collect()
    }
}

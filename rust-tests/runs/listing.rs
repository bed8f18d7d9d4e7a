//! Families and their states.

use neograph_pg::{Checkpoint, Phase, RunState, Store, ThreadInfo, ThreadQuery};

use super::{ended, subgraph};
use crate::maintenance::step;
use crate::support::database::{BOTH_STORAGES, Database};
use crate::support::original::{self, Release};
use crate::support::records::{pending_write, save_all};

fn paged(store: &Store, query: ThreadQuery, limit: usize) -> Vec<ThreadInfo> {
    let mut all: Vec<ThreadInfo> = Vec::new();
    loop {
        let after = all.last().map(|it| it.thread_id.clone());
        let query = ThreadQuery {
            after,
            limit,
            ..query.clone()
        };
        let page = store.threads(query).wait().unwrap();
        let is_last = page.len() < limit;
        all.extend(page);
        if is_last {
            return all;
        }
    }
}

fn families() -> ThreadQuery {
    ThreadQuery {
        families: true,
        ..ThreadQuery::default()
    }
}

#[test]
fn a_family_is_listed_by_its_root_and_has_its_root_s_state() {
    let database = Database::new();
    let store = database.store();
    let at = |node: &str, checkpoint| Checkpoint {
        current_node: node.into(),
        ..checkpoint
    };
    let (inner, orphan) = (subgraph("done", "inner"), subgraph("gone", "inner"));
    let deeper = subgraph(&inner, "deeper");
    save_all(
        &store,
        [
            ended("done", "a"),
            step(&inner, "a", "", Phase::Before),
            ended(&deeper, "a"),
            at("review", step("edited", "a", "", Phase::Before)),
            at("", step("edited", "b", "a", Phase::Updated)),
            step("failed", "a", "", Phase::Completed),
            step(&orphan, "a", "", Phase::Before),
            ended(&subgraph(&orphan, "deeper"), "a"),
            step("trimmed", "b", "a", Phase::Updated),
        ],
    );
    let put = store.put_writes("begun", "", pending_write("a", "1"));
    put.wait().unwrap();
    let _claim = store.claim("edited", Default::default()).wait().unwrap();

    for limit in [1, 2, 100] {
        let mut listed = paged(&store, families(), limit);
        listed.sort_by(|a, b| a.thread_id.cmp(&b.thread_id));
        let rows = listed.iter().map(|it| {
            let state = (it.state, it.waiting_at.as_deref(), it.claimed);
            (&*it.thread_id, state, it.checkpoints, it.subgraphs)
        });
        assert_eq!(
            Vec::from_iter(rows),
            [
                ("begun", (RunState::Unfinished, None, false), 0, 0),
                ("done", (RunState::Finished, None, false), 3, 2),
                ("edited", (RunState::Waiting, Some("review"), true), 2, 0),
                ("failed", (RunState::Unfinished, None, false), 1, 0),
                (&orphan, (RunState::Unfinished, None, false), 2, 1),
                ("trimmed", (RunState::Waiting, Some("next"), false), 1, 0),
            ]
        );
        assert_eq!(paged(&store, ThreadQuery::default(), limit).len(), 9);
        let members = ThreadQuery {
            family_of: Some(deeper.clone()),
            ..ThreadQuery::default()
        };
        let members = paged(&store, members, limit).into_iter();
        assert!(members.map(|it| it.thread_id).eq(["done", &deeper, &inner]));
    }
}

/// The filter's own pass finds exactly what the summaries say, among old rows that tie too.
#[test]
fn a_state_s_threads_are_those_that_the_whole_list_shows_in_it() {
    let database = Database::new();
    original::create_tables(&database, Release::V0_12);
    let mut random = fastrand::Rng::with_seed(5);
    let mut ids = Vec::from_iter((0..90).map(|n| format!("t{n}")));
    ids.extend((70..110).map(|n| subgraph(&format!("t{n}"), "inner")));
    let draw = |random: &mut fastrand::Rng| {
        let next = random.choice(["next", "__end__"]).unwrap();
        let phases = Phase::ALL.into_iter().chain([Phase::Completed; 3]);
        let phase = random.choice(Vec::from_iter(phases)).unwrap();
        (random.choice(&ids).unwrap(), phase, next)
    };
    let old = (0..250).map(|n| {
        let (id, phase, next) = draw(&mut random);
        let (phase, time) = (phase.as_str(), random.u8(..6));
        format!(r#"('{id}', 'old{n}', '{phase}', '["{next}"]', {time})"#)
    });
    database.execute(&format!(
        "INSERT INTO neograph_checkpoints
            (thread_id, checkpoint_id, interrupt_phase, next_nodes, timestamp_ms) VALUES {}",
        Vec::from_iter(old).join(",")
    ));
    let check = |store: &Store| {
        for query in [families(), ThreadQuery::default()] {
            let all = paged(store, query.clone(), 1000);
            if query.families {
                let stored = database.number("SELECT count(*) FROM neograph_checkpoints");
                assert_eq!(
                    all.iter().map(|it| it.checkpoints).sum::<u64>(),
                    stored as u64
                );
            }
            for state in RunState::ALL {
                let expected = Vec::from_iter(all.iter().filter(|it| it.state == state).cloned());
                let query = ThreadQuery {
                    state: Some(state),
                    ..query.clone()
                };
                assert!(expected.len() > 10);
                assert_eq!(paged(store, query, 17), expected, "{state:?}");
            }
        }
    };
    check(&database.read_only_store());
    let stores = BOTH_STORAGES.map(|storage| database.store_in(storage));
    for n in 0..150 {
        let (id, phase, next) = draw(&mut random);
        let checkpoint = Checkpoint {
            next_nodes: vec![next.into()],
            ..step(id, &format!("new{n}"), "", phase)
        };
        save_all(&stores[n % 2], [checkpoint]);
    }
    check(&stores[0]);
}

//! Threads' names, with no server.

use super::*;

fn child(scope: &str, parent: &str) -> String {
    format!("subgraph/{scope}{}:{parent}4:node1:0", parent.len())
}

fn tenant(name: &str, thread_id: &str) -> String {
    format!(
        "{TENANT}{}:{name}:{}:{thread_id}",
        name.len(),
        thread_id.len()
    )
}

#[test]
fn a_subgraph_s_root_is_found_through_any_scopes_and_tenants() {
    let mut random = fastrand::Rng::with_seed(1);
    let names = [
        "t",
        "",
        "活跃",
        "3:abc",
        "subgraph/",
        "subgraph/9:x",
        "a:1:b",
    ];
    for _ in 0..500 {
        let top = random.choice(names).unwrap();
        let tenants = Vec::from_iter((0..random.u8(..3)).map(|_| random.choice(names).unwrap()));
        let wrap = |name: &str| {
            tenants
                .iter()
                .fold(name.to_owned(), |id, it| tenant(it, &id))
        };
        let middle = child(random.choice(SCOPES).unwrap(), top);
        let leaf = wrap(&child(random.choice(SCOPES).unwrap(), &middle));
        assert_eq!(Vec::from_iter(ancestors(&leaf)), [wrap(&middle), wrap(top)]);
        assert_eq!(root(&wrap(top)), wrap(top));
        assert!(is_subgraph(&leaf) && !is_subgraph(&wrap(top)));
        assert!(!descends(&leaf, &tenant("other", top)) && !descends(&leaf, &leaf));
    }
}

#[test]
fn names_that_only_look_framed_are_roots() {
    for id in [
        "subgraph/1:活跃",
        "subgraph/+1:a1:b",
        "subgraph/1:a",
        "subgraph/stateless/5f",
    ] {
        assert_eq!(root(id), id);
    }
}

#[test]
fn a_program_s_thread_is_known_by_its_hash() {
    let hash = format!("sha256:{}", "0f".repeat(32));
    assert!(is_program(&hash) && is_program(&tenant("acme", &hash)));
    assert!(!is_program("sha256:0f") && !is_program(&hash[1..]));
}

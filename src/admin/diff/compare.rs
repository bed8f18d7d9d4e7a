//! The differences between two JSON texts, in the order of the text.

use std::collections::HashMap;

use super::tree::Tree;
use super::{Difference, align};
use crate::{Json, Result};

/// A site where the trees may differ: the last segment of its path, and its node in each.
struct Site {
    segment: String,
    old: Option<usize>,
    new: Option<usize>,
}

pub(super) fn differences(old: &str, new: &str) -> Result<Vec<Difference>> {
    // Whoever wrote the values cannot know the seed, so cannot make two of them hash alike.
    let seed = fastrand::u64(..);
    let (old, new) = (Tree::new(old, seed)?, Tree::new(new, seed)?);
    let top = Site {
        segment: String::new(),
        old: Some(0),
        new: Some(0),
    };
    let (mut found, mut path) = (Vec::new(), String::new());
    // Each with the length of its parent's path.
    let mut ahead = vec![(0, top)];
    while let Some((parent, site)) = ahead.pop() {
        path.truncate(parent);
        path += &site.segment;
        let inside = (site.old.zip(site.new)).and_then(|(a, b)| inside(&old, a, &new, b));
        match inside {
            Some(sites) => ahead.extend(sites.into_iter().rev().map(|it| (path.len(), it))),
            None => found.push(Difference {
                path: path.clone(),
                before: site.old.map(|it| Json::trusted(old.text(it).to_owned())),
                after: site.new.map(|it| Json::trusted(new.text(it).to_owned())),
            }),
        }
    }
    Ok(found)
}

/// The sites to look at within two values, unless one has to replace the other.
fn inside(old: &Tree, a: usize, new: &Tree, b: usize) -> Option<Vec<Site>> {
    if old.hash(a) == new.hash(b) {
        return Some(Vec::new());
    }
    match [old.text(a), new.text(b)].map(|text| text.as_bytes()[0]) {
        [b'[', b'['] => Some(in_lists(old, &old.children(a), new, &new.children(b))),
        [b'{', b'{'] => Some(in_objects(members(old, a)?, members(new, b)?)),
        [b'"', b'"'] => (string(old, a)? == string(new, b)?).then(Vec::new),
        _ => None,
    }
}

/// Nothing if it holds half a surrogate pair, which no path can name.
fn string(tree: &Tree, node: usize) -> Option<String> {
    serde_json::from_str(tree.text(node)).ok()
}

fn members(tree: &Tree, object: usize) -> Option<Vec<(String, usize)>> {
    let children = tree.children(object);
    let members = children.as_chunks().0.iter();
    members
        .map(|&[key, value]| Some((string(tree, key)?, value)))
        .collect()
}

/// Of members with one name, the last counts.
fn in_objects(old: Vec<(String, usize)>, new: Vec<(String, usize)>) -> Vec<Site> {
    let [mut in_old, mut in_new]: [HashMap<_, _>; 2] =
        [&old, &new].map(|members| members.iter().map(|(name, node)| (name, *node)).collect());
    let sites = new.iter().chain(&old).filter_map(|(name, _)| {
        let (old, new) = (in_old.remove(name), in_new.remove(name));
        old.or(new).map(|_| Site {
            segment: format!("/{}", name.replace('~', "~0").replace('/', "~1")),
            old,
            new,
        })
    });
    sites.collect()
}

/// Between the items that stayed, old and new ones are compared in turn, and the rest come or go.
fn in_lists(old: &Tree, before: &[usize], new: &Tree, after: &[usize]) -> Vec<Site> {
    let hashes =
        |tree: &Tree, items: &[usize]| Vec::from_iter(items.iter().map(|&it| tree.hash(it)));
    let kept = align::kept(&hashes(old, before), &hashes(new, after));
    let (mut sites, mut from) = (Vec::new(), (0, 0));
    for (i, j) in kept.into_iter().chain([(before.len(), after.len())]) {
        let (gone, come) = (&before[from.0..i], &after[from.1..j]);
        sites.extend((0..gone.len().max(come.len())).map(|n| Site {
            // All that is before it is as in the new list by now.
            segment: format!("/{}", from.1 + n.min(come.len())),
            old: gone.get(n).copied(),
            new: come.get(n).copied(),
        }));
        from = (i + 1, j + 1);
    }
    sites
}

//! Which items of a list stayed. The answer is not always the longest, but takes about linear time.

use std::collections::HashMap;

use super::tree::Hash;

/// An item's position in the old list and in the new.
type Pair = (usize, usize);

/// Positions of equal items, rising in both lists.
pub(super) fn kept(old: &[Hash], new: &[Hash]) -> Vec<Pair> {
    let (front, back) = common_ends(old, new);
    let (old_rest, new_rest) = (&old[front..old.len() - back], &new[front..new.len() - back]);
    let (window, unique) = (window(old_rest, new_rest), unique(old_rest, new_rest));
    let anchors = std::cmp::max_by_key(window, unique, Vec::len);
    let anchors = anchors.into_iter().map(|(i, j)| (front + i, front + j));

    let (mut kept, mut from) = (Vec::new(), (0, 0));
    for (i, j) in anchors.chain([(old.len(), new.len())]) {
        let (front, back) = common_ends(&old[from.0..i], &new[from.1..j]);
        kept.extend((0..front).map(|n| (from.0 + n, from.1 + n)));
        kept.extend((1..=back).rev().map(|n| (i - n, j - n)));
        kept.extend((i < old.len()).then_some((i, j)));
        from = (i + 1, j + 1);
    }
    kept
}

/// How many items are the same at the start, and how many more at the end.
fn common_ends(old: &[Hash], new: &[Hash]) -> (usize, usize) {
    let front = old.iter().zip(new).take_while(|(a, b)| a == b).count();
    let backwards = old[front..].iter().rev().zip(new[front..].iter().rev());
    (front, backwards.take_while(|(a, b)| a == b).count())
}

/// The longest end of `old` that `new` starts with, by Knuth, Morris and Pratt's search. That is
/// what a trimmed window keeps, however often its items repeat.
fn window(old: &[Hash], new: &[Hash]) -> Vec<Pair> {
    let extend = |borders: &[usize], mut len: usize, item: &Hash| {
        while len > 0 && new.get(len) != Some(item) {
            len = borders[len - 1];
        }
        len + usize::from(new.get(len) == Some(item))
    };
    let mut borders = vec![0; new.len()];
    for at in 1..new.len() {
        borders[at] = extend(&borders, borders[at - 1], &new[at]);
    }
    let len = old.iter().fold(0, |len, item| extend(&borders, len, item));
    (0..len).map(|n| (old.len() - len + n, n)).collect()
}

/// Of the items that occur once in each list, the most that kept their order.
fn unique(old: &[Hash], new: &[Hash]) -> Vec<Pair> {
    let positions = |items: &[Hash]| {
        let mut only = HashMap::new();
        for (at, &item) in items.iter().enumerate() {
            let entry = only.entry(item);
            entry.and_modify(|it| *it = None).or_insert(Some(at));
        }
        only
    };
    let (in_old, in_new) = (positions(old), positions(new));
    let both = (new.iter()).filter_map(|item| (*in_old.get(item)?).zip(in_new[item]));
    let pairs = Vec::from_iter(both);

    // For each length, the pair that ends a rising run of that length at the lowest position.
    let (mut ends, mut previous) = (Vec::<usize>::new(), Vec::new());
    for (index, pair) in pairs.iter().enumerate() {
        let len = ends.partition_point(|&end| pairs[end].0 < pair.0);
        previous.push(len.checked_sub(1).map(|shorter| ends[shorter]));
        match ends.get_mut(len) {
            Some(end) => *end = index,
            None => ends.push(index),
        }
    }
    let run = std::iter::successors(ends.last().copied(), |&index| previous[index]);
    let mut run = Vec::from_iter(run.map(|index| pairs[index]));
    run.reverse();
    run
}

//! Finds the stretches that a text shares with an earlier one, in time linear in both.

/// The base is indexed by the first `PROBE` bytes of every `STRIDE`, so any shared stretch that is
/// as long as both together can be found.
const PROBE: usize = 32;
const STRIDE: usize = 64;

/// A copy takes twelve bytes, and compressed text about half its length. Much shorter ones would
/// save nothing, and slow every load.
const SHORTEST_COPY: usize = 64;

/// How far a match may reach back over earlier copies. Repeated boilerplate matches at the wrong
/// offset at first, and one long copy then replaces those short ones.
const REACH_BACK: usize = 16 << 10;

/// After each this many misses the search takes longer steps, so that new text costs little.
const MISSES_PER_SPEEDUP: usize = 1024;

/// `len` bytes of the new text at `to` are those of the base at `from`.
#[derive(Clone, Copy, Debug)]
pub(super) struct Stretch {
    pub(super) to: usize,
    pub(super) from: usize,
    pub(super) len: usize,
}

/// The shared stretches, in the order of `text` and without overlap.
pub(super) fn shared(base: &[u8], text: &[u8]) -> Vec<Stretch> {
    let start = common_prefix(base, text);
    let end = common_suffix(&base[start..], &text[start..]);
    let (base_end, text_end) = (base.len() - end, text.len() - end);
    let middle = search(&base[start..base_end], &text[start..text_end]);
    let stretch = |to, from, len| Stretch { to, from, len };
    let middle = (middle.iter()).map(|it| stretch(start + it.to, start + it.from, it.len));
    std::iter::once(stretch(0, 0, start))
        .chain(middle)
        .chain([stretch(text_end, base_end, end)])
        .filter(|stretch| stretch.len >= SHORTEST_COPY)
        .collect()
}

fn search(base: &[u8], text: &[u8]) -> Vec<Stretch> {
    let mut found: Vec<Stretch> = Vec::new();
    if base.len().min(text.len()) < SHORTEST_COPY {
        return found;
    }
    let index = Index::of(base);
    let (mut at, mut misses) = (0, 0);
    while let Some(probe) = text.get(at..).and_then(<[u8]>::first_chunk) {
        let from = index.get(probe);
        if base[from..].starts_with(probe) {
            let covered = found.last().map_or(0, |last| last.to + last.len);
            let reach = covered.saturating_sub(REACH_BACK);
            let behind = common_suffix(&base[..from], &text[reach..at]);
            let len = behind + common_prefix(&base[from..], &text[at..]);
            if len >= SHORTEST_COPY {
                let (to, from) = (at - behind, from - behind);
                while found.pop_if(|last| last.to >= to).is_some() {}
                if let Some(last) = found.last_mut() {
                    last.len = last.len.min(to - last.to);
                }
                found.push(Stretch { to, from, len });
                (at, misses) = (to + len, 0);
                continue;
            }
        }
        // An odd step comes to every offset within a stride.
        at += (misses / MISSES_PER_SPEEDUP * 2) | 1;
        misses += 1;
    }
    found
}

/// Where in the base a probe may be. It is only a guess: every match is compared byte for byte.
struct Index {
    offsets: Vec<u32>,
    shift: u32,
}

impl Index {
    fn of(base: &[u8]) -> Self {
        let size = (2 * base.len() / STRIDE).next_power_of_two();
        let mut index = Self {
            offsets: vec![0; size],
            shift: u64::BITS - size.ilog2(),
        };
        for (nth, stride) in base.chunks(STRIDE).enumerate() {
            if let Some(probe) = stride.first_chunk() {
                let bucket = index.bucket(probe);
                index.offsets[bucket] = (nth * STRIDE) as u32;
            }
        }
        index
    }

    fn get(&self, probe: &[u8; PROBE]) -> usize {
        self.offsets[self.bucket(probe)] as usize
    }

    fn bucket(&self, probe: &[u8; PROBE]) -> usize {
        (xxhash_rust::xxh3::xxh3_64(probe) >> self.shift) as usize
    }
}

/// Long enough for the comparison to run at the speed of memory.
const BLOCK: usize = 256;

fn common_prefix(a: &[u8], b: &[u8]) -> usize {
    let blocks = a.chunks_exact(BLOCK).zip(b.chunks_exact(BLOCK));
    let same = BLOCK * blocks.take_while(|(a, b)| a == b).count();
    let rest = a[same..].iter().zip(&b[same..]);
    same + rest.take_while(|(a, b)| a == b).count()
}

fn common_suffix(a: &[u8], b: &[u8]) -> usize {
    let blocks = a.rchunks_exact(BLOCK).zip(b.rchunks_exact(BLOCK));
    let same = BLOCK * blocks.take_while(|(a, b)| a == b).count();
    let rest = a.iter().rev().skip(same).zip(b.iter().rev().skip(same));
    same + rest.take_while(|(a, b)| a == b).count()
}

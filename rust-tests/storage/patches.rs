//! Patches and frames, with no server.

use fastrand::Rng;

use super::compress::{self, WINDOW_BYTES, Window};
use super::frame::Owner;
use super::patch;
use crate::Key;

/// Random letters, or boilerplate that repeats, which matches in the wrong places.
fn text(random: &mut Rng, len: usize) -> Vec<u8> {
    let boilerplate = br#"{"role":"assistant","parts":[{"type":"text","annotations":[],"text":"#;
    let mut text = Vec::new();
    while text.len() < len {
        match random.u8(..3) {
            0 => text.extend(boilerplate.repeat(random.usize(1..4))),
            _ => text.extend((0..random.usize(..200)).map(|_| random.lowercase() as u8)),
        }
    }
    text
}

/// Inserts, removes or moves a stretch.
fn edit(random: &mut Rng, value: &mut Vec<u8>) {
    let start = random.usize(..=value.len());
    let end = value.len().min(start + random.usize(..600));
    let moved: Vec<_> = match random.u8(..3) {
        0 => text(random, 300),
        1 => return drop(value.drain(start..end)),
        _ => value.drain(start..end).collect(),
    };
    let place = random.usize(..=value.len());
    value.splice(place..place, moved);
}

fn apply(root: &[u8], patches: &[Vec<u8>]) -> crate::Result<Vec<u8>> {
    let (patches, mut out) = (
        Vec::from_iter(patches.iter().map(Vec::as_slice)),
        Vec::new(),
    );
    patch::apply(root, &patches, &mut out).map(|()| out)
}

#[test]
fn any_run_of_edits_comes_back_from_small_patches() {
    for seed in 0..40 {
        let mut random = Rng::with_seed(seed);
        let root = text(&mut random, 20_000);
        let (mut value, mut patches) = (root.clone(), Vec::new());
        for _ in 0..30 {
            let (base, edits) = (value.clone(), random.usize(..4));
            (0..edits).for_each(|_| edit(&mut random, &mut value));
            let patch = patch::between(&base, &value).unwrap();
            assert!(
                patch.len() <= 16 + 1200 * edits,
                "seed {seed}: {}",
                patch.len()
            );
            patches.push(patch);
            assert!(apply(&root, &patches).unwrap() == value, "seed {seed}");
        }
    }
}

#[test]
fn unrelated_or_tiny_texts_get_no_patch() {
    let mut random = Rng::with_seed(1);
    let mut noise = |len| Vec::from_iter((0..len).map(|_| random.u8(..)));
    for (base, new) in [(0, 0), (0, 500), (500, 0), (63, 64), (100_000, 100_000)] {
        assert_eq!(patch::between(&noise(base), &noise(new)), None);
    }
}

#[test]
fn a_shared_stretch_is_found_behind_much_new_text() {
    let mut random = Rng::with_seed(2);
    let mut noise = |len| Vec::from_iter((0..len).map(|_| random.u8(..)));
    let kept = noise(1 << 20);
    let base = [noise(1000), kept.clone(), noise(1000)].concat();
    let new = [noise(1 << 20), kept, noise(10)].concat();
    assert!(patch::between(&base, &new).unwrap().len() < (1 << 20) + 100);
}

#[test]
fn a_damaged_patch_never_panics() {
    let mut random = Rng::with_seed(3);
    let root = text(&mut random, 5000);
    let mut value = root.clone();
    (0..5).for_each(|_| edit(&mut random, &mut value));
    let patch = patch::between(&root, &value).unwrap();
    let mut refused = 0;
    for _ in 0..2000 {
        let mut damaged = patch[..random.usize(1..=patch.len())].to_vec();
        let at = random.usize(..damaged.len().min(80));
        damaged[at] = random.u8(..);
        refused += usize::from(apply(&root, &[damaged.clone(), damaged]).is_err());
    }
    assert!(refused > 1000);
}

#[test]
fn a_frame_opens_only_unchanged_and_in_its_place() {
    let (key, content) = (
        Key::new(&[7; 32]).unwrap(),
        text(&mut Rng::with_seed(4), 500),
    );
    let owner = |digest, base_digest| Owner {
        number: 1,
        digest,
        base_digest,
    };
    for (packed, sealed) in [
        (compress::plain(&content), false),
        (compress::pack(&content), false),
        (compress::pack(&content), true),
    ] {
        let mut sealer = sealed.then(|| key.sealer("t"));
        let own = owner([1; 32], Some([2; 32]));
        let frame = own.wrap(packed, sealer.as_ref()).unwrap();
        let mut open = |frame: &[u8], owner: &Owner| {
            compress::unpack(owner.unwrap(frame, sealer.as_mut())?).map(|it| it.into_owned())
        };
        for at in 0..frame.len() {
            let mut damaged = frame.clone();
            damaged[at] ^= 1;
            assert!(open(&damaged, &own).is_err());
        }
        assert!(open(&frame, &owner([3; 32], Some([2; 32]))).is_err());
        assert!(open(&frame, &owner([1; 32], None)).is_err());
        assert_eq!(open(&frame, &own).unwrap(), content);
    }
}

#[test]
fn patches_unpack_whatever_end_of_the_window_their_writer_knew() {
    for seed in 0..10 {
        let mut random = Rng::with_seed(seed);
        let (mut writer, mut reader) = (Window::default(), Window::default());
        for _ in 0..150 {
            let most = *random
                .choice(&[100, 3000, 3000, WINDOW_BYTES + 2000])
                .unwrap();
            let len = random.usize(most / 2..most);
            // A window that starts with zstd's mark for a dictionary of its own is still just text.
            let patch = [&b"\x37\xa4\x30\xec"[..], &text(&mut random, len)].concat();
            if random.u8(..8) == 0 {
                writer = Window::default();
            }
            let packed;
            (packed, writer) = writer.pack(&patch);
            assert!(
                reader.unpack(packed.into()).unwrap() == patch,
                "seed {seed}"
            );
            reader.push(&patch);
        }
    }
}

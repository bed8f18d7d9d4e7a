//! What the workers hold over time, and whether that is flat.

use std::time::Duration;

use crate::support::process::{descriptors, status};

const INTERVAL: Duration = Duration::from_millis(250);

/// The run is reported in this many equal parts.
const PARTS: usize = 5;

/// Each measure's name, and by how many percent it may rise. An allocator settles slowly.
const MEASURES: [(&str, u64); 3] = [("resident KiB", 10), ("threads", 0), ("descriptors", 0)];

/// One process's samples, each as in `MEASURES`.
pub type History = Vec<[u64; 3]>;

pub fn watch<const N: usize>(pids: [u32; N], mut go_on: impl FnMut() -> bool) -> [History; N] {
    let mut histories = pids.map(|_| History::new());
    while go_on() {
        for (history, pid) in histories.iter_mut().zip(pids) {
            history.push([
                status(pid, "VmRSS"),
                status(pid, "Threads"),
                descriptors(pid),
            ]);
        }
        std::thread::sleep(INTERVAL);
    }
    histories
}

/// Prints each part's median and peak. Flat means that the last part's median is within the peak
/// of the first two: faults make the figures swing, and the first part includes the warm-up.
pub fn report(names: &[&str], histories: &[History]) -> bool {
    println!("\nUsage: the median (and peak) in each of {PARTS} equal parts of the run");
    let mut all_flat = true;
    for (index, (measure, percent)) in MEASURES.into_iter().enumerate() {
        for (name, history) in names.iter().zip(histories) {
            let summarize = |part: &[[u64; 3]]| {
                let mut values: Vec<_> = part.iter().map(|sample| sample[index]).collect();
                values.sort_unstable();
                (values[values.len() / 2], values[values.len() - 1])
            };
            let parts = history.chunks(history.len().div_ceil(PARTS));
            let parts: Vec<_> = parts.map(summarize).collect();
            let early_peak = parts[0].1.max(parts[1].1);
            let flat = parts[parts.len() - 1].0 * 100 <= early_peak * (100 + percent);
            all_flat &= flat;
            print!("  {measure:<14}{name:<10}");
            for (median, peak) in parts {
                print!("{:>15}", format!("{median} ({peak})"));
            }
            println!("  {}", if flat { "flat" } else { "GROWING" });
        }
    }
    all_flat
}

//! Telling that a deleted file and a new one are one file that has moved.

use std::collections::HashSet;

/// Pairs that are compared line by line. Past this, only a file that moved unchanged is known.
const MAX_COMPARED: usize = 2500;

/// Gives the index in `deleted` and in `added` of each pair. At least half of the longer one's lines are in both.
pub fn pairs(deleted: &[&[u8]], added: &[&[u8]]) -> Vec<(usize, usize)> {
    let mut pairs = Vec::new();
    let mut taken = (HashSet::new(), HashSet::new());
    let mut pair_where = |is_same: &dyn Fn(usize, usize) -> bool| {
        for old in 0..deleted.len() {
            let is_its = |new: &usize| {
                !taken.0.contains(&old) && !taken.1.contains(new) && is_same(old, *new)
            };
            if let Some(new) = (0..added.len()).find(is_its) {
                taken.0.insert(old);
                taken.1.insert(new);
                pairs.push((old, new));
            }
        }
    };
    pair_where(&|old, new| !deleted[old].is_empty() && deleted[old] == added[new]);
    if !deleted.is_empty() && deleted.len() * added.len() <= MAX_COMPARED {
        let [before, after] =
            [deleted, added].map(|files| Vec::from_iter(files.iter().map(|file| lines(file))));
        pair_where(&|old, new| {
            let shared = before[old].intersection(&after[new]).count();
            shared > 0 && 2 * shared >= before[old].len().max(after[new].len())
        });
    }
    pairs
}

fn lines(file: &[u8]) -> HashSet<&[u8]> {
    file.split(|byte| *byte == b'\n')
        .map(<[u8]>::trim_ascii)
        .filter(|line| !line.is_empty())
        .collect()
}

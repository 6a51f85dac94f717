//! What has been drawn before, to tell whether a line that is drawn over another is news. Pure.

use super::reading::Reading;
use std::collections::{HashMap, HashSet};

/// Many screens' worth of lines.
const MAX_REMEMBERED: usize = 8192;
/// More than a progress line has. It bounds what a screen full of figures can take.
const MAX_COUNTS: usize = 16;

/// Where a line stands, as far as that is known: enough to keep the rows of one display apart.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Row {
    pub jumped_to: usize,
    pub above: usize,
}

#[derive(Default)]
pub struct Memory {
    looks: HashSet<(Option<u64>, Option<usize>)>,
    /// The last counts in each row, by the words around them and by how many they are.
    counts: HashMap<(Row, Option<u64>, usize), Vec<Count>>,
}

struct Count {
    value: f64,
    /// Its last change was downward. A rise straight after that is a countdown that starts over, or a gauge.
    fell: bool,
}

impl Memory {
    /// Gives whether the line is news: it has new words, a bar at a new length, or a count that has moved on.
    pub fn drawn(&mut self, line: Reading, row: Row) -> bool {
        let is_new = self.note_look(&line);
        let mut has_moved = false;
        for (count, &value) in self.counts_of(&line, row).iter_mut().zip(&line.counts) {
            if value != count.value {
                let falls = value < count.value;
                has_moved |= if falls { line.counts_down } else { !count.fell };
                *count = Count { value, fell: falls };
            }
        }
        is_new || has_moved
    }

    /// A line that the cursor goes back over. Its counts are where those of its row start from.
    pub fn passed(&mut self, line: Reading, row: Row) {
        self.note_look(&line);
        self.counts_of(&line, row);
    }

    fn note_look(&mut self, line: &Reading) -> bool {
        if self.looks.len() >= MAX_REMEMBERED {
            self.looks.clear();
        }
        (line.words.is_some() || line.bar.is_some()) && self.looks.insert((line.words, line.bar))
    }

    fn counts_of(&mut self, line: &Reading, row: Row) -> &mut [Count] {
        if line.counts.is_empty() {
            return &mut [];
        }
        if self.counts.len() >= MAX_REMEMBERED {
            self.counts.clear();
        }
        let first = || {
            line.counts
                .iter()
                .take(MAX_COUNTS)
                .map(|&value| Count { value, fell: false })
                .collect()
        };
        self.counts
            .entry((row, line.words, line.counts.len()))
            .or_insert_with(first)
    }
}

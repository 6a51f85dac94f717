//! Stories of the tracker.

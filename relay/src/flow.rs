//! How much each connection and each fleet may hold and send, so that none crowds out another.

pub mod connections;
pub mod outbox;
pub mod pace;
pub mod rate;
pub mod time_slices;

//! How much each connection and each fleet may hold and send, so that none crowds out another.

pub mod lobby;
pub mod outbox;
pub mod pace;
pub mod rate;
pub mod turns;

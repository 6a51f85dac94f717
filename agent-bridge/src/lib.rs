//! The bridge: it follows the agents on one host, and reports them to a relay.

pub mod files;
pub mod fleet;
pub mod home;
pub mod install;
pub mod membership;
pub mod net;
pub mod redact;
pub mod uplink;

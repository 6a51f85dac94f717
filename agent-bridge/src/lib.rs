//! The bridge: it follows the agents on one host, and reports them to a relay.

pub mod explain;
pub mod files;
pub mod fleet;
pub mod guard;
pub mod home;
pub mod install;
pub mod membership;
pub mod net;
pub mod place;
pub mod readonly;
pub mod redact;
pub mod shell;
pub mod uplink;

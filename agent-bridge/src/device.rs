//! This terminal as a device: its keys, the fleet as it has verified it, and the orders that it gives. The daemon
//! imports none of it, since an agent on this machine must not be able to answer for the fleet.

mod connection;
pub mod directory;
pub mod events;
pub mod history;
pub mod identity;
pub mod pairing;
pub mod passphrase;
pub mod receipt;
pub mod view;

pub use connection::{Device, News, done, text};

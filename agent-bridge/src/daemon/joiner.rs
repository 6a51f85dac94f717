//! Joining by `BECKON_JOIN` in the background, so that a sandbox that started before its network or its relay
//! still gets in.

use super::input::{Input, Inputs};
use crate::sys::home::Home;
use crate::uplink::{Backoff, joining, net};
use beckon_protocol::api::Code;
use std::time::Instant;

/// Why `BECKON_JOIN` has not worked.
#[derive(PartialEq)]
pub struct Unjoined {
    pub reason: String,
    /// The link itself is at fault, so it is not tried again.
    pub is_final: bool,
}

/// Tries until the host is in, or the link itself is at fault.
pub async fn join(home: Home, link: String, inputs: Inputs) {
    let mut backoff = Backoff::new(Instant::now());
    loop {
        let Err(error) = joining::join_unattended(&home, &link).await else {
            inputs.send(Input::Joined(Ok(()))).await;
            return;
        };
        let is_final = !joining::may_yet_join(&error);
        let reason = format!("cannot join with BECKON_JOIN: {error:#}");
        inputs
            .send(Input::Joined(Err(Unjoined { reason, is_final })))
            .await;
        if is_final {
            return;
        }
        let is_full = error.downcast_ref().and_then(net::Error::code) == Some(Code::Limit);
        tokio::time::sleep(backoff.next(Instant::now(), is_full, fastrand::f32())).await;
    }
}

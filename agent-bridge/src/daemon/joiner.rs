//! Joining by `BECKON_JOIN` in the background, so that a sandbox that started before its network or its relay
//! still gets in.

use super::Input;
use crate::fleet;
use crate::home::Home;
use crate::net;
use crate::uplink::Backoff;
use beckon_protocol::api::Code;
use std::time::Instant;
use tokio::sync::mpsc;

/// Tries until the host is in, or the link itself is at fault.
pub async fn join(home: Home, link: String, inputs: mpsc::Sender<Input>) {
    let mut backoff = Backoff::new(Instant::now());
    loop {
        let Err(error) = fleet::join(&home, &link).await else {
            _ = inputs.send(Input::Joined(Ok(()))).await;
            return;
        };
        let refusal = error.downcast_ref::<net::Error>().map(net::Error::code);
        _ = inputs.send(Input::Joined(Err(format!("cannot join with BECKON_JOIN: {error:#}")))).await;
        // A full invite has room again once another sandbox has gone.
        let Some(code @ (None | Some(Code::Unavailable | Code::Limit))) = refusal else { return };
        tokio::time::sleep(backoff.next(Instant::now(), code == Some(Code::Limit), fastrand::f32())).await;
    }
}

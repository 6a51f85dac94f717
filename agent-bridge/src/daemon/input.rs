//! What reaches the daemon's main thread. Whatever could block on a run's files or processes is done on another
//! thread, and comes back as one of these.

use super::socket::Peer;
use super::{guesses, joiner, probes, supervisor};
use crate::ipc::{Request, Sender};
use beckon_protocol::card::Exit;
use beckon_protocol::ids::RunId;
use beckon_protocol::order::Verdict;
use beckon_tracker::event::Report;
use beckon_tracker::{PeerId, Process, Ticket};
use tokio::sync::mpsc;

pub enum Input {
    Report(Peer, Box<Report>, Sender),
    Request(Peer, Request),
    /// A connection to the socket has closed.
    Closed(PeerId),
    /// A process that was a run's is gone, and this is how, where the system says.
    Exited(RunId, Process, Option<Exit>),
    /// The agent inside a wrapped run is gone.
    Left(RunId),
    Probed(Box<probes::Outcome>),
    Supervised(Box<supervisor::Outcome>),
    /// An attempt to join by `BECKON_JOIN` has ended.
    Joined(Result<(), joiner::Unjoined>),
    Jev(guesses::JevAnswer),
    /// An order has been carried out.
    Concluded(Ticket, Verdict),
}

/// The way to the main thread.
#[derive(Clone)]
pub struct Inputs(mpsc::Sender<Input>);

impl Inputs {
    /// Past `backlog` inputs that wait, their senders wait too.
    pub fn new(backlog: usize) -> (Self, mpsc::Receiver<Input>) {
        let (sender, receiver) = mpsc::channel(backlog);
        (Self(sender), receiver)
    }

    /// It is lost only if the daemon is stopping.
    pub async fn send(&self, input: Input) {
        if self.0.send(input).await.is_err() {
            tracing::debug!("an input came after the daemon had stopped");
        }
    }

    /// Runs `work` on another thread, and gives it a way to send what comes of it.
    pub fn in_background(&self, work: impl FnOnce(&dyn Fn(Input)) + Send + 'static) {
        let sender = self.0.clone();
        tokio::task::spawn_blocking(move || {
            work(&|input| {
                if sender.blocking_send(input).is_err() {
                    tracing::debug!("a reading ended after the daemon had stopped");
                }
            });
        });
    }
}

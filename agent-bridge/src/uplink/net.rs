//! The bridge's one way out: a dialer that knows proxies and private CAs, an HTTP client on it, and the
//! relay's routes on that. Every failure names the step that failed. Nothing here knows runs or agents.

mod dial;
mod http;
mod proxy;
mod relay;
mod tls;

pub use dial::{Dialer, Stream, Target};
pub use http::{Client, Response, time_to_send};
pub use relay::{Relay, fork, invalid, relay_url};
pub use tls::CaFile;

use crate::sys::home::Home;
use beckon_protocol::api::{Code, Problem};
use beckon_protocol::ids::Digest;
use beckon_redact::text::{printable, shorten};
use hyper::Method;
use std::collections::BTreeMap;
use std::ffi::OsString;

/// Those that hold a path to more CAs.
pub const CA_VARIABLES: [&str; 3] = ["SSL_CERT_FILE", "SSL_CERT_DIR", "NODE_EXTRA_CA_CERTS"];
pub const PROXY_VARIABLES: [&str; 7] = [
    "https_proxy",
    "HTTPS_PROXY",
    "http_proxy",
    "all_proxy",
    "ALL_PROXY",
    "no_proxy",
    "NO_PROXY",
];
/// A line of a terminal or a log, with room for a cause and its fix.
const MAX_LINE_CHARS: usize = 400;

/// The steps from a URL to a session, in order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Step {
    Address,
    Dns,
    Connect,
    Proxy,
    Tls,
    /// Getting an answer from the far end itself.
    Http,
    Upgrade,
    SignIn,
    /// The relay's roster does not continue ours.
    Roster,
}

#[derive(Clone, Debug, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    pub step: Step,
    /// One line, with the cause and the fix.
    pub message: String,
    /// Set only where the relay itself refused, never for a proxy's refusal.
    pub problem: Option<Box<Problem>>,
}

impl Error {
    pub fn new(step: Step, message: impl AsRef<str>) -> Self {
        Self {
            step,
            message: one_line(message.as_ref()),
            problem: None,
        }
    }

    pub fn code(&self) -> Option<Code> {
        self.problem.as_ref().map(|problem| problem.code)
    }
}

impl From<Problem> for Error {
    fn from(problem: Problem) -> Self {
        let message = match problem.code {
            Code::Removed => {
                "this host was removed from the fleet; to come back, run `agent-bridge join` with an open link"
            }
            Code::UnknownFleet => {
                "the relay does not know this fleet; restore its data, or run `agent-bridge relay URL` if it has moved"
            }
            _ => &format!("the relay refused: {}", problem.message),
        };
        Self {
            step: Step::SignIn,
            message: one_line(message),
            problem: Some(Box::new(problem)),
        }
    }
}

/// One POST by the same route as the relay's traffic. Redirects are not followed, and any status is a response.
pub async fn post(url: &str, headers: &[(&str, &str)], body: Vec<u8>) -> Result<Response, Error> {
    let target = Target::parse(url)?;
    let path = target.path().to_owned();
    Client::new(Dialer::new(&Home::locate()), target)
        .request(Method::POST, &path, headers, body)
        .await
}

/// Stands for every variable that decides the route, and gives none of their passwords away.
pub fn environment() -> Digest {
    let is_route = |name: &OsString| {
        PROXY_VARIABLES
            .iter()
            .chain(&CA_VARIABLES)
            .any(|known| name == known)
    };
    let variables: BTreeMap<_, _> = std::env::vars_os()
        .filter(|(name, value)| is_route(name) && !value.is_empty())
        .collect();
    Digest::of(format!("{variables:?}").as_bytes())
}

/// Someone else's text as one harmless line.
pub fn one_line(text: &str) -> String {
    printable(&shorten(text, MAX_LINE_CHARS).replace(char::is_whitespace, " "))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_relays_words_cannot_drive_the_terminal() {
        let error = Error::from(Problem::new(
            Code::Limit,
            "a\x1b]52;c;eA==\x07\r\nb\u{9b}2J\u{202e}",
        ));
        assert_eq!(
            error.to_string(),
            "the relay refused: a\u{fffd}]52;c;eA==\u{fffd}  b\u{fffd}2J\u{fffd}"
        );
    }
}

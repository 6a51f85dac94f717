//! The demo's side of the relay's HTTP routes, with long polling for its hosts' connections.

use crate::{outbound, to_json};
use beckon_protocol::VERSION;
use beckon_protocol::api::{Challenge, Poll, Problem, Session, SignIn};
use beckon_protocol::keys::Keyring;
use beckon_protocol::roster::Roster;
use beckon_protocol::signed::Signed;
use beckon_protocol::wire::ToRelay;
use serde::Serialize;
use serde::de::DeserializeOwned;
use std::net::SocketAddr;

#[derive(Clone)]
pub struct Api {
    client: reqwest::Client,
    relay: SocketAddr,
    poll: Option<String>,
}

impl Api {
    pub fn new(relay: SocketAddr) -> anyhow::Result<Self> {
        Ok(Self {
            client: outbound::local_client()?,
            relay,
            poll: None,
        })
    }

    /// A refusal is a [`Problem`].
    pub async fn post<T: DeserializeOwned>(
        &self,
        route: &str,
        body: &impl Serialize,
    ) -> anyhow::Result<T> {
        let request = self
            .client
            .post(format!("http://{}/v1/{route}", self.relay))
            .body(to_json(body));
        let response = self
            .poll
            .iter()
            .fold(request, |request, id| request.header("beckon-poll", id))
            .send()
            .await?;
        let status = response.status();
        let body = response.bytes().await?;
        if !status.is_success() {
            return Err(serde_json::from_slice::<Problem>(&body)?.into());
        }
        Ok(serde_json::from_slice(if body.is_empty() {
            b"null"
        } else {
            &body
        })?)
    }

    /// Signs in, and gives the client of a new polling session.
    pub async fn connect(&self, keys: &Keyring, roster: &Roster) -> anyhow::Result<Self> {
        let challenge: Challenge = self.post("challenge", &()).await?;
        let proof = Signed::new(&challenge, keys, roster.fleet());
        let Session { token, .. } = self.post("sign-in", &SignIn::new(proof, None)).await?;
        let Poll { session } = self
            .post(
                "poll",
                &ToRelay::Hello {
                    version: VERSION,
                    token,
                    head: roster.head(),
                },
            )
            .await?;
        Ok(Self {
            poll: Some(session),
            ..self.clone()
        })
    }
}

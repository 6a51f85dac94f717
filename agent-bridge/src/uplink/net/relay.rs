//! The relay's routes, and keeping a roster level with the relay's. Only a well-formed `Problem` counts as
//! the relay's own word; any other refusal came from something in between.

use super::{Client, Dialer, Error, Response, Step, Target};
use beckon_protocol::api::{Challenge, Code, Entries, Info, Problem, Session, SignIn};
use beckon_protocol::ids::FleetId;
use beckon_protocol::keys::Keyring;
use beckon_protocol::roster::{Head, Pass, Roster, RosterError, Standing};
use beckon_protocol::signed::Signed;
use hyper::{Method, StatusCode};
use serde::{Serialize, de::DeserializeOwned};

/// A relay's URL as a person types it, in the form that is stored. Without a scheme it is HTTPS.
pub fn relay_url(text: &str) -> Result<String, Error> {
    let text = text.trim().split(['#', '?']).next().unwrap_or_default();
    let target = Target::parse(&if text.contains("://") {
        text.to_owned()
    } else {
        format!("https://{text}")
    })?;
    let scheme = if target.tls { "https" } else { "http" };
    Ok(format!(
        "{scheme}://{}{}",
        target.authority(),
        target.path().trim_end_matches('/')
    ))
}

pub struct Relay {
    client: Client,
    /// The header that says who calls: a token, or a long poll's session.
    credential: Option<(&'static str, String)>,
}

impl Relay {
    pub fn new(dialer: &Dialer, url: &str) -> Result<Self, Error> {
        Ok(Self {
            client: Client::new(dialer.clone(), Target::parse(url)?),
            credential: None,
        })
    }

    pub fn dialer(&self) -> &Dialer {
        &self.client.dialer
    }

    pub fn target(&self) -> &Target {
        &self.client.target
    }

    /// A route's path under the relay's own.
    pub fn path(&self, route: &str) -> String {
        format!("{}/v1/{route}", self.target().path().trim_end_matches('/'))
    }

    /// The same relay, over another connection and with the same credential.
    pub fn another(&self) -> Self {
        Self {
            client: Client::new(self.dialer().clone(), self.target().clone()),
            credential: self.credential.clone(),
        }
    }

    pub fn enter_poll(&mut self, session: String) {
        self.credential = Some(("beckon-poll", session));
    }

    pub async fn get<T: DeserializeOwned>(&mut self, route: &str) -> Result<T, Error> {
        let response = self.call(Method::GET, route, Vec::new()).await?;
        self.parse(&response)
    }

    pub async fn post<T: DeserializeOwned>(
        &mut self,
        route: &str,
        body: &impl Serialize,
    ) -> Result<T, Error> {
        let body = serde_json::to_vec(body).expect("wire types have only string keys");
        let response = self.call(Method::POST, route, body).await?;
        self.parse(&response)
    }

    pub async fn call(
        &mut self,
        method: Method,
        route: &str,
        json: Vec<u8>,
    ) -> Result<Response, Error> {
        let mut headers = vec![
            ("content-type", "application/json"),
            ("cache-control", "no-cache"),
        ];
        headers.extend(
            self.credential
                .as_ref()
                .map(|(name, value)| (*name, value.as_str())),
        );
        let response = self
            .client
            .request(method, &self.path(route), &headers, json)
            .await?;
        if response.status.is_success() {
            return Ok(response);
        }
        Err(problem_in(&response.body).map_or_else(|| self.stranger(&response), Error::from))
    }

    fn parse<T: DeserializeOwned>(&self, response: &Response) -> Result<T, Error> {
        serde_json::from_slice(&response.body).map_err(|_| self.stranger(response))
    }

    /// Explains a response that is not the relay's.
    fn stranger(&self, response: &Response) -> Error {
        let target = self.target();
        let status = response.status;
        let name = target.authority();
        let proxy = target.proxy().ok().flatten();
        let location = response
            .headers
            .get("location")
            .and_then(|value| value.to_str().ok());
        let message = match (status, proxy, location) {
            (StatusCode::PROXY_AUTHENTICATION_REQUIRED, Some(proxy), _) => {
                return proxy.wants_credentials();
            }
            (StatusCode::FORBIDDEN, Some(proxy), _) => {
                return proxy.forbids(target, &status.to_string());
            }
            (StatusCode::FORBIDDEN, None, _) => {
                format!(
                    "something before the relay refuses {name} ({status}); add it to the network's allowlist"
                )
            }
            (_, _, Some(to)) if status.is_redirection() => {
                format!(
                    "{name} redirects to {to}; if the relay has moved, run `agent-bridge relay URL`"
                )
            }
            _ if status.is_server_error() => {
                format!("cannot reach the relay behind {name} ({status}); check that it is running")
            }
            _ => format!(
                "what answers at {name} is not a Beckon relay ({status}); check the address and its path"
            ),
        };
        Error::new(Step::Http, message)
    }

    /// Whether a relay is there, and speaks this bridge's protocol. It also learns the relay's time.
    pub async fn check(&mut self) -> Result<(), Error> {
        let Info {
            version,
            oldest_version,
            now,
            ..
        } = self.get("info").await?;
        if let Some(now) = now {
            crate::sys::clock::note_relay_time(now);
        }
        let older = match beckon_protocol::VERSION {
            ours if ours > version => "beckon-relay",
            ours if ours < oldest_version => "agent-bridge",
            _ => return Ok(()),
        };
        Err(Error::new(
            Step::Http,
            format!("the relay and this bridge speak different protocols; upgrade {older}"),
        ))
    }

    /// Later calls carry the session's token.
    pub async fn sign_in(
        &mut self,
        who: &Keyring,
        fleet: &FleetId,
        pass: Option<&Signed<Pass>>,
    ) -> Result<Session, Error> {
        self.credential = None;
        let challenge: Challenge = self.post("challenge", &serde_json::json!({})).await?;
        let proof = SignIn::new(Signed::new(&challenge, who, fleet), pass.cloned());
        let session: Session = self.post("sign-in", &proof).await?;
        self.credential = Some(("authorization", format!("Bearer {}", session.token)));
        Ok(session)
    }

    /// Signs in, first refilling a relay whose backup is older than this member.
    pub async fn sign_in_with(
        &mut self,
        roster: &Roster,
        who: &Keyring,
        pass: Option<&Signed<Pass>>,
    ) -> Result<Session, Error> {
        let error = match self.sign_in(who, roster.fleet(), pass).await {
            Err(error) if error.code() == Some(Code::UnknownMember) => error,
            Err(error) if error.code() == Some(Code::UnknownFleet) => {
                // A relay that has the fleet but cannot read its first entry takes that one back.
                let mut first = Entries::of(roster, 0);
                first.entries.truncate(1);
                self.post::<Head>(&format!("fleets/{}/roster", roster.fleet()), &first)
                    .await
                    .map_err(|_| error)?;
                return Err(Error::new(
                    Step::SignIn,
                    "the relay had lost this fleet's roster, and is being refilled",
                ));
            }
            other => return other,
        };
        let Some(head) = error
            .problem
            .as_ref()
            .and_then(|problem| problem.head.clone())
        else {
            return Err(error);
        };
        match roster.standing(&head) {
            Standing::Ahead => {
                self.refill(roster, head).await.map_err(cannot_refill)?;
            }
            Standing::Forked => return Err(fork()),
            Standing::Level | Standing::Behind => return Err(error),
        }
        self.sign_in(who, roster.fleet(), pass).await
    }

    /// The whole roster, verified, for one who has none. The caller checks that it is the right fleet's.
    pub async fn roster(&mut self) -> Result<Roster, Error> {
        let Entries { entries, head, .. } = self.get("roster?from=0").await?;
        let mut roster = Roster::from_entries(entries).map_err(invalid)?;
        self.level(&mut roster, head).await?;
        Ok(roster)
    }

    /// Fetches what the roster lacks, or offers what the relay lacks. `head` is the relay's.
    pub async fn level(&mut self, roster: &mut Roster, mut head: Head) -> Result<(), Error> {
        loop {
            head = match roster.standing(&head) {
                Standing::Level => return Ok(()),
                Standing::Forked => return Err(fork()),
                Standing::Ahead => self.refill(roster, head).await?,
                Standing::Behind => {
                    let had = roster.head().len;
                    let more: Entries = self.get(&format!("roster?from={had}")).await?;
                    roster.extend(more.from, more.entries).map_err(invalid)?;
                    if roster.head().len == had {
                        return Err(stuck());
                    }
                    more.head
                }
            };
        }
    }

    /// Offers the entries past the relay's `head`, and gives its new head.
    pub async fn refill(&mut self, roster: &Roster, mut head: Head) -> Result<Head, Error> {
        while roster.standing(&head) == Standing::Ahead {
            let had = head.len;
            head = self
                .post(
                    &format!("fleets/{}/roster", roster.fleet()),
                    &Entries::of(roster, had),
                )
                .await?;
            if head.len <= had {
                return Err(stuck());
            }
        }
        Ok(head)
    }
}

/// Many gateways also refuse with a `code` and a `message`. Only the relay adds `head`, if only as null.
fn problem_in(body: &[u8]) -> Option<Problem> {
    let json = serde_json::from_slice::<serde_json::Value>(body)
        .ok()
        .filter(|json| json.get("head").is_some())?;
    serde_json::from_value(json).ok()
}

pub fn fork() -> Error {
    let fix =
        "restore the relay's newest backup, or join again with `agent-bridge join --replace LINK`";
    Error::new(
        Step::Roster,
        format!("the relay's roster has forked from this host's, so answers are refused; {fix}"),
    )
}

pub fn invalid(error: RosterError) -> Error {
    match error {
        // What the far side of a fork looks like from this one.
        RosterError::OutOfOrder | RosterError::Unknown => fork(),
        _ => Error::new(
            Step::Roster,
            format!("the relay sent a roster that does not verify ({error}); check who runs it"),
        ),
    }
}

fn stuck() -> Error {
    Error::new(
        Step::SignIn,
        "the relay's roster does not move on; check the relay's log",
    )
}

fn cannot_refill(error: Error) -> Error {
    if error.code() != Some(Code::InviteExpired) {
        return error;
    }
    let fix = "open the app on a device that it knows, or run `agent-bridge members` here";
    Error::new(
        Step::SignIn,
        format!("the relay was restored from before this host joined; {fix}"),
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_relays_url_has_one_stored_form() {
        for (typed, stored) in [
            ("relay.example", "https://relay.example"),
            (
                " HTTPS://Relay.Example:443/beckon/#x\n",
                "https://relay.example/beckon",
            ),
            ("http://[::1]:8080/", "http://[::1]:8080"),
        ] {
            assert_eq!(relay_url(typed).unwrap(), stored);
        }
        assert!(
            ["", "ftp://relay.example", "https://a b"]
                .iter()
                .all(|typed| relay_url(typed).is_err())
        );
    }
}

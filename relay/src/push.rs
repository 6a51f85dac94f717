//! Web Push (RFC 8030, 8291, 8292): where the relay may send, how a message is built, and what the push
//! service's answer means. An endpoint is a secret, and never reaches a log.

use crate::pager::Outcome;
use crate::{lock, now, outbound};
use anyhow::anyhow;
use beckon_protocol::Millis;
use beckon_protocol::api::{Code, Problem};
use beckon_protocol::ids;
use beckon_protocol::page::{News, Push, Subscription};
use reqwest::{Client, Response};
use std::collections::HashMap;
use std::sync::Mutex;
use std::time::Duration;
use url::{Origin, Url};
use web_push::{
    ContentEncoding, PartialVapidSignatureBuilder, SubscriptionInfo, Urgency, VapidSignatureBuilder, WebPushError,
    WebPushMessageBuilder, WebPushPayload, request_builder,
};

/// A leading dot stands for any subdomain.
const KNOWN_SERVICES: [&str; 6] = [
    "fcm.googleapis.com",
    "android.googleapis.com",
    "jmt17.google.com",
    "updates.push.services.mozilla.com",
    ".notify.windows.com",
    ".push.apple.com",
];
/// `ece` pads to a multiple of 128 bytes, so a little less fits than RFC 8291 allows.
const MAX_PLAINTEXT_BYTES: usize = 3967;
const MAX_ENDPOINT_BYTES: usize = 2048;
/// How long a push service keeps a push for a phone that is off: as long as a request stays answerable.
const TTL_SECONDS: u32 = 24 * 60 * 60;
const TIMEOUT: Duration = Duration::from_secs(10);
/// Apple asks that a token be renewed at most hourly. It is valid for twice this.
const TOKEN_REUSE: Millis = 6 * 60 * 60 * 1000;
const MAX_TOKENS: usize = 256;
const MAX_REASON_CHARS: usize = 200;
/// The contact for push services where the relay has no public name. Apple refuses `localhost`.
const NO_CONTACT: &str = "mailto:beckon-relay@example.com";

pub struct Pusher {
    client: Client,
    key: PartialVapidSignatureBuilder,
    contact: String,
    app: String,
    extra_origins: Vec<Origin>,
    /// By push service: when it was made, and the `Authorization` header.
    tokens: Mutex<HashMap<String, (Millis, String)>>,
}

impl Pusher {
    /// A P-256 scalar in base64url.
    pub fn fresh_key() -> String {
        let mut keys = std::iter::repeat_with(|| ids::encode(&ids::random::<32>()));
        keys.find(|key| VapidSignatureBuilder::from_base64_no_sub(key).is_ok()).expect("the iterator is endless")
    }

    pub fn new(key: &str, relay: &Url, extra_origins: &[Url]) -> anyhow::Result<Self> {
        let is_public = |name: &str| name.contains('.') && !name.contains("localhost") && !name.ends_with(".invalid");
        let name = relay.domain().filter(|name| relay.scheme() == "https" && is_public(name));
        Ok(Self {
            client: outbound::client()?,
            key: VapidSignatureBuilder::from_base64_no_sub(key)
                .map_err(|_| anyhow!("the stored VAPID key is damaged"))?,
            contact: name.map_or_else(|| NO_CONTACT.to_owned(), |name| format!("https://{name}")),
            app: format!("{}/", relay.as_str().trim_end_matches('/')),
            extra_origins: extra_origins.iter().map(Url::origin).collect(),
            tokens: Mutex::default(),
        })
    }

    pub fn public_key(&self) -> String {
        ids::encode(&self.key.get_public_key())
    }

    pub fn check(&self, subscription: &Subscription) -> Result<(), Problem> {
        self.endpoint(subscription)?;
        let message = "the subscription's keys are not valid; send p256dh and auth in base64url";
        encrypt(subscription, b"?").map(drop).ok_or_else(|| Problem::new(Code::BadRequest, message))
    }

    fn endpoint(&self, Subscription { endpoint, .. }: &Subscription) -> Result<Url, Problem> {
        let is_plain = |url: &Url| url.username().is_empty() && url.password().is_none() && url.origin().is_tuple();
        let url = Url::parse(endpoint).ok().filter(|url| endpoint.len() <= MAX_ENDPOINT_BYTES && is_plain(url));
        let url =
            url.ok_or_else(|| Problem::new(Code::BadRequest, "the subscription's endpoint is not a web address"))?;
        let name = url.domain().filter(|_| url.scheme() == "https" && url.port().is_none()).unwrap_or_default();
        let is_known = |known: &&str| if known.starts_with('.') { name.ends_with(known) } else { name == *known };
        if KNOWN_SERVICES.iter().any(is_known) || self.extra_origins.contains(&url.origin()) {
            return Ok(url);
        }
        let origin = url.origin().ascii_serialization();
        let message = format!("this relay does not send to {origin}; its operator can add it with --push-origin");
        Err(Problem::new(Code::Forbidden, message))
    }

    pub async fn send(&self, to: &Subscription, push: Push) -> Outcome {
        tokio::time::timeout(TIMEOUT, self.send_shrinking(to, push)).await.unwrap_or(Outcome::Retry(None))
    }

    async fn send_shrinking(&self, to: &Subscription, mut push: Push) -> Outcome {
        // The operator may have withdrawn the origin since the device subscribed.
        let endpoint = match self.endpoint(to) {
            Ok(endpoint) => endpoint,
            Err(problem) => return Outcome::Refused(problem.message),
        };
        loop {
            let body = self.body(&push);
            if body.len() > MAX_PLAINTEXT_BYTES && shrink(&mut push.news) {
                continue;
            }
            let Ok(request) = self.request(&endpoint, to, &body) else {
                return Outcome::Refused("the relay could not build a push for this subscription".to_owned());
            };
            let response = match request.send().await {
                Ok(response) => response,
                Err(error) => {
                    let error = anyhow::Error::from(error.without_url());
                    tracing::warn!(service = endpoint.host_str(), "cannot reach a push service: {error:#}");
                    return Outcome::Retry(None);
                }
            };
            return match response.status().as_u16() {
                200..300 => Outcome::Accepted,
                404 | 410 => Outcome::Gone,
                413 if shrink(&mut push.news) => continue,
                408 | 429 | 500.. => {
                    let header = response.headers().get("retry-after").and_then(|value| value.to_str().ok());
                    Outcome::Retry(header.and_then(|header| retry_after(header, now())))
                }
                _ => Outcome::Refused(reason(response, &endpoint).await),
            };
        }
    }

    /// Declarative Web Push: where the service worker fails, iOS shows this text and counts no silent push.
    fn body(&self, push: &Push) -> String {
        let title = match push.news {
            News::Alerts { count: 1, .. } => "An agent needs you",
            News::Alerts { .. } => "Agents need you",
            News::Silent { .. } => "A host has gone silent",
            News::NewDevice { .. } => "A new device joined your fleet",
            News::Test => "Test page from Beckon",
        };
        let notification = serde_json::json!({ "title": title, "navigate": self.app, "data": push });
        serde_json::json!({ "web_push": 8030, "mutable": true, "notification": notification }).to_string()
    }

    fn request(&self, endpoint: &Url, to: &Subscription, body: &str) -> Result<reqwest::RequestBuilder, WebPushError> {
        let info = SubscriptionInfo::new(endpoint.as_str(), &to.p256dh, &to.auth);
        let mut builder = WebPushMessageBuilder::new(&info);
        builder.set_ttl(TTL_SECONDS);
        builder.set_urgency(Urgency::High);
        let mut message = builder.build()?;
        // The builder stops at 3052 bytes, which is less than one long summary beside a pass.
        message.payload = Some(WebPushPayload {
            content: encrypt(to, body.as_bytes()).ok_or(WebPushError::InvalidCryptoKeys)?,
            crypto_headers: vec![("Authorization", self.authorization(endpoint, &info)?)],
            content_encoding: ContentEncoding::Aes128Gcm,
        });
        let (head, body) = request_builder::build_request::<Vec<u8>>(message).into_parts();
        let request = self.client.post(endpoint.clone()).body(body);
        Ok(head.headers.iter().fold(request, |request, (name, value)| request.header(name.as_str(), value.as_bytes())))
    }

    fn authorization(&self, endpoint: &Url, info: &SubscriptionInfo) -> Result<String, WebPushError> {
        let (origin, now) = (endpoint.origin().ascii_serialization(), now());
        let mut tokens = lock(&self.tokens);
        if let Some((_, header)) = tokens.get(&origin).filter(|(made, _)| now.abs_diff(*made) < TOKEN_REUSE) {
            return Ok(header.clone());
        }
        let mut signer = self.key.clone().add_sub_info(info);
        // Left to itself, the crate drops the port.
        signer.add_claim("aud", origin.as_str());
        signer.add_claim("sub", self.contact.as_str());
        signer.add_claim("exp", (now + 2 * TOKEN_REUSE) / 1000);
        let header = format!("vapid t={}, k={}", signer.build()?.auth_t, self.public_key());
        if tokens.len() >= MAX_TOKENS {
            tokens.clear();
        }
        tokens.insert(origin, (now, header.clone()));
        Ok(header)
    }
}

fn encrypt(to: &Subscription, plaintext: &[u8]) -> Option<Vec<u8>> {
    let [key, auth] = [&to.p256dh, &to.auth].map(|text| ids::decode(text.trim_end_matches('=')));
    ece::encrypt(&key.filter(|key| key.len() == 65)?, &auth?, plaintext).ok()
}

/// Leaves out a summary, or half of the hosts. The count still tells of them.
fn shrink(news: &mut News) -> bool {
    match news {
        News::Alerts { items, .. } => items.pop().is_some(),
        News::Silent { hosts, .. } => !hosts.split_off(hosts.len() / 2).is_empty(),
        News::NewDevice { .. } | News::Test => false,
    }
}

/// Seconds, or a date.
fn retry_after(header: &str, now: Millis) -> Option<Millis> {
    let date = || jiff::fmt::rfc2822::DateTimeParser::new().parse_timestamp(header).ok();
    let seconds = header.trim().parse::<Millis>().ok().map(|seconds| seconds.saturating_mul(1000));
    seconds.or_else(|| Some(Millis::try_from(date()?.as_millisecond()).ok()?.saturating_sub(now)))
}

async fn reason(mut response: Response, endpoint: &Url) -> String {
    let (status, body) = (response.status().as_u16(), response.chunk().await.ok().flatten().unwrap_or_default());
    let json = serde_json::from_slice::<serde_json::Value>(&body).unwrap_or_default();
    let said =
        json["reason"].as_str().or(json["message"].as_str()).map_or_else(|| String::from_utf8_lossy(&body), Into::into);
    let said = if endpoint.path().len() > 1 { said.replace(endpoint.path(), "/…") } else { said.into_owned() };
    let said: String = said.chars().filter(|c| !c.is_control()).take(MAX_REASON_CHARS).collect();
    format!("the push service answered {status} {said}").trim_end().to_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    const RECEIVER: &str = "BCVxsr7N_eNgVRqvHtD0zTZsEc6-VV-JvLexhqUzORcxaOzi6-AYWXvTBHm4bjyPjs7Vd8pZGH6SRpkNtoIAiw4";
    const AUTH: &str = "BTBZMqHH6r4Tts7J_aSIgg";

    fn subscription(endpoint: &str) -> Subscription {
        Subscription {
            endpoint: endpoint.to_owned(),
            p256dh: RECEIVER.to_owned(),
            auth: AUTH.to_owned(),
            app_url: None,
        }
    }

    fn decrypt(body: &[u8]) -> Vec<u8> {
        let secret = ids::decode("q1dXpw3UpT5VOmu_cf_v6ih07Aems3njxI-JWgLcM94").unwrap();
        let keys = ece::EcKeyComponents::new(secret, ids::decode(RECEIVER).unwrap());
        ece::decrypt(&keys, &ids::decode(AUTH).unwrap(), body).unwrap()
    }

    /// Encryption draws its own key and salt, so the vector pins the decryption that then checks it.
    #[test]
    fn rfc_8291s_example_opens_and_so_does_the_longest_push() {
        let example = "DGv6ra1nlYgDCS1FRnbzlwAAEABBBP4z9KsN6nGRTbVYI_c7VJSPQTBtkgcy27mlmlMoZIIgDll6e3vCYLocInmYWAmS6TlzAC8\
                       wEqKK6PBru3jl7A_yl95bQpu6cVPTpK4Mqgkf1CXztLVBSt2Ks3oZwbuwXPXLWyouBWLVWGNWQexSgSxsj_Qulcy4a-fN";
        assert_eq!(decrypt(&ids::decode(example).unwrap()), b"When I grow up, I want to be a watermelon");

        let longest = [b'x'; MAX_PLAINTEXT_BYTES];
        let body = encrypt(&subscription(""), &longest).unwrap();
        assert!(body.len() <= 4096, "{}", body.len());
        assert_eq!(decrypt(&body), longest);
    }

    #[test]
    fn only_known_push_services_and_the_operators_own_are_admitted() {
        let (relay, own) = ("https://beckon.example".parse().unwrap(), "http://push.example:8080".parse().unwrap());
        let pusher = Pusher::new(&Pusher::fresh_key(), &relay, &[own]).unwrap();
        for (endpoint, admitted) in [
            ("https://fcm.googleapis.com/fcm/send/x", true),
            ("https://WEB.push.apple.com/x", true),
            ("http://push.example:8080/x", true),
            ("http://push.example/x", false),
            ("http://fcm.googleapis.com/x", false),
            ("https://fcm.googleapis.com:8443/x", false),
            ("https://fcm.googleapis.com.example/x", false),
            ("https://fcm.googleapis.com@other.example/x", false),
            ("https://notpush.apple.com/x", false),
            ("data:text/plain,x", false),
        ] {
            assert_eq!(pusher.check(&subscription(endpoint)).is_ok(), admitted, "{endpoint}");
        }
    }

    #[test]
    fn retry_after_is_read_as_seconds_or_as_a_date() {
        assert_eq!(retry_after("120", 5), Some(120_000));
        assert_eq!(retry_after("Thu, 01 Jan 1970 00:01:00 GMT", 15_000), Some(45_000));
        assert_eq!(retry_after("soon", 0), None);
    }
}

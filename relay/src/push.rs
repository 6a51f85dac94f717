//! Web Push (RFC 8030, 8291, 8292): where the relay may send, how a message is built, and what the push
//! service's answer means. An endpoint is a secret, and never reaches a log.

mod message;

use crate::config::{self, contact};
use crate::pager::Outcome;
use crate::{lock, now, outbound};
use anyhow::anyhow;
use beckon_protocol::Millis;
use beckon_protocol::api::{Code, Problem};
use beckon_protocol::ids;
use beckon_protocol::page::{Push, Subscription};
use message::shrink;
use reqwest::{Client, Response};
use std::collections::HashMap;
use std::sync::Mutex;
use std::time::Duration;
use url::{Origin, Url};
use web_push::{
    ContentEncoding, PartialVapidSignatureBuilder, SubscriptionInfo, Urgency,
    VapidSignatureBuilder, WebPushError, WebPushMessageBuilder, WebPushPayload, request_builder,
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
/// It goes into every push, and takes room from the summaries.
const MAX_APP_URL_BYTES: usize = 512;
/// Edge on Android has no push service, and subscribes to this name in its place.
const NO_SERVICE: &str = "permanently-removed.invalid";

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
        keys.find(|key| VapidSignatureBuilder::from_base64_no_sub(key).is_ok())
            .expect("the iterator is endless")
    }

    pub fn new(
        key: &str,
        relay: &Url,
        contact: Option<String>,
        extra_origins: &[Url],
    ) -> anyhow::Result<Self> {
        Ok(Self {
            client: outbound::client()?,
            key: VapidSignatureBuilder::from_base64_no_sub(key)
                .map_err(|_| anyhow!("the stored VAPID key is damaged"))?,
            contact: contact.unwrap_or_else(|| contact::of_relay(relay)),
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
        self.app_url(subscription)?;
        let message = "the subscription's keys are not valid; send p256dh and auth in base64url";
        encrypt(subscription, b"?")
            .map(drop)
            .ok_or_else(|| Problem::new(Code::BadRequest, message))
    }

    /// What a tap on the notification opens, where the service worker has not replaced it.
    fn app_url(&self, subscription: &Subscription) -> Result<String, Problem> {
        let Some(text) = &subscription.app_url else {
            return Ok(self.app.clone());
        };
        match config::web_url(text) {
            Ok(url) if url.password().is_none() && url.as_str().len() <= MAX_APP_URL_BYTES => {
                Ok(url.into())
            }
            _ => {
                let message = format!(
                    "the app's address must be an http or https URL of at most {MAX_APP_URL_BYTES} bytes, with no user, \
                     query or fragment"
                );
                Err(Problem::new(Code::BadRequest, message))
            }
        }
    }

    fn endpoint(&self, Subscription { endpoint, .. }: &Subscription) -> Result<Url, Problem> {
        let is_plain = |url: &Url| {
            url.username().is_empty() && url.password().is_none() && url.origin().is_tuple()
        };
        let url = Url::parse(endpoint)
            .ok()
            .filter(|url| endpoint.len() <= MAX_ENDPOINT_BYTES && is_plain(url));
        let url = url.ok_or_else(|| {
            Problem::new(
                Code::BadRequest,
                "the subscription's endpoint is not a web address",
            )
        })?;
        let name = url
            .domain()
            .filter(|_| url.scheme() == "https" && url.port().is_none())
            .unwrap_or_default();
        let is_known = |known: &&str| {
            if known.starts_with('.') {
                name.ends_with(known)
            } else {
                name == *known
            }
        };
        if KNOWN_SERVICES.iter().any(is_known) || self.extra_origins.contains(&url.origin()) {
            return Ok(url);
        }
        if name == NO_SERVICE {
            let message =
                "this browser has no push service; on Android, pair Beckon in Chrome or Firefox";
            return Err(Problem::new(Code::BadRequest, message));
        }
        let origin = url.origin().ascii_serialization();
        let message = format!(
            "this relay does not send to {origin}; its operator can add it with --push-origin"
        );
        Err(Problem::new(Code::Forbidden, message))
    }

    pub async fn send(&self, to: &Subscription, push: Push) -> Outcome {
        tokio::time::timeout(TIMEOUT, self.send_shrinking(to, push))
            .await
            .unwrap_or(Outcome::Retry(None))
    }

    async fn send_shrinking(&self, to: &Subscription, mut push: Push) -> Outcome {
        // The operator may have withdrawn the origin since the device subscribed.
        let endpoint = match self.endpoint(to) {
            Ok(endpoint) => endpoint,
            Err(problem) => return Outcome::Refused(problem.message),
        };
        let app = self.app_url(to).unwrap_or_else(|_| self.app.clone());
        loop {
            let body = message::body(&push, &app);
            if body.len() > MAX_PLAINTEXT_BYTES && shrink(&mut push.news) {
                continue;
            }
            let Ok(request) = self.request(&endpoint, to, &body) else {
                return Outcome::Refused(
                    "the relay could not build a push for this subscription".to_owned(),
                );
            };
            let response = match request.send().await {
                Ok(response) => response,
                Err(error) => {
                    let error = anyhow::Error::from(error.without_url());
                    tracing::warn!(
                        service = endpoint.host_str(),
                        "cannot reach a push service: {error:#}"
                    );
                    return Outcome::Retry(None);
                }
            };
            return match response.status().as_u16() {
                200..300 => Outcome::Accepted,
                404 | 410 => Outcome::Gone,
                413 if shrink(&mut push.news) => continue,
                // Windows' service throttles with 406.
                406 | 408 | 429 | 500.. => {
                    let header = response
                        .headers()
                        .get("retry-after")
                        .and_then(|value| value.to_str().ok());
                    Outcome::Retry(header.and_then(|header| retry_after(header, now())))
                }
                _ => Outcome::Refused(reason(response, &endpoint).await),
            };
        }
    }

    fn request(
        &self,
        endpoint: &Url,
        to: &Subscription,
        body: &str,
    ) -> Result<reqwest::RequestBuilder, WebPushError> {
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
        Ok(head.headers.iter().fold(request, |request, (name, value)| {
            request.header(name.as_str(), value.as_bytes())
        }))
    }

    fn authorization(
        &self,
        endpoint: &Url,
        info: &SubscriptionInfo,
    ) -> Result<String, WebPushError> {
        let origin = endpoint.origin().ascii_serialization();
        let now = now();
        let mut tokens = lock(&self.tokens);
        if let Some((_, header)) = tokens
            .get(&origin)
            .filter(|(made, _)| now.abs_diff(*made) < TOKEN_REUSE)
        {
            return Ok(header.clone());
        }
        let mut signer = self.key.clone().add_sub_info(info);
        // Left to itself, the crate drops the port.
        signer.add_claim("aud", origin.as_str());
        signer.add_claim("sub", self.contact.as_str());
        signer.add_claim("exp", (now + 2 * TOKEN_REUSE) / 1000);
        let header = format!(
            "vapid t={}, k={}",
            signer.build()?.auth_t,
            self.public_key()
        );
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

/// Seconds, or a date.
fn retry_after(header: &str, now: Millis) -> Option<Millis> {
    let date = || {
        jiff::fmt::rfc2822::DateTimeParser::new()
            .parse_timestamp(header)
            .ok()
    };
    let seconds = header
        .trim()
        .parse::<Millis>()
        .ok()
        .map(|seconds| seconds.saturating_mul(1000));
    seconds.or_else(|| {
        Some(
            Millis::try_from(date()?.as_millisecond())
                .ok()?
                .saturating_sub(now),
        )
    })
}

async fn reason(mut response: Response, endpoint: &Url) -> String {
    let status = response.status().as_u16();
    // Windows' service gives its reason in a header.
    let body = match response.headers().get("x-wns-error-description") {
        Some(header) => header.as_bytes().to_vec(),
        None => response
            .chunk()
            .await
            .ok()
            .flatten()
            .unwrap_or_default()
            .to_vec(),
    };
    let json = serde_json::from_slice::<serde_json::Value>(&body).unwrap_or_default();
    let said = json["reason"]
        .as_str()
        .or(json["message"].as_str())
        .map_or_else(|| String::from_utf8_lossy(&body), Into::into);
    let said = if endpoint.path().len() > 1 {
        said.replace(endpoint.path(), "/…")
    } else {
        said.into_owned()
    };
    let said: String = said
        .chars()
        .filter(|c| !c.is_control())
        .take(MAX_REASON_CHARS)
        .collect();
    format!("the push service answered {status} {said}")
        .trim_end()
        .to_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    const RECEIVER: &str =
        "BCVxsr7N_eNgVRqvHtD0zTZsEc6-VV-JvLexhqUzORcxaOzi6-AYWXvTBHm4bjyPjs7Vd8pZGH6SRpkNtoIAiw4";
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
        assert_eq!(
            decrypt(&ids::decode(example).unwrap()),
            b"When I grow up, I want to be a watermelon"
        );

        let longest = [b'x'; MAX_PLAINTEXT_BYTES];
        let body = encrypt(&subscription(""), &longest).unwrap();
        assert!(body.len() <= 4096, "{}", body.len());
        assert_eq!(decrypt(&body), longest);
    }

    #[test]
    fn only_known_push_services_and_the_operators_own_are_admitted() {
        let (relay, own) = (
            "https://beckon.example".parse().unwrap(),
            "http://push.example:8080".parse().unwrap(),
        );
        let pusher = Pusher::new(&Pusher::fresh_key(), &relay, None, &[own]).unwrap();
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
            assert_eq!(
                pusher.check(&subscription(endpoint)).is_ok(),
                admitted,
                "{endpoint}"
            );
        }
    }

    fn pusher() -> Pusher {
        Pusher::new(
            &Pusher::fresh_key(),
            &"https://beckon.example/team".parse().unwrap(),
            None,
            &[],
        )
        .unwrap()
    }

    #[test]
    fn a_browser_with_no_push_service_is_told_to_use_another() {
        let problem = pusher()
            .check(&subscription(
                "https://permanently-removed.invalid/fcm/send/x",
            ))
            .unwrap_err();
        assert!(problem.message.contains("Chrome or Firefox"), "{problem}");
    }

    #[test]
    fn a_tap_opens_the_app_that_the_subscription_names_which_must_be_a_plain_web_address() {
        let opens = |url: Option<&str>| {
            pusher()
                .app_url(&Subscription {
                    app_url: url.map(str::to_owned),
                    ..subscription("")
                })
                .ok()
        };
        assert_eq!(opens(None).unwrap(), "https://beckon.example/team/");
        assert_eq!(
            opens(Some("https://App.example/tools/")).unwrap(),
            "https://app.example/tools/"
        );
        let long = format!("https://app.example/{}", "x".repeat(MAX_APP_URL_BYTES));
        for url in [
            "",
            "/app/",
            "javascript:1",
            "https://:secret@app.example/",
            "https://app.example/#x",
            &long,
        ] {
            assert_eq!(opens(Some(url)), None, "{url}");
        }
    }

    #[test]
    fn retry_after_is_read_as_seconds_or_as_a_date() {
        assert_eq!(retry_after("120", 5), Some(120_000));
        assert_eq!(
            retry_after("Thu, 01 Jan 1970 00:01:00 GMT", 15_000),
            Some(45_000)
        );
        assert_eq!(retry_after("soon", 0), None);
    }
}

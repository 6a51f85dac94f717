//! A push service on loopback that decrypts what it gets and answers as a story tells it to.

use super::{Member, until};
use axum::body::Bytes;
use axum::extract::Path;
use axum::http::StatusCode;
use beckon_protocol::ids;
use beckon_protocol::page::{News, Push, Subscription};
use std::collections::VecDeque;
use std::sync::{Arc, Mutex};

pub struct PushService {
    pub url: String,
    keys: (String, String),
    state: Arc<Mutex<State>>,
}

#[derive(Default)]
struct State {
    answers: VecDeque<u16>,
    /// Every try, with the last part of its endpoint.
    pushes: VecDeque<(String, Push)>,
}

impl PushService {
    pub async fn start() -> Self {
        let (pair, auth) = ece::generate_keypair_and_auth_secret().unwrap();
        let (pair, state) = (
            pair.raw_components().unwrap(),
            Arc::new(Mutex::new(State::default())),
        );
        let (keys, shared) = (
            (ids::encode(pair.public_key()), ids::encode(&auth)),
            state.clone(),
        );
        let take = async move |Path(name): Path<String>, body: Bytes| {
            assert!(body.len() <= 4096);
            let message: serde_json::Value =
                serde_json::from_slice(&ece::decrypt(&pair, &auth, &body).unwrap()).unwrap();
            let mut state = shared.lock().unwrap();
            state.pushes.push_back((
                name,
                serde_json::from_value(message["notification"]["data"].clone()).unwrap(),
            ));
            let status = StatusCode::from_u16(state.answers.pop_front().unwrap_or(201)).unwrap();
            (
                status,
                [("retry-after", "1"), ("location", "/elsewhere")],
                r#"{"reason":"BadJwtToken"}"#,
            )
        };
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        tokio::spawn(
            axum::serve(
                listener,
                axum::Router::new().route("/{name}", axum::routing::post(take)),
            )
            .into_future(),
        );
        Self { url, keys, state }
    }

    pub fn subscription(&self, name: &str) -> Subscription {
        Subscription {
            endpoint: format!("{}/{name}", self.url),
            p256dh: self.keys.0.clone(),
            auth: self.keys.1.clone(),
            app_url: None,
        }
    }

    pub async fn subscribe(&self, device: &Member, name: &str) {
        device
            .api
            .call::<()>(reqwest::Method::PUT, "/v1/push", &self.subscription(name))
            .await
            .unwrap();
    }

    /// For the next tries; 201 follows.
    pub fn answer(&self, statuses: &[u16]) {
        self.state.lock().unwrap().answers.extend(statuses);
    }

    pub async fn next_to(&self) -> (String, Push) {
        until("a push arrives", async || {
            self.state.lock().unwrap().pushes.pop_front()
        })
        .await
    }

    pub async fn next(&self) -> Push {
        self.next_to().await.1
    }

    /// The next push is for this run's block and nothing else.
    pub async fn pages(&self, run: &str) -> Push {
        let push = self.next().await;
        let News::Alerts {
            count: 1,
            items,
            reminder: false,
        } = &push.news
        else {
            panic!("not for {run}: {push:?}")
        };
        assert_eq!(items[0].summary.unverified().unwrap().run.as_str(), run);
        push
    }
}

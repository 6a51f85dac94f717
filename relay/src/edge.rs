//! What the relay listens on: TLS, HTTP, WebSockets, signing in and the web app.

pub mod app;
mod builds;
mod http;
mod links;
pub mod listener;
pub mod metrics;
mod poll;
pub mod routes;
mod sign_in;
mod socket;
pub mod tls;

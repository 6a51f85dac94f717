//! Getting and renewing a certificate by ACME. The authority validates on the relay's own port
//! (TLS-ALPN-01), so nothing listens on port 80. The account and the certificate are kept in the database.

use super::{Certificate, Certificates};
use crate::store::Store;
use crate::{lock, now, outbound, tls_provider, to_json};
use anyhow::{Context, bail, ensure};
use axum::body::{Body, Bytes};
use axum::http::{Request, Response};
use instant_acme::{
    Account, AuthorizationStatus, BodyWrapper, BytesResponse, ChallengeType, Error, HttpClient,
    Identifier, NewAccount, NewOrder, Order, OrderStatus, RetryPolicy,
};
use rustls::sign::CertifiedKey;
use std::pin::Pin;
use std::sync::Arc;
use std::time::Duration;
use tokio::time::sleep;
use url::Url;

/// Each wait is four times the last. That makes five tries in the first hour, which is as many failed
/// validations as Let's Encrypt allows.
const FIRST_RETRY: Duration = Duration::from_secs(30);
/// Also between looks at the clock, which may jump while a timer sleeps.
const LONGEST_WAIT: Duration = Duration::from_secs(60 * 60);
const REQUEST_TIMEOUT: Duration = Duration::from_secs(30);
const PATIENCE: RetryPolicy = RetryPolicy::new()
    .backoff(1.5)
    .timeout(Duration::from_secs(120));

pub struct Acme {
    domain: String,
    directory: String,
    store: Store,
    http: Http,
    certificates: Arc<Certificates>,
}

impl Acme {
    /// A stored certificate is in use when this returns.
    pub async fn new(
        domain: &str,
        directory: &Url,
        store: &Store,
        certificates: Arc<Certificates>,
    ) -> anyhow::Result<Self> {
        let domain = domain.to_owned();
        let directory = directory.to_string();
        let store = store.clone();
        let acme = Self {
            domain,
            directory,
            store,
            http: Http(outbound::client()?),
            certificates,
        };
        acme.adopt_stored().await?;
        Ok(acme)
    }

    pub async fn keep_fresh(self) {
        let mut retry = FIRST_RETRY;
        loop {
            while let Some(wait) = self.time_until_due() {
                sleep(wait.min(LONGEST_WAIT)).await;
            }
            let renewed = self.renew().await;
            *lock(&self.certificates.challenge) = None;
            match renewed {
                Ok(()) => retry = FIRST_RETRY,
                Err(error) => {
                    let domain = &self.domain;
                    let retry_seconds = retry.as_secs();
                    tracing::error!(domain, retry_seconds, "cannot get a certificate: {error:#}");
                    sleep(retry).await;
                    retry = (retry * 4).min(LONGEST_WAIT);
                }
            }
        }
    }

    fn time_until_due(&self) -> Option<Duration> {
        let left = self
            .certificates
            .current()?
            .renewal_due()
            .saturating_sub(now());
        (left > 0).then(|| Duration::from_millis(left))
    }

    /// Named by directory too, so that a staging certificate is never served after a change to production.
    fn certificate_name(&self) -> String {
        format!("acme-certificate {} {}", self.directory, self.domain)
    }

    async fn adopt_stored(&self) -> anyhow::Result<()> {
        let pem = self
            .store
            .find_secret(&self.certificate_name())
            .await?
            .unwrap_or_default();
        let stored = Certificate::from_pem(pem.as_bytes(), pem.as_bytes()).ok();
        let until = self.certificates.current().map(|current| current.until);
        if let Some(stored) = stored.filter(|stored| Some(stored.until) > until) {
            self.certificates.install(stored);
        }
        Ok(())
    }

    async fn renew(&self) -> anyhow::Result<()> {
        // Another relay on this database may have done it.
        self.adopt_stored().await?;
        if self.time_until_due().is_some() {
            return Ok(());
        }
        tracing::info!(
            domain = self.domain,
            directory = self.directory,
            "asking for a certificate"
        );
        let mut order = self.order().await?;
        let domain = &self.domain;
        let validation = self.validate(&mut order).await;
        validation.with_context(|| {
            format!("check that port 443 of {domain} leads to this relay, with no proxy")
        })?;
        let key = order.finalize().await?;
        let chain = order.poll_certificate(&PATIENCE).await?;
        let certificate = Certificate::from_pem(chain.as_bytes(), key.as_bytes())?;
        if let Err(error) = self
            .store
            .set_secret(&self.certificate_name(), &format!("{key}\n{chain}"))
            .await
        {
            tracing::warn!(%error, "cannot store the new certificate; the next start will ask for another");
        }
        self.certificates.install(certificate);
        ensure!(
            self.time_until_due().is_some(),
            "the new one is already due for renewal; check this machine's clock"
        );
        Ok(())
    }

    async fn order(&self) -> anyhow::Result<Order> {
        let names = [Identifier::Dns(self.domain.clone())];
        let name = format!("acme-account {}", self.directory);
        let builder = || self.http.account_builder();
        if let Some(credentials) = self
            .store
            .find_secret(&name)
            .await?
            .and_then(|json| serde_json::from_str(&json).ok())
        {
            match builder()
                .from_credentials(credentials)
                .await?
                .new_order(&NewOrder::new(&names))
                .await
            {
                Err(Error::Api(problem))
                    if problem.r#type.as_deref().is_some_and(is_account_gone) => {}
                order => return Ok(order?),
            }
        }
        let new = NewAccount {
            contact: &[],
            terms_of_service_agreed: true,
            only_return_existing: false,
        };
        let (account, credentials) = builder().create(&new, self.directory.clone(), None).await?;
        self.store.set_secret(&name, &to_json(&credentials)).await?;
        Ok(account.new_order(&NewOrder::new(&names)).await?)
    }

    async fn validate(&self, order: &mut Order) -> anyhow::Result<()> {
        let mut authorizations = order.authorizations();
        while let Some(mut authorization) = authorizations.next().await.transpose()? {
            if authorization.status == AuthorizationStatus::Pending {
                let challenge = authorization.challenge(ChallengeType::TlsAlpn01);
                let mut challenge =
                    challenge.context("this authority does not offer TLS-ALPN-01")?;
                let proof = proof(
                    &self.domain,
                    challenge.key_authorization().digest().as_ref(),
                )?;
                *lock(&self.certificates.challenge) = Some(Arc::new(proof));
                challenge.set_ready().await?;
            }
        }
        if order.poll_ready(&PATIENCE).await? == OrderStatus::Ready {
            return Ok(());
        }
        // The reason is on the challenge, and the order need not repeat it.
        let mut authorizations = order.authorizations();
        while let Some(mut authorization) = authorizations.next().await.transpose()? {
            let challenges = &authorization.refresh().await?.challenges;
            if let Some(problem) = challenges
                .iter()
                .find_map(|challenge| challenge.error.as_ref())
            {
                bail!("{problem}");
            }
        }
        bail!("the authority refused the order")
    }
}

fn is_account_gone(problem: &str) -> bool {
    problem.ends_with(":accountDoesNotExist") || problem.ends_with(":unauthorized")
}

/// The self-signed certificate that answers a challenge.
fn proof(domain: &str, digest: &[u8]) -> anyhow::Result<CertifiedKey> {
    let key = rcgen::KeyPair::generate()?;
    let mut params = rcgen::CertificateParams::new([domain.to_owned()])?;
    params.custom_extensions = vec![rcgen::CustomExtension::new_acme_identifier(digest)];
    let chain = vec![params.self_signed(&key)?.der().clone()];
    // Not `from_der`, whose check refuses the extension as unknown and critical.
    Ok(CertifiedKey::new(
        chain,
        tls_provider().key_provider.load_private_key(key.into())?,
    ))
}

/// The crate's own client knows no proxy.
#[derive(Clone)]
struct Http(reqwest::Client);

impl Http {
    fn account_builder(&self) -> instant_acme::AccountBuilder {
        Account::builder_with_http(Box::new(self.clone()))
    }

    async fn send(self, request: Request<BodyWrapper<Bytes>>) -> anyhow::Result<BytesResponse> {
        let (head, body) = request.into_parts();
        let body = axum::body::to_bytes(Body::new(body), usize::MAX).await?;
        let request = self
            .0
            .request(head.method, head.uri.to_string())
            .headers(head.headers)
            .body(body);
        Ok(Response::from(request.timeout(REQUEST_TIMEOUT).send().await?).into())
    }
}

impl HttpClient for Http {
    fn request(
        &self,
        request: Request<BodyWrapper<Bytes>>,
    ) -> Pin<Box<dyn Future<Output = Result<BytesResponse, Error>> + Send>> {
        let response = self.clone().send(request);
        Box::pin(async {
            response
                .await
                .map_err(|error| Error::Other(format!("{error:#}").into()))
        })
    }
}

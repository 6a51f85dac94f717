//! A certificate that something else renews, read again whenever its files change.

use super::{Certificate, Certificates};
use anyhow::{anyhow, ensure};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;
use tokio::io::AsyncReadExt;

/// Reading two small files sees every way of replacing them: in place, by rename, or by a new symlink.
const LOOK_EVERY: Duration = Duration::from_secs(2);
/// A long chain is under 16 KB.
const MAX_FILE_BYTES: u64 = 1024 * 1024;

pub struct Files {
    chain: PathBuf,
    key: PathBuf,
    in_use: Option<[Vec<u8>; 2]>,
    certificates: Arc<Certificates>,
}

impl Files {
    pub async fn load(
        chain: PathBuf,
        key: PathBuf,
        certificates: Arc<Certificates>,
    ) -> anyhow::Result<Self> {
        let mut files = Self {
            chain,
            key,
            in_use: None,
            certificates,
        };
        files
            .look()
            .await
            .map_err(|error| anyhow!("{error}; check --tls-cert and --tls-key"))?;
        Ok(files)
    }

    /// Files that are half replaced, or broken, leave the last good certificate in use.
    pub async fn watch(mut self) {
        let mut last_trouble = None;
        loop {
            tokio::time::sleep(LOOK_EVERY).await;
            let trouble = self.look().await.err().map(|error| error.to_string());
            if let Some(trouble) = trouble.as_ref().filter(|_| trouble != last_trouble) {
                tracing::warn!("{trouble}; the last good certificate stays in use");
            }
            last_trouble = trouble;
        }
    }

    async fn look(&mut self) -> anyhow::Result<()> {
        let found = [read(&self.chain).await?, read(&self.key).await?];
        if self.in_use.as_ref() != Some(&found) {
            let certificate = Certificate::from_pem(&found[0], &found[1]).map_err(|error| {
                anyhow!(
                    "cannot use {} with {}: {error}",
                    self.chain.display(),
                    self.key.display()
                )
            })?;
            self.certificates.install(certificate);
            self.in_use = Some(found);
        }
        Ok(())
    }
}

async fn read(path: &Path) -> anyhow::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    let read = async {
        tokio::fs::File::open(path)
            .await?
            .take(MAX_FILE_BYTES + 1)
            .read_to_end(&mut bytes)
            .await
    };
    let length = read
        .await
        .map_err(|error| anyhow!("cannot read {}: {error}", path.display()))?;
    ensure!(
        length as u64 <= MAX_FILE_BYTES,
        "{} is over 1 MB, too large for a certificate or key",
        path.display()
    );
    Ok(bytes)
}

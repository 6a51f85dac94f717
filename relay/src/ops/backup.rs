//! `beckon-relay backup` and `restore`. A backup is the same for both databases, so it also moves a relay
//! from one to the other. It is lines of JSON: a header, the rows, and a digest of all that came before.

mod contents;

use crate::config::Storage;
use crate::ops::output::{plural, say};
use crate::server::claim_folder;
use crate::store::{Row, Store, is_database_file, version_1};
use crate::to_json;
use anyhow::{Context, anyhow, bail, ensure};
use beckon_protocol::ids::Digest;
use clap::Args;
use contents::Contents;
use serde::{Deserialize, Serialize};
use std::fs::File;
use std::io::{self, BufRead, BufReader, BufWriter, IsTerminal, Read, Write};
use std::path::{Path, PathBuf};

const FORMAT: &str = "beckon-relay-backup";
/// Raise it when a table or column changes, and go on reading the older ones.
const VERSION: u32 = 2;
const OLDEST_VERSION: u32 = 1;
/// The largest row holds one 2 MB message.
const MAX_LINE_BYTES: u64 = 16 * 1024 * 1024;

#[derive(Serialize, Deserialize)]
#[serde(untagged)]
enum Line {
    Row {
        table: String,
        row: Row,
    },
    /// Version 1 gave a row's values in order, with no names.
    Values {
        table: String,
        row: Vec<serde_json::Value>,
    },
    Header {
        format: String,
        version: u32,
        made: String,
    },
    End {
        digest: Digest,
    },
}

/// Each line's digest covers the one before, so the last vouches for them all.
fn chain(before: &Digest, line: &[u8]) -> Digest {
    Digest::of(&[before.as_str().as_bytes(), line].concat())
}

#[derive(Args)]
pub struct Backup {
    /// The file to write, which only you can read; - for standard output
    file: PathBuf,
    /// Replace the file if it exists
    #[arg(long)]
    force: bool,
    #[command(flatten)]
    pub(crate) storage: Storage,
}

impl Backup {
    pub async fn run(self) -> anyhow::Result<()> {
        let path = &self.file;
        let name = path.display();
        if is_stream(path) {
            ensure!(
                !io::stdout().is_terminal(),
                "a backup holds the relay's keys; name a file, or redirect it to one"
            );
            let store = Store::open_existing(&self.storage).await?;
            return write(&store, io::stdout())
                .await
                .map(drop)
                .map_err(|error| failure("cannot back up", error));
        }
        ensure!(
            !is_database_file(&self.storage, path),
            "{name} is the database itself; choose another name"
        );
        if let Ok(there) = path.metadata() {
            ensure!(
                there.is_file(),
                "{name} is not a file; name one, or - for standard output"
            );
            ensure!(
                self.force,
                "{name} exists; choose another name, or replace it with --force"
            );
        }
        let folder = path
            .parent()
            .filter(|folder| !folder.as_os_str().is_empty())
            .unwrap_or(Path::new("."));
        ensure!(
            folder.is_dir(),
            "there is no folder {}; make it, or choose another",
            folder.display()
        );
        let store = Store::open_existing(&self.storage).await?;
        // It has mode 0600, and takes its name only once it is whole.
        let save = async {
            let mut file = tempfile::NamedTempFile::new_in(folder)?;
            let contents = write(&store, &mut file).await?;
            file.as_file().sync_all()?;
            if self.force {
                file.persist(path)
            } else {
                file.persist_noclobber(path)
            }?;
            anyhow::Ok(contents)
        };
        let contents = save
            .await
            .map_err(|error| failure(&format!("cannot back up to {name}"), error))?;
        store.close().await;
        let advice = "It holds the relay's keys: keep it private.";
        say(&format!(
            "Saved {contents} to {name}, from {}. {advice}",
            self.storage.name()
        ))
    }
}

fn failure(what: &str, cause: anyhow::Error) -> anyhow::Error {
    let line = format!("{what}: {cause}");
    cause.context(line)
}

async fn write(store: &Store, to: impl Write) -> anyhow::Result<Contents> {
    let mut to = BufWriter::new(to);
    let mut digest = Digest::of(b"");
    let mut contents = Contents::default();
    let mut put = |line: Line| {
        let line = to_json(&line);
        digest = chain(&digest, line.as_bytes());
        anyhow::Ok(writeln!(to, "{line}")?)
    };
    put(Line::Header {
        format: FORMAT.to_owned(),
        version: VERSION,
        made: format!("{:.0}", jiff::Timestamp::now()),
    })?;
    let put_row = |table: &str, row: Row| {
        contents.count(table, &row);
        put(Line::Row {
            table: table.to_owned(),
            row,
        })
    };
    store.snapshot(put_row).await?;
    writeln!(to, "{}", to_json(&Line::End { digest }))?;
    to.flush()?;
    contents.warn_of_damage();
    Ok(contents)
}

#[derive(Args)]
pub struct Restore {
    /// A file that `backup` wrote; - for standard input
    file: PathBuf,
    /// Replace the fleets that the database holds
    #[arg(long)]
    force: bool,
    #[command(flatten)]
    pub(crate) storage: Storage,
}

impl Restore {
    pub async fn run(self) -> anyhow::Result<()> {
        let name = self.storage.name();
        ensure!(
            !(self.force && self.storage.ignores_data()),
            "--force would replace {name}, and not what --data names; leave out --data, or unset the database URL"
        );
        let mut backup = Reader::open(&self.file)?;
        let made = backup.header()?;
        let store = Store::open(&self.storage).await?;
        // A running relay would go on from what it has in memory, and write that over the restored rows.
        let claim = (!store.is_shared())
            .then(|| claim_folder(&self.storage))
            .transpose()?;
        store.require_no_running_relay().await?;
        store.require_whole(&self.storage).await?;
        let fleets = store.fleets().await?.len();
        ensure!(
            fleets == 0 || self.force,
            "{name} already holds {}; restore into an empty one, or replace all of it with --force",
            plural(fleets, "fleet")
        );
        let failed = |error| anyhow!("cannot restore: {error}; the database is as it was");
        let mut replacement = store.replace().await.map_err(failed)?;
        let mut contents = Contents::default();
        while let Some((table, row)) = backup.row()? {
            contents.count(&table, &row);
            ensure!(
                replacement.add(&table, row).await.map_err(failed)?,
                backup.damaged()
            );
        }
        replacement.commit().await.map_err(failed)?;
        store.close().await;
        drop(claim);
        contents.warn_of_damage();
        say(&format!(
            "Restored {contents}, as of {}, to {name}.",
            made.escape_debug()
        ))
    }
}

struct Reader {
    name: String,
    source: Box<dyn BufRead>,
    line: usize,
    digest: Digest,
}

impl Reader {
    fn open(path: &Path) -> anyhow::Result<Self> {
        let (name, source): (_, Box<dyn BufRead>) = if is_stream(path) {
            ("the input".to_owned(), Box::new(io::stdin().lock()))
        } else {
            let file = File::open(path)
                .map_err(|error| anyhow!("cannot read {}: {error}", path.display()))?;
            (path.display().to_string(), Box::new(BufReader::new(file)))
        };
        Ok(Self {
            name,
            source,
            line: 0,
            digest: Digest::of(b""),
        })
    }

    /// Gives when the backup was made.
    fn header(&mut self) -> anyhow::Result<String> {
        let line = self.text()?.unwrap_or_default();
        let name = &self.name;
        ensure!(
            !line.starts_with(b"\xff\xfe"),
            "{name} was saved as UTF-16; convert it to UTF-8"
        );
        ensure!(
            !line.starts_with(b"\x1f\x8b"),
            "{name} is compressed; unpack it with gunzip"
        );
        let header = serde_json::from_slice::<serde_json::Value>(&line).unwrap_or_default();
        ensure!(
            header["format"] == FORMAT,
            "{name} is not a backup; give a file that `beckon-relay backup` wrote"
        );
        let is_known = (OLDEST_VERSION..=VERSION).any(|version| header["version"] == version);
        ensure!(is_known, "a newer relay wrote {name}; upgrade beckon-relay");
        self.digest = chain(&self.digest, &line);
        Ok(header["made"].as_str().unwrap_or_default().to_owned())
    }

    /// None at the end of a backup that is whole.
    fn row(&mut self) -> anyhow::Result<Option<(String, Row)>> {
        let line = self.text()?;
        let line = line.with_context(|| {
            format!(
                "{} is cut short; nothing was restored. Copy it again",
                self.name
            )
        })?;
        match serde_json::from_slice(&line) {
            Ok(Line::Row { table, row }) => {
                self.digest = chain(&self.digest, &line);
                Ok(Some((table, row)))
            }
            Ok(Line::Values { table, row }) => {
                self.digest = chain(&self.digest, &line);
                version_1::convert_backup_row(&table, row)
                    .map(Some)
                    .with_context(|| self.damaged())
            }
            Ok(Line::End { digest }) if digest == self.digest && self.text()?.is_none() => Ok(None),
            _ => bail!(self.damaged()),
        }
    }

    /// The next line that is not blank, less what an editor or a transfer in text mode adds.
    fn text(&mut self) -> anyhow::Result<Option<Vec<u8>>> {
        loop {
            let mut line = Vec::new();
            let read = self
                .source
                .by_ref()
                .take(MAX_LINE_BYTES)
                .read_until(b'\n', &mut line);
            if read.map_err(|error| anyhow!("cannot read {}: {error}", self.name))? == 0 {
                return Ok(None);
            }
            self.line += 1;
            let text = line
                .strip_prefix("\u{feff}".as_bytes())
                .unwrap_or(&line)
                .trim_ascii();
            if !text.is_empty() {
                return Ok(Some(text.to_vec()));
            }
        }
    }

    fn damaged(&self) -> String {
        format!(
            "{} is damaged, at or before line {}; nothing was restored. Use another backup",
            self.name, self.line
        )
    }
}

fn is_stream(path: &Path) -> bool {
    path == Path::new("-")
}

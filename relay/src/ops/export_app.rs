//! `beckon-relay export-app`: the web app as static files, for an origin that the relay cannot change.

use crate::config::web_url;
use crate::edge::app::{App, connect_sources, policy};
use crate::ops::output::say;
use anyhow::{anyhow, ensure};
use clap::Args;
use std::fs::{self, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use url::Url;

/// Netlify and Cloudflare Pages read a site's headers from this file.
const HEADERS_FILE: &str = "_headers";
const MARK: &str = "# Written by beckon-relay export-app\n";
const ANY_RELAY: &str = "http: https: ws: wss:";

#[derive(Args)]
pub struct ExportApp {
    /// The folder to write: a new or empty one, or an earlier export
    #[arg(value_name = "DIR")]
    folder: PathBuf,
    /// Let the app connect to this relay and to nothing else
    #[arg(long, value_name = "URL", value_parser = web_url)]
    relay: Option<Url>,
}

impl ExportApp {
    pub fn run(self) -> anyhow::Result<()> {
        let name = self.folder.display();
        let failed =
            |error: io::Error| anyhow!("cannot write in {name}: {error}; choose another folder");
        fs::create_dir_all(&self.folder).map_err(failed)?;
        ensure!(
            may_write_in(&self.folder).map_err(failed)?,
            "{name} holds other files; give a new or empty folder, or one that export-app wrote"
        );
        let sources = self
            .relay
            .as_ref()
            .map_or(ANY_RELAY.to_owned(), connect_sources);
        let headers = format!(
            "  Content-Security-Policy: {}\n  X-Content-Type-Options: nosniff\n  Referrer-Policy: no-referrer\n  \
             Cache-Control: no-cache\n",
            policy(&sources)
        );
        write(
            &self.folder.join(HEADERS_FILE),
            format!("{MARK}/*\n{headers}").as_bytes(),
        )
        .map_err(failed)?;
        // The folder may be served meanwhile, so the page and the worker come after the files that they name.
        let mut names: Vec<_> = App::iter().collect();
        names.sort_by_key(|name| (name == "sw.js", name == "index.html"));
        for name in names {
            if let Some(file) = App::get(&name) {
                write(&self.folder.join(&*name), &file.data).map_err(failed)?;
            }
        }
        say(&format!(
            "Wrote the app to {name}. Serve that folder over HTTPS, on an origin that serves nothing else.\n\n\
             Send these headers with every file. Netlify and Cloudflare Pages read them from {HEADERS_FILE}:\n\n\
             {headers}\n\
             Start the relay with --app-url and the app's address, so that it serves no app of its own.\n\
             To pair, open the app and paste or scan a link there. Opening the link itself asks the relay for a page."
        ))
    }
}

/// Hidden files, such as `.git`, belong to whatever publishes the folder.
fn may_write_in(folder: &Path) -> io::Result<bool> {
    if fs::read_to_string(folder.join(HEADERS_FILE)).is_ok_and(|text| text.starts_with(MARK)) {
        return Ok(true);
    }
    for entry in fs::read_dir(folder)? {
        if !entry?.file_name().as_encoded_bytes().starts_with(b".") {
            return Ok(false);
        }
    }
    Ok(true)
}

/// The file takes its name only once it is whole, and a web server's user can read it.
fn write(path: &Path, content: &[u8]) -> io::Result<()> {
    let folder = path.parent().unwrap_or(Path::new("."));
    fs::create_dir_all(folder)?;
    let mut file = tempfile::NamedTempFile::new_in(folder)?;
    file.write_all(content)?;
    file.as_file()
        .set_permissions(Permissions::from_mode(0o644))?;
    file.persist(path)?;
    Ok(())
}

//! Opening a conversation from a device, with a small transcript and with a huge one.

use crate::device::Device;
use crate::figures::{Sheet, Times};
use crate::fleet::Fleet;
use crate::host::Host;
use crate::relay::{Database, Relay};
use beckon_protocol::reading::Query;
use serde_json::json;
use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::Path;
use std::time::{Duration, Instant};

/// The small one fills a page too.
const KILOBYTES: [usize; 2] = [100, 500_000];
const ROUNDS: usize = 30;
/// It keeps a device under the relay's rate for orders.
const PAUSE: Duration = Duration::from_millis(200);
/// A refusal is shorter than this.
const LEAST_PAGE_BYTES: usize = 5000;

pub async fn run(sheet: &mut Sheet) -> anyhow::Result<()> {
    sheet.heading("reading: from a device's query to the conversation's last page");
    let relay = Relay::start(Database::Sqlite, &[]).await?;
    let fleet = Fleet::found(&relay).await?;
    let host = Host::join(&relay, &fleet).await?;
    let mut device = Device::connect(&fleet).await?;
    host.report(0, "UserPromptSubmit", 0).await?;
    let (envelope, _) = device.sees(|_| true).await?;
    let mut medians = Vec::new();
    for kilobytes in KILOBYTES {
        write_transcript(&host.folder().join("transcript.jsonl"), kilobytes * 1000)?;
        let mut times = Times::default();
        for _ in 0..ROUNDS {
            device.waits(PAUSE).await?;
            let query = Query::Conversation {
                subagent: None,
                before: None,
                known: None,
            };
            let start = Instant::now();
            let size = device.reads(envelope.run.clone(), query).await?;
            times.add(start.elapsed());
            anyhow::ensure!(size >= LEAST_PAGE_BYTES, "the reply is no page");
        }
        sheet.figure(format!("a transcript of {kilobytes} KB"), &times);
        medians.push(times.percentile(50));
    }
    sheet.target("the medians within 2 times", medians[1] <= 2.0 * medians[0]);
    Ok(())
}

fn write_transcript(path: &Path, bytes: usize) -> anyhow::Result<()> {
    let mut file = BufWriter::new(File::create(path)?);
    let mut written = 0;
    while written < bytes {
        let id = format!("toolu_{written}");
        let text = json!({"type": "text", "text": "I will run that test again. ".repeat(10)});
        let call = json!({"type": "tool_use", "id": id, "name": "Bash", "input": {"command": "cargo test"}});
        let result = json!({"type": "tool_result", "tool_use_id": id, "content": "test case ... ok\n".repeat(100)});
        let step = format!(
            "{}\n{}\n",
            json!({"type": "assistant", "message": {"content": [text, call]}}),
            json!({"type": "user", "message": {"content": [result]}})
        );
        file.write_all(step.as_bytes())?;
        written += step.len();
    }
    Ok(file.into_inner()?.sync_all()?)
}

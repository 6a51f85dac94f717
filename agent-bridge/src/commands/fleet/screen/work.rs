//! The conversation or the changes of the chosen run, as far as they have been read.

use crate::commands::fleet::present::{self, Rows, Tone};
use crate::commands::fleet::read::latest_of_each;
use beckon_protocol::ids::{Digest, RequestId};
use beckon_protocol::reading::{ChangedFile, Passage, Query, Reading};
use std::collections::VecDeque;

pub struct Work {
    content: Content,
    /// What to ask the host next.
    next: Option<Query>,
    rows: Rows,
    has_read: bool,
}

enum Content {
    Conversation(Conversation),
    Output,
    Changes {
        request: Option<RequestId>,
        unread: VecDeque<ChangedFile>,
    },
}

#[derive(Default)]
struct Conversation {
    passages: Vec<Passage>,
    source: Option<Digest>,
    stamp: Option<Digest>,
    /// The positions that have been read.
    from: u64,
    to: u64,
    has_older: bool,
}

impl Work {
    pub fn conversation() -> Self {
        let mut work = Self::new(Content::Conversation(Conversation::default()), None);
        work.refresh();
        work
    }

    pub fn output() -> Self {
        Self::new(Content::Output, Some(Query::Output { piece: None }))
    }

    /// With a request, it is what that would commit or push.
    pub fn changes(request: Option<RequestId>) -> Self {
        let query = Query::Changes {
            request: request.clone(),
        };
        Self::new(
            Content::Changes {
                request,
                unread: VecDeque::new(),
            },
            Some(query),
        )
    }

    fn new(content: Content, next: Option<Query>) -> Self {
        let mut rows = Rows::default();
        rows.say(Tone::Faint, "Asking its host…");
        Self {
            content,
            next,
            rows,
            has_read: false,
        }
    }

    pub fn rows(&self) -> &Rows {
        &self.rows
    }

    pub fn take_query(&mut self) -> Option<Query> {
        self.next.take()
    }

    pub fn refresh(&mut self) {
        let query = match &self.content {
            Content::Conversation(known) => Query::Conversation {
                subagent: None,
                before: None,
                known: known.stamp.clone(),
            },
            Content::Output => Query::Output { piece: None },
            Content::Changes { .. } => return,
        };
        self.next.get_or_insert(query);
    }

    pub fn read_older(&mut self) {
        if let Content::Conversation(Conversation {
            from,
            has_older: true,
            ..
        }) = self.content
        {
            self.next = Some(Query::Conversation {
                subagent: None,
                before: Some(from),
                known: None,
            });
        }
    }

    pub fn take(&mut self, reading: anyhow::Result<Reading>) {
        let mut rows = Rows::default();
        match (&mut self.content, reading) {
            (
                Content::Conversation(known),
                Ok(Reading::Conversation {
                    source,
                    stamp,
                    passages,
                    from,
                    to,
                    has_older,
                }),
            ) => {
                known.add(Conversation {
                    passages,
                    source: Some(source),
                    stamp: Some(stamp),
                    from,
                    to,
                    has_older,
                });
                if known.has_older {
                    rows.say(Tone::Faint, "Scroll up for more.");
                }
                rows.append(present::conversation(&known.passages));
            }
            (Content::Output, Ok(Reading::Output { text })) => rows.prose(Tone::Plain, &text),
            (
                Content::Changes { unread, .. },
                Ok(Reading::Changes {
                    files,
                    unlisted,
                    commits,
                    caveat,
                }),
            ) => {
                rows = overview(&files, unlisted, &commits, caveat.as_deref());
                *unread = files
                    .into_iter()
                    .filter(|file| file.withheld.is_none())
                    .collect();
            }
            (Content::Changes { unread, .. }, reading) if !unread.is_empty() => {
                let file = unread.pop_front().expect("it is not empty");
                rows = std::mem::take(&mut self.rows);
                rows.gap();
                rows.say(Tone::Heading, &file.path);
                match reading {
                    Ok(Reading::Diff { hunks, .. }) => {
                        rows.patch(&present::diff_lines(&hunks).join("\n"))
                    }
                    Ok(_) => {}
                    Err(error) => rows.say(Tone::Warning, &error.to_string()),
                }
            }
            (_, Err(error)) if !self.has_read => {
                rows.say(Tone::Warning, &error.to_string());
                self.rows = rows;
                return;
            }
            _ => return,
        }
        self.rows = rows;
        self.has_read = true;
        if let Content::Changes { request, unread } = &self.content {
            self.next = unread.front().map(|file| Query::Diff {
                request: request.clone(),
                file: file.id.clone(),
            });
        }
    }
}

impl Conversation {
    fn add(&mut self, page: Self) {
        // After `/clear`, or more news than one page holds, it starts over.
        if page.source != self.source || page.from > self.to {
            *self = Self {
                passages: latest_of_each(page.passages),
                ..page
            };
        } else if page.to <= self.from && page.from < self.from {
            self.passages =
                latest_of_each(page.passages.into_iter().chain(self.passages.drain(..)));
            self.from = page.from;
            self.has_older = page.has_older;
        } else {
            self.passages = latest_of_each(self.passages.drain(..).chain(page.passages));
            self.to = page.to;
            self.stamp = page.stamp;
        }
    }
}

fn overview(
    files: &[ChangedFile],
    unlisted: u32,
    commits: &[String],
    caveat: Option<&str>,
) -> Rows {
    let mut rows = Rows::default();
    if let Some(caveat) = caveat {
        rows.say(Tone::Warning, caveat);
    }
    for commit in commits {
        rows.say(Tone::Faint, &format!("Commit {commit}"));
    }
    for file in files {
        rows.say(Tone::Plain, &present::changes(file));
    }
    match (files.len(), unlisted) {
        (0, 0) => rows.say(Tone::Faint, "No file has changed."),
        (_, 0) => {}
        _ => rows.say(
            Tone::Warning,
            &format!("{unlisted} more files are not listed."),
        ),
    }
    rows
}

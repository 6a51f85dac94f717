//! What people read of a run: its name, its last message and its timeline. All of it is redacted as it comes in.

use super::MAX_NAME_CHARS;
use beckon_protocol::Millis;
use beckon_protocol::card::{Job, Moment, Reference};
use beckon_redact::text;
use serde::{Deserialize, Serialize};
use std::collections::VecDeque;

const MAX_URL_CHARS: usize = 500;
const MAX_MESSAGE_CHARS: usize = 1200;
/// As much as a notification shows.
const MAX_PARAGRAPH_CHARS: usize = 200;
const MAX_MOMENTS: usize = 20;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Story {
    #[serde(default)]
    job: Option<Job>,
    /// The name that a person gave it.
    title: Option<String>,
    first_prompt: Option<String>,
    /// The conversation is new, so its first prompt renames the run.
    fresh: bool,
    last_message: Option<String>,
    #[serde(default)]
    last_paragraph: Option<String>,
    /// Its last message is a program's note to a person.
    #[serde(default)]
    is_note: bool,
    timeline: VecDeque<Moment>,
}

impl Story {
    pub fn new(now: Millis) -> Self {
        let timeline = VecDeque::from([Moment {
            at: now,
            text: "Started".into(),
        }]);
        Self {
            job: None,
            title: None,
            first_prompt: None,
            fresh: true,
            last_message: None,
            last_paragraph: None,
            is_note: false,
            timeline,
        }
    }

    pub fn name(&self) -> Option<&str> {
        self.title.as_deref().or(self.first_prompt())
    }

    pub fn first_prompt(&self) -> Option<&str> {
        self.first_prompt.as_deref()
    }

    pub fn is_fresh(&self) -> bool {
        self.fresh
    }

    pub fn last_message(&self) -> Option<&str> {
        self.last_message.as_deref()
    }

    pub fn last_paragraph(&self) -> Option<&str> {
        self.last_paragraph.as_deref()
    }

    pub fn timeline(&self) -> Vec<Moment> {
        self.timeline.iter().cloned().collect()
    }

    pub fn rename(&mut self, title: Option<&str>) {
        if let Some(title) = title.filter(|title| !title.trim().is_empty()) {
            self.title = Some(text::line(title, MAX_NAME_CHARS));
        }
    }

    /// For a run that was found, and has no prompt.
    pub fn name_by_default(&mut self, name: &str) {
        self.first_prompt = Some(text::line(name, MAX_NAME_CHARS));
    }

    pub fn begin_conversation(&mut self) {
        self.fresh = true;
        self.title = None;
        self.set_last_message(None);
    }

    pub fn runs_in(&mut self, mut job: Job) {
        for Reference { name, url } in [&mut job.repository, &mut job.job]
            .into_iter()
            .chain(&mut job.change)
        {
            *name = text::line(name, MAX_NAME_CHARS);
            *url = text::line(url, MAX_URL_CHARS);
        }
        self.job = Some(job);
    }

    pub fn job(&self) -> Option<&Job> {
        self.job.as_ref()
    }

    pub fn go_on_as(&mut self, name: &str) {
        self.name_by_default(name);
        self.fresh = false;
    }

    pub fn note_prompt(&mut self, prompt: &str, at: Millis) {
        self.note(
            &format!("Prompt: {}", text::line(prompt, MAX_NAME_CHARS)),
            at,
        );
    }

    pub fn prompted(&mut self, prompt: &str) {
        if std::mem::take(&mut self.fresh) {
            self.name_by_default(prompt);
        }
    }

    pub fn set_last_message(&mut self, message: Option<&str>) {
        self.last_message = message.map(|message| text::closing(message, MAX_MESSAGE_CHARS));
        self.last_paragraph = message
            .map(|message| text::last_paragraph(message, MAX_PARAGRAPH_CHARS))
            .filter(|paragraph| !paragraph.is_empty());
    }

    /// A note is plain text, and its start is what matters.
    pub fn tell(&mut self, note: &str) {
        self.last_message = Some(text::excerpt(note, MAX_MESSAGE_CHARS));
        self.last_paragraph = Some(text::line(note, MAX_PARAGRAPH_CHARS));
        self.is_note = true;
    }

    pub fn is_note(&self) -> bool {
        self.is_note
    }

    /// The text is redacted already.
    pub fn note(&mut self, text: &str, at: Millis) {
        let moment = Moment {
            at,
            text: text.to_owned(),
        };
        if !self.timeline.contains(&moment) {
            self.timeline.push_back(moment);
        }
        if self.timeline.len() > MAX_MOMENTS {
            self.timeline.pop_front();
        }
    }
}

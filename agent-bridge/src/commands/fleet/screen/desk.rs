//! What the full screen holds, and what each key and each piece of news does to it.

use super::draft::{Draft, Purpose};
use super::pane::Pane;
use super::work::Work;
use crate::commands::fleet::present::{Tone, ask_of};
use crate::device::view::{Run, RunKey, View};
use crate::device::{self, Device, News};
use anyhow::{Context, Result, bail, ensure};
use beckon_protocol::ids::{Digest, RequestId};
use beckon_protocol::order::{Act, Verdict};
use beckon_protocol::request::Request;
use ratatui::crossterm::event::{Event, KeyCode, KeyEvent, KeyEventKind, KeyModifiers};
use std::collections::HashMap;

pub struct Desk {
    device: Device,
    /// Why the view is not current.
    trouble: Option<String>,
    lines: Vec<Line>,
    chosen: Option<Line>,
    focus: Focus,
    draft: Option<Draft>,
    remark: Option<(Tone, String)>,
    sent: HashMap<Digest, Sent>,
}

/// A line of the list: an open request, or a run that has none.
#[derive(Clone, PartialEq)]
pub struct Line {
    pub run: RunKey,
    pub request: Option<RequestId>,
}

#[derive(Clone, Copy, Default, PartialEq)]
pub enum Tab {
    #[default]
    Now,
    Conversation,
    Changes,
}

/// All that is forgotten when another line is chosen.
#[derive(Default)]
pub struct Focus {
    pub tab: Tab,
    pub work: Option<Work>,
    pub pane: Option<Pane>,
    /// Lines from the top, or in a conversation from the end.
    pub scroll: usize,
    /// The masked text, and the exact one that its host gave for it.
    revealed: Option<(String, String)>,
    seen: Option<Seen>,
    page: usize,
    is_located: bool,
    reading: Option<Digest>,
}

/// How much of a request has been on the screen, with no gap from its start.
struct Seen {
    ask: Digest,
    /// Lines count only at the width that they were wrapped to.
    width: u16,
    lines: usize,
    is_whole: bool,
}

enum Sent {
    Order(Draft, RunKey),
    Reveal(Request),
}

pub enum Wish {
    Quit,
    Jump(Pane),
}

impl Desk {
    pub fn new(device: Device) -> Self {
        Self {
            device,
            trouble: Some("connecting…".to_owned()),
            lines: Vec::new(),
            chosen: None,
            focus: Focus::default(),
            draft: None,
            remark: None,
            sent: HashMap::new(),
        }
    }

    pub fn view(&self) -> &View {
        self.device.view()
    }

    pub fn trouble(&self) -> Option<&str> {
        self.trouble.as_deref()
    }

    pub fn lines(&self) -> &[Line] {
        &self.lines
    }

    pub fn place(&self) -> Option<usize> {
        self.lines
            .iter()
            .position(|line| Some(line) == self.chosen.as_ref())
    }

    pub fn focus(&self) -> &Focus {
        &self.focus
    }

    pub fn draft(&self) -> Option<&Draft> {
        self.draft.as_ref()
    }

    pub fn remark(&self) -> Option<&(Tone, String)> {
        self.remark.as_ref()
    }

    pub fn run(&self) -> Option<&Run> {
        self.view().run(&self.chosen.as_ref()?.run)
    }

    /// With the text that is shown of it.
    pub fn request(&self) -> Option<(&Request, &str)> {
        let id = self.chosen.as_ref()?.request.as_ref()?;
        let request = self
            .run()?
            .card
            .requests
            .iter()
            .find(|request| request.id == *id)?;
        let revealed = self
            .focus
            .revealed
            .as_ref()
            .filter(|(masked, _)| *masked == request.ask);
        Some((request, revealed.map_or(&request.ask, |(_, exact)| exact)))
    }

    /// Told of each drawing: `height` of the `total` lines were on the screen. Gives the first of them.
    pub fn shows(&mut self, total: usize, width: u16, height: usize) -> usize {
        let ask = self.request().map(|(_, ask)| Digest::of(ask.as_bytes()));
        let focus = &mut self.focus;
        let last = total.saturating_sub(height);
        focus.page = height.saturating_sub(1).max(1);
        if focus.scroll > last
            && let Some(work) = &mut focus.work
        {
            work.read_older();
        }
        focus.scroll = focus.scroll.min(last);
        if let (Tab::Now, Some(ask), true) = (focus.tab, ask, height > 0) {
            let counts = |seen: &Seen| seen.ask == ask && (seen.is_whole || seen.width == width);
            let mut seen = focus.seen.take().filter(counts).unwrap_or(Seen {
                ask,
                width,
                lines: 0,
                is_whole: false,
            });
            if !seen.is_whole {
                // However fast the keys come, no line is passed over.
                focus.scroll = focus.scroll.min(seen.lines);
                seen.lines = seen.lines.max(focus.scroll + height);
                seen.is_whole = seen.lines >= total;
            }
            focus.seen = Some(seen);
        }
        if focus.tab == Tab::Conversation {
            last - focus.scroll
        } else {
            focus.scroll
        }
    }

    pub async fn next_news(&mut self) -> Result<News> {
        self.device.next().await
    }

    pub fn hear(&mut self, news: News) {
        match news {
            News::Live => self.trouble = None,
            News::Lost(why) => self.trouble = Some(why),
            News::Changed(_) => {}
            News::Verdict(order, verdict) => self.take_verdict(&order, verdict),
        }
    }

    fn take_verdict(&mut self, order: &Digest, verdict: Result<Verdict>) {
        let view = self.device.view();
        if self
            .focus
            .reading
            .take_if(|reading| reading == order)
            .is_some()
        {
            let reading = verdict
                .and_then(|verdict| Ok(serde_json::from_str(&device::text(verdict, view)?)?));
            if let Some(work) = &mut self.focus.work {
                work.take(reading);
            }
            return self.read_on();
        }
        match self.sent.remove(order) {
            Some(Sent::Reveal(request)) => {
                match verdict.and_then(|verdict| device::text(verdict, view)) {
                    Ok(exact)
                        if self
                            .request()
                            .is_some_and(|(shown, _)| shown.id == request.id) =>
                    {
                        self.focus.revealed = Some((request.ask, exact))
                    }
                    other => self.report(other.map(drop)),
                }
            }
            Some(Sent::Order(draft, run)) => match verdict
                .and_then(|verdict| device::done(verdict, view))
            {
                Ok(()) => {
                    let title = draft.request().map_or("", |request| &request.title);
                    self.remark =
                        Some((Tone::Added, format!("Its host has confirmed it. {title}")));
                }
                Err(error) => {
                    // What was typed is not lost.
                    if self.draft.is_none() && self.run().is_some_and(|chosen| chosen.key == run) {
                        self.draft = Some(draft);
                    }
                    self.report(Err(error));
                }
            },
            None => {}
        }
    }

    pub fn report(&mut self, outcome: Result<()>) {
        if let Err(error) = outcome {
            self.remark = Some((Tone::Warning, format!("{error:#}")));
        }
    }

    pub fn tick(&mut self) {
        if let Some(work) = &mut self.focus.work {
            work.refresh();
        }
    }

    /// Before each drawing. The choice stays with its request or its run, wherever that moves.
    pub fn settle(&mut self) {
        let view = self.device.view();
        self.lines.clear();
        for run in view.runs().into_iter().filter(|run| !view.is_cleared(run)) {
            let line = |request| Line {
                run: run.key.clone(),
                request,
            };
            self.lines.extend(
                run.card
                    .requests
                    .iter()
                    .map(|request| line(Some(request.id.clone()))),
            );
            if run.card.requests.is_empty() {
                self.lines.push(line(None));
            }
        }
        // While something is being typed, nothing else is chosen: the rest of the sentence would be taken as keys.
        if self.place().is_none() && self.draft.is_none() {
            let is_of_same_run = |line: &&Line| {
                self.chosen
                    .as_ref()
                    .is_some_and(|chosen| chosen.run == line.run)
            };
            match self.lines.iter().find(is_of_same_run).cloned() {
                Some(line) if self.focus.tab != Tab::Now => self.chosen = Some(line),
                line => self.choose(line.or(self.lines.first().cloned())),
            }
        }
        if self
            .draft
            .as_ref()
            .is_some_and(|draft| self.run().is_none_or(|run| !draft.still_fits(run)))
        {
            self.remark = Some((
                Tone::Warning,
                "That has changed or is settled, so this cannot be sent. Esc closes it.".to_owned(),
            ));
        }
        self.read_on();
    }

    fn choose(&mut self, line: Option<Line>) {
        if line != self.chosen {
            self.chosen = line;
            self.focus = Focus::default();
        }
    }

    pub fn take_run_to_locate(&mut self) -> Option<RunKey> {
        let run = self.chosen.as_ref()?.run.clone();
        (!std::mem::replace(&mut self.focus.is_located, true)).then_some(run)
    }

    pub fn located(&mut self, run: &RunKey, pane: Option<Pane>) {
        if self
            .chosen
            .as_ref()
            .is_some_and(|chosen| chosen.run == *run)
        {
            self.focus.pane = pane;
        }
    }

    fn read_on(&mut self) {
        if let (None, Some(work), Some(chosen)) =
            (&self.focus.reading, &mut self.focus.work, &self.chosen)
            && let Some(query) = work.take_query()
        {
            match self.device.send(&chosen.run, Act::Read { query }) {
                Ok(order) => self.focus.reading = Some(order),
                Err(error) => work.take(Err(error)),
            }
        }
    }

    pub fn input(&mut self, event: Event) -> Option<Wish> {
        let key = match (event, &mut self.draft) {
            (Event::Key(key), _) if key.kind != KeyEventKind::Release => key,
            (Event::Paste(text), Some(draft)) => {
                draft.write(&text);
                return None;
            }
            _ => return None,
        };
        self.remark = None;
        let outcome = match key.code {
            KeyCode::PageDown => Ok(self.scroll(self.focus.page as isize)),
            KeyCode::PageUp => Ok(self.scroll(-(self.focus.page as isize))),
            _ if self.draft.is_some() => self.edit(key).map(|()| None),
            _ => self.command(key),
        };
        outcome.unwrap_or_else(|error| {
            self.report(Err(error));
            None
        })
    }

    fn edit(&mut self, key: KeyEvent) -> Result<()> {
        let Some(draft) = &mut self.draft else {
            return Ok(());
        };
        match (key.modifiers.contains(KeyModifiers::CONTROL), key.code) {
            (true, KeyCode::Char('y')) => return self.send_draft(),
            (true, KeyCode::Char('c')) | (_, KeyCode::Esc) => self.draft = None,
            (true, KeyCode::Char('u')) => draft.erase_all(),
            (true, KeyCode::Char('h')) | (_, KeyCode::Backspace) => draft.erase_character(),
            (true, KeyCode::Char('j')) | (_, KeyCode::Enter) => draft.write("\n"),
            (false, KeyCode::Char(character)) => draft.write(&character.to_string()),
            _ => {}
        }
        Ok(())
    }

    fn send_draft(&mut self) -> Result<()> {
        let (Some(draft), Some(run)) = (&self.draft, self.run()) else {
            return Ok(());
        };
        let act = draft.act(run)?;
        if let (true, Act::Answer { digest, .. }) = (draft.consents(), &act) {
            let is_seen = self
                .focus
                .seen
                .as_ref()
                .is_some_and(|seen| seen.is_whole && seen.ask == *digest);
            ensure!(is_seen, "Read all of it first: Page Down shows the rest.");
        }
        let run = run.key.clone();
        let order = self.device.send(&run, act)?;
        self.sent.extend(
            self.draft
                .take()
                .map(|draft| (order, Sent::Order(draft, run))),
        );
        self.remark = Some((Tone::Faint, "Sending…".to_owned()));
        Ok(())
    }

    fn command(&mut self, key: KeyEvent) -> Result<Option<Wish>> {
        if key
            .modifiers
            .intersects(KeyModifiers::CONTROL | KeyModifiers::ALT)
        {
            return Ok((key.code == KeyCode::Char('c')).then_some(Wish::Quit));
        }
        match key.code {
            KeyCode::Char('q') => return Ok(Some(Wish::Quit)),
            KeyCode::Char('t') => {
                return Ok(Some(Wish::Jump(
                    self.focus
                        .pane
                        .clone()
                        .context("This run is in no tmux pane on this machine.")?,
                )));
            }
            KeyCode::Down | KeyCode::Char('j') => self.go(|place| place + 1),
            KeyCode::Up | KeyCode::Char('k') => self.go(|place| place.saturating_sub(1)),
            KeyCode::Home | KeyCode::Char('g') => self.go(|_| 0),
            KeyCode::End | KeyCode::Char('G') => self.go(|_| usize::MAX),
            KeyCode::Char(' ') => _ = self.scroll(self.focus.page as isize),
            KeyCode::Char('b') => _ = self.scroll(-(self.focus.page as isize)),
            KeyCode::Char('1') => self.open(Tab::Now, None),
            KeyCode::Char('2') => {
                let is_command = self
                    .run()
                    .is_some_and(|run| run.card.has_output && !run.card.has_conversation);
                self.open(
                    Tab::Conversation,
                    Some(if is_command {
                        Work::output()
                    } else {
                        Work::conversation()
                    }),
                );
            }
            KeyCode::Char('3') => self.open(Tab::Changes, Some(Work::changes(None))),
            KeyCode::Char('4') => {
                let request = self.answerable()?.0.id;
                self.open(Tab::Changes, Some(Work::changes(Some(request))));
            }
            KeyCode::Char('a') => {
                let (request, ask) = self.answerable()?;
                ensure!(
                    !request.masked || ask != request.ask,
                    "Part of this is masked. Reveal it first, with r."
                );
                ask_of(&ask)?;
                self.begin_answer(Purpose::Consent { request, ask });
            }
            KeyCode::Char('d') => self.begin_answer(Purpose::Denial {
                request: self.answerable()?.0,
            }),
            KeyCode::Char('r') => self.reveal()?,
            KeyCode::Char('m') => self.begin_message()?,
            KeyCode::Char('s') => {
                ensure!(
                    self.run()
                        .is_some_and(|run| run.card.stoppable == Some(true)),
                    "This run has nothing to stop, or its host has steering off."
                );
                self.draft = Some(Draft::new(Purpose::Stop));
            }
            _ => {}
        }
        Ok(None)
    }

    fn go(&mut self, to: impl Fn(usize) -> usize) {
        let place = to(self.place().unwrap_or(0)).min(self.lines.len().saturating_sub(1));
        self.choose(self.lines.get(place).cloned());
    }

    fn scroll(&mut self, down: isize) -> Option<Wish> {
        let lines = if self.focus.tab == Tab::Conversation {
            -down
        } else {
            down
        };
        self.focus.scroll = self.focus.scroll.saturating_add_signed(lines);
        None
    }

    fn open(&mut self, tab: Tab, work: Option<Work>) {
        self.focus.tab = tab;
        self.focus.work = work;
        self.focus.reading = None;
        self.focus.scroll = 0;
    }

    fn answerable(&self) -> Result<(Request, String)> {
        let (request, ask) = self.request().context("This run has no open request.")?;
        if let Some(why) = &request.terminal_only {
            bail!("{why}");
        }
        ensure!(
            self.view()
                .directory()
                .roster()
                .may_answer(self.device.id()),
            "This terminal is a viewer's, and cannot answer."
        );
        Ok((request.clone(), ask.to_owned()))
    }

    fn begin_answer(&mut self, purpose: Purpose) {
        if self.focus.tab != Tab::Now {
            self.open(Tab::Now, None);
        }
        self.draft = Some(Draft::new(purpose));
    }

    fn begin_message(&mut self) -> Result<()> {
        let card = &self.run().context("No run is chosen.")?.card;
        let caveat = card
            .steering
            .as_ref()
            .and_then(|steering| steering.caveat.clone());
        ensure!(
            card.steerable,
            caveat.unwrap_or_else(|| "This run takes no message.".to_owned())
        );
        self.remark = caveat.map(|caveat| (Tone::Warning, caveat));
        self.draft = Some(Draft::new(Purpose::Message));
        Ok(())
    }

    fn reveal(&mut self) -> Result<()> {
        let (request, _) = self.answerable()?;
        ensure!(request.masked, "Nothing in this is masked.");
        let run = self.run().context("No run is chosen.")?.key.clone();
        let order = self.device.send(
            &run,
            Act::Reveal {
                request: request.id.clone(),
            },
        )?;
        self.sent.insert(order, Sent::Reveal(request));
        Ok(())
    }
}

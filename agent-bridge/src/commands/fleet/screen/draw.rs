//! Drawing the full screen. All text that others wrote passes through `present` first.

use super::desk::{Desk, Tab};
use crate::commands::fleet::present::{self, Rows, Tone, one_line};
use crate::device::history::words;
use crate::device::view::Run;
use beckon_protocol::card::MessageFate;
use beckon_protocol::update::State;
use beckon_redact::text::shorten;
use ratatui::Frame;
use ratatui::layout::Constraint::{Fill, Length};
use ratatui::layout::{Layout, Rect};
use ratatui::style::{Style, Stylize};
use ratatui::text::{Line, Span};
use ratatui::widgets::{Block, Borders, Paragraph, Row, Table};
use unicode_width::UnicodeWidthChar;

/// Of a draft, the end is shown.
const MAX_DRAFT_LINES: usize = 6;
/// The list's mark, state and age, and the gaps between its columns.
const FIXED_COLUMNS: u16 = 24;

pub fn screen(frame: &mut Frame, desk: &mut Desk) {
    let whole = frame.area();
    let banner = wrapped(&banner(desk), whole.width);
    let foot = foot(desk, whole.width);
    let list_height = (desk.lines().len() as u16).clamp(1, (whole.height / 3).max(1));
    let heights = [
        Length(banner.len() as u16),
        Length(list_height),
        Fill(1),
        Length(foot.len() as u16),
    ];
    let [top, middle, lower, bottom] = Layout::vertical(heights).areas(whole);
    frame.render_widget(Paragraph::new(banner), top);
    list(frame, desk, middle);
    detail(frame, desk, lower);
    frame.render_widget(Paragraph::new(foot), bottom);
}

fn banner(desk: &Desk) -> Rows {
    let view = desk.view();
    let runs = view.runs();
    let count = |states: &[State]| {
        runs.iter()
            .filter(|run| states.contains(&run.envelope.state) && !view.is_cleared(run))
            .count()
    };
    let online = view
        .hosts()
        .values()
        .filter(|host| host.view.online)
        .count();
    let mut rows = Rows::default();
    let counts = format!(
        "Beckon · need you: {} · working: {} · idle: {} · hosts online: {online}",
        count(&[State::Blocked, State::Stalled]),
        count(&[State::Working]),
        count(&[State::Idle]),
    );
    rows.say(Tone::Heading, &counts);
    let is_missed = |id, is_sandbox: bool| {
        !is_sandbox
            || runs
                .iter()
                .any(|run| run.key.host == id && run.envelope.busy)
    };
    let mut doubts = Vec::new();
    for (id, host) in view.hosts() {
        let name = &host.identity.name;
        if !host.view.online && is_missed(id.clone(), host.identity.invite.is_some()) {
            doubts.push(format!("{name} is out of contact."));
        } else if view.is_forked_from(host) {
            doubts.push(format!("The roster of {name} has forked."));
        } else if let Some(warning) = host.warnings.first() {
            doubts.push(format!("{name}: {warning}"));
        }
    }
    match (desk.trouble(), &doubts[..]) {
        (Some(why), _) => rows.say(Tone::Warning, &format!("Not live: {why}")),
        (None, [only]) => rows.say(Tone::Warning, only),
        (None, [first, rest @ ..]) => rows.say(
            Tone::Warning,
            &format!("{first} `fleet hosts` lists {} more.", rest.len()),
        ),
        (None, []) => {}
    }
    rows
}

fn list(frame: &mut Frame, desk: &Desk, area: Rect) {
    let view = desk.view();
    let chosen = desk.place();
    let place = chosen.unwrap_or(0);
    let height = usize::from(area.height);
    let first = place
        .saturating_sub(height / 2)
        .min(desk.lines().len().saturating_sub(height));
    let room = area.width.saturating_sub(FIXED_COLUMNS);
    let [hosts, names] = [room / 6, room * 2 / 6];
    let notes = room - hosts - names;
    let cell =
        |text: &str, width: u16| Span::raw(shorten(&one_line(text), usize::from(width).max(1)));
    let mut rows = Vec::new();
    for (index, line) in desk.lines().iter().enumerate().skip(first).take(height) {
        let Some(run) = view.run(&line.run) else {
            continue;
        };
        let request = run
            .card
            .requests
            .iter()
            .find(|request| Some(&request.id) == line.request.as_ref());
        let host = view.host_of(run);
        let note = match request {
            Some(request) if host.view.online => request.title.clone(),
            _ => present::run_note(run, view),
        };
        let state = run.envelope.state;
        let colour = match state {
            State::Blocked => Style::new().yellow().bold(),
            State::Stalled => Style::new().red().bold(),
            State::Working => Style::new().green(),
            State::Idle => Style::new().cyan(),
            State::Done => Style::new().dim(),
        };
        let is_chosen = Some(index) == chosen;
        let cells = [
            Span::raw(if is_chosen { "›" } else { " " }),
            Span::styled(state.as_str(), colour),
            Span::raw(present::age(
                request.map_or(run.envelope.since, |request| request.since),
            )),
            cell(&host.identity.name, hosts),
            cell(view.name_of(run), names),
            cell(&note, notes),
        ];
        rows.push(Row::new(cells).style(if is_chosen {
            Style::new().reversed()
        } else {
            Style::new()
        }));
    }
    if rows.is_empty() {
        return frame.render_widget(
            Line::raw(if desk.trouble().is_some() {
                ""
            } else {
                "No runs."
            })
            .dim(),
            area,
        );
    }
    let widths = [1, 7, 6, hosts, names, notes].map(Length);
    frame.render_widget(Table::new(rows, widths).column_spacing(2), area);
}

fn detail(frame: &mut Frame, desk: &mut Desk, area: Rect) {
    let mut block = Block::new()
        .borders(Borders::TOP | Borders::BOTTOM)
        .border_style(Style::new().dim());
    for (tab, title) in [
        (Tab::Now, " 1 Now "),
        (Tab::Conversation, " 2 Conversation "),
        (Tab::Changes, " 3 Changes "),
    ] {
        let style = if desk.focus().tab == tab {
            Style::new().bold().reversed().not_dim()
        } else {
            Style::new().not_dim()
        };
        block = block.title(Span::styled(title, style));
    }
    let inner = block.inner(area);
    let lines = match (&desk.focus().work, desk.run()) {
        (Some(work), Some(_)) => wrapped(work.rows(), inner.width),
        (None, Some(run)) => wrapped(&now(desk, run), inner.width),
        (_, None) => Vec::new(),
    };
    let height = usize::from(inner.height);
    let first = desk.shows(lines.len(), inner.width, height);
    let below = lines.len().saturating_sub(first + height);
    if below > 0 {
        block = block.title_bottom(
            Span::raw(format!(" {below} more lines: Page Down "))
                .yellow()
                .not_dim(),
        );
    }
    frame.render_widget(
        Paragraph::new(
            lines
                .into_iter()
                .skip(first)
                .take(height)
                .collect::<Vec<_>>(),
        )
        .block(block),
        area,
    );
}

fn now(desk: &Desk, run: &Run) -> Rows {
    let (view, card) = (desk.view(), &run.card);
    let mut rows = Rows::default();
    rows.say(Tone::Heading, &present::place(run, view));
    let pane = desk
        .focus()
        .pane
        .as_ref()
        .map(|pane| format!("tmux pane {}", pane.name));
    let facts = [
        Some(&card.agent),
        card.branch.as_ref(),
        Some(&card.cwd),
        pane.as_ref(),
    ];
    rows.say(
        Tone::Faint,
        &facts
            .into_iter()
            .flatten()
            .map(String::as_str)
            .collect::<Vec<_>>()
            .join(" · "),
    );
    rows.gap();
    if let Some((request, ask)) = desk.request() {
        rows.append(present::request(request, ask));
        return rows;
    }
    match card
        .last_message
        .as_ref()
        .filter(|_| run.envelope.state != State::Working)
    {
        Some(message) if card.trouble.is_none() && card.exit.is_none() => {
            rows.prose(Tone::Plain, message)
        }
        message => {
            rows.say(Tone::Plain, &present::run_note(run, view));
            if let Some(message) = message {
                rows.prose(Tone::Plain, message);
            }
        }
    }
    rows.gap();
    for piece in view.live(run).into_iter().flat_map(|live| &live.background) {
        let what = piece
            .description
            .as_deref()
            .unwrap_or("details unavailable");
        rows.say(
            Tone::Faint,
            &format!(
                "In the background for {}: {what}",
                present::age(piece.since)
            ),
        );
    }
    for message in card.steering.iter().flat_map(|steering| &steering.messages) {
        let fate = match &message.fate {
            MessageFate::Queued => "Queued",
            MessageFate::Sent => "Sent",
            MessageFate::Delivered { as_note: false, .. } => "Delivered",
            MessageFate::Delivered { as_note: true, .. } => "Delivered as a note",
            MessageFate::Unconfirmed => "Not confirmed",
            MessageFate::Dropped { why } => &format!("Dropped ({why})"),
        };
        rows.say(Tone::Faint, &format!("{fate}: {}", message.excerpt));
    }
    for settled in card.settled.iter().rev() {
        rows.say(
            Tone::Faint,
            &format!(
                "{}: {}",
                words::settled(settled, view.directory()),
                settled.title
            ),
        );
    }
    rows
}

fn foot(desk: &Desk, width: u16) -> Vec<Line<'static>> {
    let mut lines = Vec::new();
    let mut rows = Rows::default();
    if let Some((tone, remark)) = desk.remark() {
        rows.say(*tone, remark);
    }
    if let Some(draft) = desk.draft() {
        let (label, verb) = draft.labels();
        rows.say(Tone::Heading, label);
        lines = wrapped(&std::mem::take(&mut rows), width);
        let mut typed = Rows::default();
        typed.quote(Tone::Plain, &format!("{}▏", draft.text()));
        let typed = wrapped(&typed, width);
        let hidden = typed.len().saturating_sub(MAX_DRAFT_LINES);
        lines.extend(typed.into_iter().skip(hidden));
        rows.say(Tone::Faint, &format!("Ctrl-Y {verb} · Esc cancel"));
    } else {
        rows.say(Tone::Faint, &keys(desk));
    }
    lines.extend(wrapped(&rows, width));
    lines
}

fn keys(desk: &Desk) -> String {
    let request = desk
        .request()
        .filter(|(request, _)| request.terminal_only.is_none());
    let card = desk.run().map(|run| &run.card);
    let is_about_git =
        |ask: &str| ask.contains("git ") && (ask.contains(" commit") || ask.contains(" push"));
    let keys = [
        ("↑↓ choose", true),
        ("a allow or answer", request.is_some()),
        ("d deny", request.is_some()),
        (
            "r reveal",
            request.is_some_and(|(request, ask)| request.masked && ask == request.ask),
        ),
        (
            "4 what it would commit or push",
            request.is_some_and(|(_, ask)| is_about_git(ask)),
        ),
        ("m message", card.is_some_and(|card| card.steerable)),
        (
            "s stop",
            card.is_some_and(|card| card.stoppable == Some(true)),
        ),
        ("t jump to its pane", desk.focus().pane.is_some()),
        ("q quit", true),
    ];
    keys.into_iter()
        .filter_map(|(key, applies)| applies.then_some(key))
        .collect::<Vec<_>>()
        .join(" · ")
}

/// A quoted line that goes on has a dotted bar, so that it cannot be taken for a new line of a script.
fn wrapped(rows: &Rows, width: u16) -> Vec<Line<'static>> {
    let mut lines = Vec::new();
    for row in rows.iter() {
        let style = match row.tone {
            Tone::Plain => Style::new(),
            Tone::Heading => Style::new().bold(),
            Tone::Faint => Style::new().dim(),
            Tone::Added => Style::new().green(),
            Tone::Removed => Style::new().red(),
            Tone::Warning => Style::new().yellow(),
        };
        let room = usize::from(width).saturating_sub(if row.is_quoted { 2 } else { 0 });
        for (index, piece) in pieces(&row.text().replace('\t', "    "), room)
            .into_iter()
            .enumerate()
        {
            let bar = match (row.is_quoted, index) {
                (false, _) => "",
                (true, 0) => "│ ",
                (true, _) => "┆ ",
            };
            lines.push(Line::from(vec![
                Span::raw(bar).dim(),
                Span::styled(piece.to_owned(), style),
            ]));
        }
    }
    lines
}

/// It breaks after a space where it can, and drops no character.
fn pieces(mut text: &str, room: usize) -> Vec<&str> {
    let mut pieces = Vec::new();
    loop {
        let mut used = 0;
        let overflow = text.char_indices().find(|(index, character)| {
            // Terminals differ on what takes no room, and a line that is too long would lose its end.
            used += character.width().unwrap_or(1).max(1);
            used > room && *index > 0
        });
        let Some((limit, _)) = overflow else {
            pieces.push(text);
            return pieces;
        };
        let end = text[..limit]
            .rfind(' ')
            .filter(|space| *space > limit / 2)
            .map_or(limit, |space| space + 1);
        pieces.push(&text[..end]);
        text = &text[end..];
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use unicode_width::UnicodeWidthStr;

    #[test]
    fn wrapping_loses_nothing_and_overflows_no_line() {
        let text = format!(
            "echo safe{}; rm -rf 漢字漢字漢字 {}",
            " ".repeat(50),
            "x".repeat(45)
        );
        for room in 2..40 {
            let pieces = pieces(&text, room);
            assert_eq!(pieces.concat(), text);
            assert!(pieces.iter().all(|piece| piece.width() <= room));
        }
    }
}

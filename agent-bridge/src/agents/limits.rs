//! Limits that hold an agent's work, in the words that all agents' notices share.

use beckon_protocol::MINUTE;
use beckon_protocol::Millis;
use beckon_tracker::event::Event;
use jiff::Timestamp;
use jiff::tz::TimeZone;

/// An agent that will try again within this goes on by itself, and needs nobody.
pub const SHORT_RETRY: Millis = 5 * MINUTE;

/// `words` are the agent's own. The time goes first, where no notification cuts it off.
pub fn limited(words: &str, until: Option<Millis>, turn_ended: bool, now: Millis) -> Event {
    let text = match until.and_then(|until| clock_time(until, now, TimeZone::system())) {
        Some(time) => format!("Paused until {time}: {words}"),
        None => words.to_owned(),
    };
    Event::Limited {
        text,
        until,
        turn_ended,
    }
}

/// It names its zone, since the phone may be in another than the host.
fn clock_time(time: Millis, now: Millis, zone: TimeZone) -> Option<String> {
    let zoned = |time: Millis| {
        Some(
            Timestamp::from_millisecond(time.try_into().ok()?)
                .ok()?
                .to_zoned_datetime(zone.clone()),
        )
    };
    let time = zoned(time)?;
    let form = if time.date() == zoned(now)?.date() {
        "%H:%M %Z"
    } else {
        "%a %-d %b, %H:%M %Z"
    };
    Some(time.strftime(form).to_string())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_time_on_another_day_has_its_date() {
        let shown = |minutes| clock_time(minutes * MINUTE, 0, TimeZone::UTC).unwrap();
        assert_eq!(
            [shown(567), shown(1500)],
            ["09:27 UTC", "Fri 2 Jan, 01:00 UTC"]
        );
    }
}

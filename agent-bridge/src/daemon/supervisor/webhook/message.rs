//! A page as each kind of webhook takes it. Pure. An agent's words stay text: they mention nobody, and make
//! no link that hides its address.

use beckon_redact::text::shorten;
use serde_json::{Value, json};
use url::Url;

/// Discord refuses more than 2,000 characters and Slack cuts at 4,000. ntfy makes a file of more than 4,096
/// bytes, and Google Chat has long had that limit too. This keeps to all of them, whatever the characters.
const MAX_TEXT_BYTES: usize = 1900;
/// Shows as nothing, and parts what a service would read as one piece of markup.
const BREAK: &str = "\u{200b}";

#[derive(Clone, Copy, Debug, PartialEq)]
enum Format {
    Text,
    Slack,
    Discord,
    /// Rocket.Chat takes the same.
    Mattermost,
    GoogleChat,
    Teams,
}

/// What may follow a `#` at the end of an address, which is never sent.
const NAMES: [(&str, Format); 7] = [
    ("text", Format::Text),
    ("slack", Format::Slack),
    ("discord", Format::Discord),
    ("mattermost", Format::Mattermost),
    ("rocketchat", Format::Mattermost),
    ("googlechat", Format::GoogleChat),
    ("teams", Format::Teams),
];

pub struct Message {
    pub url: String,
    pub content_type: &'static str,
    pub body: String,
}

pub fn compose(address: &str, text: &str) -> Message {
    let mut url = address.to_owned();
    let mut format = Format::Text;
    if let Ok(mut parsed) = Url::parse(address) {
        format = format_of(&parsed);
        if format == Format::Discord {
            address_discord(&mut parsed);
            url = parsed.into();
        }
    }
    let json = match format {
        Format::Text => {
            return Message {
                url,
                content_type: "text/plain; charset=utf-8",
                body: fitted(text, str::to_owned),
            };
        }
        Format::Slack => {
            json!({ "text": fitted(text, for_slack), "mrkdwn": false, "unfurl_links": false, "unfurl_media": false })
        }
        // The flag keeps it from fetching a preview of any address in the text.
        Format::Discord => {
            json!({ "content": fitted(text, as_code), "allowed_mentions": { "parse": [] }, "flags": 4 })
        }
        Format::Mattermost | Format::GoogleChat => {
            json!({ "text": fitted(text, |text| as_code(&unmentioned(text))) })
        }
        Format::Teams => card(&fitted(text, str::to_owned)),
    };
    Message {
        url,
        content_type: "application/json; charset=utf-8",
        body: json.to_string(),
    }
}

fn format_of(url: &Url) -> Format {
    let named = url.fragment().unwrap_or_default();
    if let Some((_, format)) = NAMES
        .iter()
        .find(|(name, _)| name.eq_ignore_ascii_case(named))
    {
        return *format;
    }
    let host = url.host_str().unwrap_or_default();
    let is_under = |domains: &[&str]| {
        domains
            .iter()
            .any(|domain| format!(".{host}").ends_with(&format!(".{domain}")))
    };
    let is_id = |text: &str, length: usize| {
        text.len() == length && text.bytes().all(|b| b.is_ascii_alphanumeric())
    };
    let is_number = |text: &str| text.parse::<u64>().is_ok();
    let path: Vec<&str> = url
        .path()
        .split('/')
        .filter(|part| !part.is_empty())
        .collect();
    // The paths are known too, so that a self-hosted server or a forwarding proxy needs no name.
    match path[..] {
        _ if is_under(&["hooks.slack.com", "hooks.slack-gov.com"]) => Format::Slack,
        _ if is_under(&["discord.com", "discordapp.com"]) => Format::Discord,
        _ if is_under(&["chat.googleapis.com"]) => Format::GoogleChat,
        _ if is_under(&[
            "webhook.office.com",
            "logic.azure.com",
            "api.powerplatform.com",
        ]) =>
        {
            Format::Teams
        }
        [.., "services", team, bot, _] if team.starts_with('T') && bot.starts_with('B') => {
            Format::Slack
        }
        [.., "api", "webhooks", id, _] if is_number(id) => Format::Discord,
        [.., "hooks", id] if is_id(id, 26) => Format::Mattermost,
        [.., "hooks", id, token] if is_id(id, 24) && is_id(token, 48) => Format::Mattermost,
        _ => Format::Text,
    }
}

/// Discord's Slack-like route cannot forbid mentions. Unless told to wait, it reports no message that it drops.
fn address_discord(url: &mut Url) {
    let path = url
        .path()
        .trim_end_matches('/')
        .trim_end_matches("/slack")
        .to_owned();
    url.set_path(&path);
    if url.query_pairs().all(|(name, _)| name != "wait") {
        url.query_pairs_mut().append_pair("wait", "true");
    }
}

/// Cuts the text, and never what `escape` makes of it, so that no escape is left half written.
fn fitted(text: &str, escape: impl Fn(&str) -> String) -> String {
    let lengths = Vec::from_iter(1..=text.chars().count().min(MAX_TEXT_BYTES));
    let longest =
        lengths.partition_point(|&length| escape(&shorten(text, length)).len() <= MAX_TEXT_BYTES);
    escape(&shorten(text, longest))
}

fn for_slack(text: &str) -> String {
    let escaped = text
        .replace('&', "&amp;")
        .replace('<', "&lt;")
        .replace('>', "&gt;");
    unmentioned(&escaped)
}

/// Some services look for `@all`, `<!channel>` and `<users/all>` before they see that it stands in code.
fn unmentioned(text: &str) -> String {
    text.replace('@', &format!("@{BREAK}"))
        .replace('<', &format!("<{BREAK}"))
}

/// A block of code that the text cannot close.
fn as_code(text: &str) -> String {
    format!("```\n{}\n```", text.replace('`', &format!("`{BREAK}")))
}

/// An Adaptive Card. Unlike a `TextBlock`, a `TextRun` is not read as Markdown.
fn card(text: &str) -> Value {
    let block =
        json!({ "type": "RichTextBlock", "inlines": [{ "type": "TextRun", "text": text }] });
    let card = json!({ "type": "AdaptiveCard", "version": "1.2", "body": [block] });
    json!({
        "type": "message",
        "attachments": [{ "contentType": "application/vnd.microsoft.card.adaptive", "content": card }],
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_format_follows_from_the_address_unless_it_is_named() {
        for (address, format) in [
            ("https://ntfy.sh/slack", Format::Text),
            ("https://hooks.slack.com/services/T0/B0/x", Format::Slack),
            ("https://hooks.slack.com/triggers/T0/1/x", Format::Slack),
            ("https://hooks.slack.com.example.org/x", Format::Text),
            (
                "https://ptb.discord.com/api/v10/webhooks/1/x?thread_id=2",
                Format::Discord,
            ),
            ("https://notdiscord.com/x", Format::Text),
            (
                "https://chat.googleapis.com/v1/spaces/A/messages?key=k&token=t",
                Format::GoogleChat,
            ),
            (
                "https://a.b.environment.api.powerplatform.com:443/powerautomate/x",
                Format::Teams,
            ),
            (
                "https://chat.example.org/hooks/abcdefghijklmnopqrstuvwxyz",
                Format::Mattermost,
            ),
            ("https://ci.example.org/hooks/deploy", Format::Text),
            ("https://example.org/in#Slack", Format::Slack),
            (
                "https://prod-1.westus.logic.azure.com/workflows/x#text",
                Format::Text,
            ),
        ] {
            assert_eq!(
                format_of(&Url::parse(address).unwrap()),
                format,
                "{address}"
            );
        }
    }

    #[test]
    fn discord_is_asked_to_confirm_on_its_own_route() {
        let message = compose(
            "https://discord.com/api/webhooks/1/x/slack?thread_id=2",
            "Hello",
        );
        assert_eq!(
            message.url,
            "https://discord.com/api/webhooks/1/x?thread_id=2&wait=true"
        );
    }

    #[test]
    fn a_long_text_is_cut_before_it_is_escaped() {
        assert_eq!(fitted("a & b", for_slack), "a &amp; b");
        let cut = fitted(&"&".repeat(5000), for_slack);
        assert!(
            cut.len() <= MAX_TEXT_BYTES && cut.ends_with("&amp;…"),
            "{cut}"
        );
        let cut = fitted(&"😀`".repeat(5000), as_code);
        assert!(
            cut.len() <= MAX_TEXT_BYTES && cut.ends_with("…\n```"),
            "{cut}"
        );
    }
}

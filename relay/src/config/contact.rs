//! The subject of the relay's VAPID tokens: whom a push service may contact. Apple answers 403 to every push
//! whose subject is on a name that is not public.

use url::Url;

/// For a relay that has no public name, and whose operator has named no contact.
const NOBODY: &str = "mailto:beckon-relay@example.com";
/// Endings that are reserved, or that private networks commonly use.
const PRIVATE_ENDINGS: &[&str] = &[
    "alt",
    "arpa",
    "corp",
    "example",
    "home",
    "internal",
    "intranet",
    "invalid",
    "lan",
    "local",
    "localdomain",
    "localhost",
    "onion",
    "private",
    "test",
];
/// The longest email address. It goes into a header of every push.
const MAX_BYTES: usize = 254;

pub fn of_relay(relay: &Url) -> String {
    match relay.domain() {
        Some(name) if relay.scheme() == "https" && is_public(name) => {
            format!("https://{}", name.trim_end_matches('.'))
        }
        _ => NOBODY.to_owned(),
    }
}

/// Reads the operator's setting: an email address, with or without `mailto:`, or an HTTPS URL.
pub fn parse(text: &str) -> Result<String, String> {
    let text = text.trim();
    let url = Url::parse(text).or_else(|_| Url::parse(&format!("mailto:{text}")));
    let url = url
        .ok()
        .filter(|url| url.as_str().len() <= MAX_BYTES && !text.contains([' ', '<', '>']));
    let name = url.as_ref().and_then(|url| match url.scheme() {
        "mailto" => url
            .path()
            .split_once('@')
            .filter(|(user, _)| !user.is_empty())
            .map(|(_, name)| name),
        "https" => url.domain(),
        _ => None,
    });
    match (&url, name) {
        (Some(url), Some(name)) if is_public(name) => Ok(url.as_str().trim_end_matches('/').to_owned()),
        _ => Err("give an email address or an https URL on a public name, such as ops@example.com; Apple refuses \
                  localhost, .local and the like"
            .to_owned()),
    }
}

fn is_public(name: &str) -> bool {
    let name = name.trim_end_matches('.').to_ascii_lowercase();
    let Some((_, ending)) = name.rsplit_once('.') else {
        return false;
    };
    let is_label = |label: &str| {
        !label.is_empty() && label.chars().all(|c| c.is_ascii_alphanumeric() || c == '-')
    };
    name.split('.')
        .all(|label| is_label(label) && label != "localhost")
        && ending.starts_with(|c: char| c.is_ascii_alphabetic())
        && !PRIVATE_ENDINGS.contains(&ending)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_relay_is_its_own_contact_only_on_a_public_name() {
        let contact = |url: &str| of_relay(&url.parse().unwrap());
        assert_eq!(
            contact("https://beckon.example.com:8443/team"),
            "https://beckon.example.com"
        );
        assert_eq!(contact("http://beckon.example.com"), NOBODY);
        for name in [
            "localhost",
            "a.localhost",
            "Mac.LOCAL.",
            "nas",
            "a.home.arpa",
            "a.internal",
            "10.0.0.2",
            "[::1]",
        ] {
            assert_eq!(contact(&format!("https://{name}")), NOBODY, "{name}");
        }
    }

    #[test]
    fn an_operators_contact_is_an_address_or_a_url_that_apple_takes() {
        assert_eq!(
            parse(" ops@example.com\r").unwrap(),
            "mailto:ops@example.com"
        );
        assert_eq!(
            parse("mailto:ops@example.com").unwrap(),
            "mailto:ops@example.com"
        );
        assert_eq!(
            parse("https://example.com/").unwrap(),
            "https://example.com"
        );
        for text in [
            "ops",
            "@example.com",
            "me@localhost",
            "me@mac.local",
            "me@10.0.0.2",
            "mailto: <me@example.com>",
        ] {
            assert!(parse(text).is_err(), "{text}");
        }
        assert!(parse("http://example.com").is_err() && parse("https://nas.lan").is_err());
    }
}

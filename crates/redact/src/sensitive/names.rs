//! Judges a name by itself: does it say that its value is a secret?

use super::spelling::{listed, without_number, words};

/// How sure a name is.
#[derive(Clone, Copy, PartialEq)]
pub enum Name {
    /// A person chose the value, so it may be a plain word or a number.
    Password,
    /// `API_TOKEN`, `clientSecret`.
    Secret,
    /// `STRIPE_KEY`, `TOKEN_FOR_CI`: a secret if the value looks random.
    Hint,
    /// `key`, `sig`: a secret if the value is long, random and no hash or UUID.
    Faint,
    /// `FLEET_PAGE_URL`: whoever knows the address can use it.
    Address,
    /// `WEBHOOK_URL`: the same, if a part of the address looks random.
    Webhook,
}

/// No real name is longer, and most long runs of letters are data.
const MAX_NAME: usize = 100;

/// A name with none of these is dismissed before it is split into words.
const STEMS: [&str; 19] = [
    "pass", "pw", "secret", "token", "key", "auth", "cred", "pat", "psk", "sig", "sess", "sid",
    "salt", "pin", "mnemonic", "hook", "fleet", "ntfy", "page_url",
];

/// Last words that leave the meaning to the word before them.
pub(super) const SUFFIXES: &str = "value val string str data b64 base64 hex base raw plain old new prod production \
    dev staging test live confirm confirmation";
/// Last words that make it a fact about a secret.
const FACTS: &str = "file path dir url uri endpoint name id ids type kind length len size count limit \
    ttl expiry expires at header field prefix policy hash digest sha commit version algorithm ref arn stdin";
/// First words that make it a switch.
const SWITCHES: &str = "no has is use with ask show skip require reset forgot max min num";
pub(super) const SECRET_KEYS: &str = "api access secret private priv signing encryption master license licence auth \
    account client app application service subscription shared admin deploy session hmac jwt";
pub(super) const PLAIN_KEYS: &str = "public pub publishable cache primary foreign sort partition idempotency object \
    s3 row lock host gpg";
pub(super) const PLAIN_TOKENS: &str = "next page continuation cancellation per eos bos pad unk sep cls mask stop start \
    end first last current prev unexpected design";
/// The words before "code" or "phrase" on a form's field for a secret.
const SECRET_CODES: &str = "security verification recovery backup access authentication seed";

pub fn classify(name: &[u8]) -> Option<Name> {
    if name.len() > MAX_NAME {
        return None;
    }
    let mut lower = [0; MAX_NAME];
    lower[..name.len()].copy_from_slice(name);
    lower.make_ascii_lowercase();
    let lower = str::from_utf8(&lower[..name.len()]).ok()?;
    if !STEMS.iter().any(|stem| lower.contains(stem)) {
        return None;
    }
    let mut words: Vec<_> = words(name)
        .map(without_number)
        .filter(|word| !word.is_empty())
        .collect();
    while words.pop_if(|word| listed(SUFFIXES, word)).is_some() {}
    let (&last, earlier) = words.split_last()?;
    let before = earlier.last().copied().unwrap_or(b"-");
    if let Some(address) = address(&words) {
        return Some(address);
    }
    // `nextPageToken` is a cursor, but `FACEBOOK_PAGE_TOKEN` is a secret.
    let named = ending(before, last).or((last == b"TOKEN").then_some(Name::Hint));
    if earlier.first().is_some_and(|first| listed(SWITCHES, first)) {
        return named.map(|_| Name::Hint);
    }
    let inside = || {
        let secret = |word: &&[u8]| listed("password passwd secret token apikey", word);
        let api_key = |pair: &[&[u8]]| listed("key", pair[1]) && listed(SECRET_KEYS, pair[0]);
        !listed(FACTS, last)
            && !listed("token key", last)
            && (earlier.iter().any(secret) || earlier.windows(2).any(api_key))
    };
    named.or_else(|| inside().then_some(Name::Hint))
}

/// Whether a label for people, such as "Confirm your password" or `input#api-key`, is that of a secret's field.
pub fn mentions_secret(label: &str) -> bool {
    let words: Vec<_> = words(label.as_bytes()).map(without_number).collect();
    let mut before: &[u8] = b"-";
    for word in words {
        let is_sure = matches!(ending(before, word), Some(Name::Password | Name::Secret));
        let is_code = listed("code codes phrase", word) && listed(SECRET_CODES, before);
        if is_sure || is_code || listed("pin otp totp cvv cvc mnemonic", word) {
            return true;
        }
        before = word;
    }
    false
}

fn address(words: &[&[u8]]) -> Option<Name> {
    let is_address = |word: &[u8]| listed("url uri endpoint", word);
    match *words {
        [.., fleet, page, url]
            if listed("fleet", fleet) && listed("page", page) && is_address(url) =>
        {
            Some(Name::Address)
        }
        [.., ntfy, last] if listed("ntfy", ntfy) && (is_address(last) || listed("topic", last)) => {
            Some(Name::Address)
        }
        [.., hook, url] if listed("webhook hook page", hook) && is_address(url) => {
            Some(Name::Webhook)
        }
        [.., last] if listed("webhook webhookurl", last) => Some(Name::Webhook),
        _ => None,
    }
}

fn ending(before: &[u8], last: &[u8]) -> Option<Name> {
    let lower = last.to_ascii_lowercase();
    let ends = |endings: &str| {
        endings
            .split(' ')
            .any(|end| lower.ends_with(end.as_bytes()))
    };
    let alone = before == b"-";
    Some(match &lower[..] {
        b"word" | b"phrase" | b"code" | b"wd" if listed("pass", before) => Name::Password,
        b"token" if listed(PLAIN_TOKENS, before) => return None,
        b"key" if listed(PLAIN_KEYS, before) => return None,
        b"key" if listed(SECRET_KEYS, before) => Name::Secret,
        b"key" if alone => Name::Faint,
        b"pass" if listed("proxy first second render single", before) => return None,
        b"pass" | b"pw" if alone => Name::Secret,
        // A wallet's words; in an assembler's code, the name is in lower case.
        b"mnemonic" if last == b"MNEMONIC" => Name::Secret,
        b"pat" | b"pin" if alone => return None,
        b"id" if listed("session", before) => Name::Faint,
        _ if ends("password passwd passphrase passcode") => Name::Password,
        _ if listed(
            "pass pwd pw dbpass pgpass sshpass storepass keypass requirepass masterauth bindpw rootpw",
            last,
        ) =>
        {
            Name::Password
        }
        _ if ends("secret token apikey secretkey accesskey privatekey authkey") => Name::Secret,
        // `MASTERKEY` and `signingkey` have no break to split them at.
        _ if lower
            .strip_suffix(b"key")
            .is_some_and(|start| listed(SECRET_KEYS, start)) =>
        {
            Name::Hint
        }
        _ if listed(
            "key keys tokens secrets passwords auth authorization credential credentials creds pat psk salt pin",
            last,
        ) =>
        {
            Name::Hint
        }
        _ if listed("sig signature session sid", last) || ends("sessionid sessid") => Name::Faint,
        _ => return None,
    })
}

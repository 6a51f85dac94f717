//! Values given to a secret's name, in a shell, a flag, a header, a settings file or code.
//!
//! One pass finds each name, reads what joins it to a value, and weighs the value against the
//! name and the joint. A regex cannot do the last step: `token=abc` is a secret in a shell and
//! a variable in a call.

use super::values::{is_identifier, is_literal, is_opaque, is_random, is_reference, is_wordy};
use super::{MASK, Span};
use crate::sensitive::{Name, classify, listed, without_number, words};

/// How far any one look ahead or back goes, which is what keeps the pass linear.
const REACH: usize = 96;

/// The same for a URL, which may be longer.
const MAX_ADDRESS: usize = 2048;

/// Words that follow a flag or a label in a sentence.
const PROSE: &str = "a an and are as by flag for from if in instead is not of option options or the to was when with \
    missing invalid expired empty unset set ok";

const FALLBACKS: &str =
    "|| ?? ?: or { .unwrap_or( .orElse( .fill( .type( .send_keys( .sendKeys( .pressSequentially(";

#[derive(Clone, Copy, PartialEq)]
enum Joint {
    /// `NAME=value`
    Tight,
    /// `name = value`
    Spaced,
    /// `name: value`
    Colon,
    /// `--name value`
    Flag,
    /// `<name>value</name>`, or a `value` field beside the name.
    Field,
    /// `name value`, `name("value")`, `name == value`: it may be no assignment at all.
    Loose,
}

struct Assignment<'a> {
    /// The text before the name.
    before: &'a [u8],
    name: &'a [u8],
    kind: Name,
    joint: Joint,
}

pub fn find(text: &[u8], spans: &mut Vec<Span>) {
    let mut at = 0;
    while at < text.len() {
        // The n of an escaped newline is no part of the name after it.
        if let [b'\\', b'n' | b'r' | b't', ..] = text[at..] {
            at += 2;
        }
        let length = text[at..].iter().take_while(|&&byte| is_name(byte)).count();
        let secret = value_of(text, at..at + length);
        at = secret
            .as_ref()
            .map_or(at + length.max(1), |secret| secret.end);
        spans.extend(secret);
    }
}

fn value_of(text: &[u8], name: Span) -> Option<Span> {
    let before = &text[..name.start];
    let rest = &text[name.end..];
    let name = &text[name];
    if name.len() < 2 {
        return None;
    }
    if name == b"--secret" && is_about_stored_secret(before) {
        return None;
    }
    let in_words = name.eq_ignore_ascii_case(b"key")
        && before[before.len().saturating_sub(REACH)..]
            .rsplit(|byte| !byte.is_ascii_alphabetic())
            .nth(1)
            .is_some_and(|word| listed("api access secret private", word));
    let kind = if in_words && before.ends_with(b" ") {
        Name::Secret
    } else {
        classify(name)?
    };
    let (joint, rest) = joint(before, name, rest)?;
    // Outside a shell, backticks quote a value or name a variable.
    let (joint, rest) = match rest {
        [b'`', inner @ ..] if joint != Joint::Tight => (Joint::Loose, inner),
        _ => (joint, rest),
    };
    let assignment = Assignment {
        before,
        name,
        kind,
        joint,
    };
    let value = match quoted(rest) {
        value if matches!(kind, Name::Address | Name::Webhook) => {
            let length = || {
                rest.iter()
                    .take(MAX_ADDRESS)
                    .take_while(|byte| !b" \t\r\n\"'`;\\".contains(byte))
                    .count()
            };
            let value = value.unwrap_or_else(|| 0..length());
            assignment
                .hides_address(&rest[value.clone()])
                .then_some(value)?
        }
        Some(value)
            if assignment.ends_a_string(
                &text[before.len() + name.len()..],
                rest,
                &rest[value.clone()],
            ) =>
        {
            return None;
        }
        Some(value) => assignment
            .hides_quoted(&rest[value.clone()])
            .then_some(value)?,
        None => {
            let (start, after) = rest.split_at(bare_length(&rest[..rest.len().min(REACH)]));
            assignment
                .hides_bare(start, after)
                .then(|| 0..bare_length(rest))?
        }
    };
    let offset = text.len() - rest.len();
    Some(offset + value.start..offset + value.end)
}

/// In `pulumi config set` and `gcloud secrets`, what follows `--secret` says which secret is meant.
fn is_about_stored_secret(before: &[u8]) -> bool {
    let command = before[before.len().saturating_sub(REACH)..]
        .rsplit(|byte| b"\n;|&".contains(byte))
        .next();
    let command = String::from_utf8_lossy(command.unwrap_or_default());
    command.contains("pulumi config set") || command.contains("gcloud secrets")
}

/// What joins the name to a value, and the text from that value on.
fn joint<'a>(before: &[u8], name: &[u8], rest: &'a [u8]) -> Option<(Joint, &'a [u8])> {
    let closed = skip(rest, b"\\\"'`]*");
    if let Some(value) = value_field(closed) {
        return Some((Joint::Field, value));
    }
    if let Some(value) = fallback(closed) {
        return Some((Joint::Loose, value));
    }
    let next = skip(closed, b" \t");
    let (joint, value) = match next {
        [b':', b':' | b'/', ..] => return None,
        // A test runner's verdict.
        [b':', ..] if name == b"PASS" => return None,
        // A shell's default, `${TOKEN:-value}`, and its other expansions.
        [b':', b'-' | b'=', value @ ..] if before.ends_with(b"${") => (Joint::Tight, value),
        _ if before.ends_with(b"$") && next.len() < closed.len() && !next.starts_with(b"=") => {
            return None;
        }
        _ if before.ends_with(b"${") => return None,
        [b'=' | b'!', b'=', value @ ..] => (Joint::Loose, skip(value, b"= ")),
        [b'=', b'>', value @ ..] | [b':' | b'?' | b'+', b'=', value @ ..] => {
            (Joint::Spaced, skip(value, b" \t"))
        }
        [b'=', value @ ..] if next.len() < closed.len() => (Joint::Spaced, skip(value, b" \t")),
        [b'=', b' ', value @ ..] => (Joint::Loose, value),
        [b'=', value @ ..] | [b'%', b'3', b'D', value @ ..] => (Joint::Tight, value),
        [b':', value @ ..] => after_colon(value),
        [b'>', value @ ..] if before.ends_with(b"<") => (Joint::Field, value),
        [b'(' | b',', value @ ..] => {
            // Indented JSON puts a flag's value on the next line.
            let value = skip(
                value,
                if name.starts_with(b"-") {
                    b" \t\r\n"
                } else {
                    b" "
                },
            );
            quoted(value)?;
            (Joint::Loose, value)
        }
        _ if next.len() == closed.len() || name == b"PASS" => return None,
        _ if name.starts_with(b"-") && closed.len() == rest.len() => (
            Joint::Flag,
            next.strip_prefix(b"\\\n")
                .map_or(next, |line| skip(line, b" \t")),
        ),
        [b'i', b's', b' ' | b':', value @ ..] | [b't', b'o', b' ', value @ ..] => {
            (Joint::Loose, skip(value, b" "))
        }
        _ => typed(next).map_or((Joint::Loose, next), |value| (Joint::Spaced, value)),
    };
    Some((joint, value))
}

fn after_colon(rest: &[u8]) -> (Joint, &[u8]) {
    let value = skip(rest, b" \t*");
    if let Some(value) = typed(value) {
        return (Joint::Spaced, value);
    }
    match skip(value, b"|>-") {
        // YAML may put the value on the next line.
        block @ [b'\r' | b'\n', ..] if block.len() < value.len() => {
            (Joint::Field, skip(block, b"\r\n \t"))
        }
        block @ [b'\r' | b'\n', ..] if skip(block, b"\r\n").starts_with(b" ") => {
            (Joint::Loose, skip(block, b"\r\n "))
        }
        [b'[', first @ ..] if quoted(first).is_some() => (Joint::Loose, first),
        // `secret:name` is as often a path in some store, or an image's tag.
        _ if value.len() == rest.len() && quoted(value).is_none() => (Joint::Loose, value),
        _ => (Joint::Colon, value),
    }
}

/// The string after a type, as in `TOKEN: &str = "…"`.
fn typed(rest: &[u8]) -> Option<&[u8]> {
    let rest = rest.strip_prefix(b"&'static ").unwrap_or(rest);
    let length = rest
        .iter()
        .take(REACH)
        .take_while(|&&byte| is_name(byte) || b"&[]<>?".contains(&byte))
        .count();
    let value = rest[length..].strip_prefix(b" = ")?;
    quoted(value).map(|_| value)
}

/// The value beside a name that is itself a value: `name: TOKEN` and then `value: …`.
fn value_field(rest: &[u8]) -> Option<&[u8]> {
    let field = skip(rest, b" \t\r\n,\\\"'");
    let (word, rest) = field.split_at_checked("value".len())?;
    match skip(rest, b"\\\"' ") {
        [b':' | b'=', value @ ..] if word.eq_ignore_ascii_case(b"value") => Some(skip(value, b" ")),
        _ => None,
    }
}

/// The string that stands in for a variable that is unset, as in `env.TOKEN || "…"`, or fills a form's field.
fn fallback(rest: &[u8]) -> Option<&[u8]> {
    let rest = skip(rest, b")} ");
    let value = FALLBACKS
        .split(' ')
        .find_map(|lead| rest.strip_prefix(lead.as_bytes()))?;
    let value = skip(value, b"= \r\n");
    // Terraform: `variable "token" { default = "…" }`.
    let value = value
        .strip_prefix(b"default")
        .map_or(value, |value| skip(value, b"= "));
    quoted(value).map(|_| value)
}

/// The inside of the string that `text` starts with. One that was cut off ends with its line.
fn quoted(text: &[u8]) -> Option<Span> {
    let prefix = usize::from(matches!(
        text,
        [b'b' | b'r' | b'f' | b'u' | b'@', b'"' | b'\'', ..] | [b'$', b'\'', ..]
    ));
    let escapes = text[prefix..]
        .iter()
        .take(REACH)
        .take_while(|&&byte| byte == b'\\')
        .count();
    let quote = *text
        .get(prefix + escapes)
        .filter(|byte| b"\"'".contains(byte))?;
    let quotes = if text[prefix..].starts_with(&[quote; 3]) {
        3
    } else {
        1
    };
    let start = prefix + escapes + quotes;
    let mut end = start;
    while let Some(&byte) = text.get(end) {
        // How a shell writes an apostrophe inside apostrophes.
        if let Some(apostrophe) = [&br"'\''"[..], br#"'"'"'"#]
            .iter()
            .find(|idiom| text[end..].starts_with(idiom))
        {
            end += apostrophe.len();
            continue;
        }
        if text[end..].starts_with(&text[prefix..start]) || byte == b'\n' || byte == b'\r' {
            break;
        }
        end += if byte == b'\\' && escapes == 0 { 2 } else { 1 };
    }
    Some(start..end.min(text.len()))
}

/// Where a value without quotes ends. Punctuation belongs to it only if more noise follows.
fn bare_length(text: &[u8]) -> usize {
    let ends = |&at: &usize| match text[at..] {
        [b' ', ..] if text[..at].ends_with(b"\\") => false,
        [b'"' | b'\'' | b'`' | 0..=b' ', ..]
        | [b'\\', b'n' | b'r' | b't' | b'"' | b'\'' | b'\\', ..] => true,
        [
            b'&' | b';' | b',' | b'|' | b'<' | b'>' | b')' | b'}' | b']',
            ref rest @ ..,
        ] if at > 0 => {
            let length = rest
                .iter()
                .take(REACH)
                .take_while(|&&byte| is_name(byte))
                .count();
            is_wordy(&rest[..length]) || matches!(rest.get(length), Some(b'=' | b':'))
        }
        _ => false,
    };
    (0..text.len()).find(ends).unwrap_or(text.len())
}

impl Assignment<'_> {
    fn hides_address(&self, value: &[u8]) -> bool {
        let Some(at) = value
            .windows(3)
            .take(REACH)
            .position(|window| window == b"://")
        else {
            let is_topic =
                self.kind == Name::Address && self.is_shell() && self.joint == Joint::Tight;
            return is_topic && is_literal(value);
        };
        let address = &value[at + 3..];
        if self.kind == Name::Address {
            return self.joint != Joint::Loose && !is_reference(address);
        }
        address.split(|byte| b"/?&=.".contains(byte)).any(is_opaque)
    }

    /// In `"secret: "+value` the name stands inside a string, which the quote after it closes.
    fn ends_a_string(&self, after_name: &[u8], from_quote: &[u8], value: &[u8]) -> bool {
        let quote = from_quote[0];
        let joint = &after_name[..after_name.len() - from_quote.len()];
        let line = self
            .before
            .iter()
            .rev()
            .take(REACH)
            .take_while(|&&byte| byte != b'\n');
        let is_inside =
            line.filter(|&&byte| byte == quote).count() % 2 == 1 && !joint.contains(&quote);
        b"\"'".contains(&quote)
            && is_inside
            && value.first().is_some_and(|byte| b"+,.%)".contains(byte))
    }

    fn hides_quoted(&self, value: &[u8]) -> bool {
        // In `print("token: ", token)` the quote closes a string and opens none.
        let closes = matches!(
            value,
            [b' ' | b')' | b']' | b'}', ..] | [b',' | b';' | b'+' | b'.', b' ' | b'$', ..]
        );
        let message = value.contains(&b' ')
            && value[0].is_ascii_uppercase()
            && is_wordy(value)
            && words(value).any(|word| classify(word).is_some());
        let filled_in =
            value.windows(2).any(|pair| pair == b"${" || pair == b"$(") && is_wordy(value);
        let label = value.first().is_some_and(u8::is_ascii_uppercase)
            && value.eq_ignore_ascii_case(self.name);
        let prose = (message || label) && !self.is_shell();
        (!closes || is_random(value.trim_ascii()))
            && !prose
            && !filled_in
            && is_literal(value)
            && self.on_a_hint(value).unwrap_or(true)
    }

    fn hides_bare(&self, value: &[u8], after: &[u8]) -> bool {
        let masked = MASK.as_bytes().strip_suffix(b"]") == Some(value);
        if masked || !is_literal(value) || value.starts_with(b"--") || self.is_expression(value) {
            return false;
        }
        if self.is_variable(value, after) {
            return false;
        }
        if let Some(verdict) = self.on_a_hint(value) {
            return verdict;
        }
        if value.iter().all(|byte| b"0123456789.-_".contains(byte)) {
            return value.len() >= if self.kind == Name::Password { 4 } else { 6 };
        }
        if !is_wordy(value) {
            // `token = token2`, and `--token -v2`.
            let numbered = self.joint == Joint::Spaced
                && value.len() == self.name.len() + 1
                && value.starts_with(self.name);
            let option = self.joint == Joint::Flag && value.starts_with(b"-") && !is_random(value);
            return !numbered && !option;
        }
        self.hides_word(value, after)
    }

    /// `firstSession2` in a list of fields or arguments, where a digit alone would make it look random.
    fn is_variable(&self, value: &[u8], after: &[u8]) -> bool {
        let is_sure = matches!(self.kind, Name::Password | Name::Secret);
        let in_code = match self.joint {
            Joint::Colon | Joint::Spaced => {
                matches!(skip(after, b" "), [b',' | b';' | b')' | b'}', ..])
            }
            Joint::Tight => matches!(after, [b',', b' ' | b'\r' | b'\n', ..] | [b')', ..]),
            Joint::Flag | Joint::Field | Joint::Loose => false,
        };
        let is_compound =
            value.first().is_some_and(u8::is_ascii_lowercase) && words(value).nth(1).is_some();
        let is_plain = is_identifier(value) && (!is_sure || in_code && is_compound);
        let parts: Vec<_> = value.split(|&byte| byte == b'.').collect();
        let is_path = parts.len() > 1
            && parts
                .iter()
                .all(|part| is_identifier(part) || is_numbered_name(part));
        let ends_in_name =
            parts.len() > 2 && parts.last().is_some_and(|last| classify(last).is_some());
        !self.is_shell() && (is_plain || is_path && (in_code || ends_in_name))
    }

    /// Where the name or the joint is unsure, the value has to speak for itself.
    fn on_a_hint(&self, value: &[u8]) -> Option<bool> {
        let hex = value
            .iter()
            .all(|&byte| byte.is_ascii_hexdigit() || byte == b'-');
        let hash =
            matches!(value.len(), 40 | 64) && !self.is_shell() && !self.name.ends_with(b"ignature");
        let has_uuid = value.iter().filter(|&&byte| byte == b'-').count() >= 4 && value.len() >= 36;
        let id = hex && (has_uuid || hash);
        let file = value.contains(&b'.')
            && value
                .rsplit(|&byte| byte == b'.')
                .next()
                .is_some_and(|end| end.len() <= 4);
        let spelled = value.iter().any(|byte| b"-_/:".contains(byte))
            && !hex
            && !value.iter().any(u8::is_ascii_uppercase);
        let random = is_random(value) && !file && !spelled;
        match (self.kind, self.joint) {
            (Name::Hint | Name::Faint, Joint::Loose) => {
                Some(random && !hex && value.len() >= 20 && !value.starts_with(b"SHA256:"))
            }
            (Name::Faint, _) => Some(random && !id && value.len() >= 12),
            (Name::Hint, _) => Some(random),
            // In a sentence, short words with a digit are mostly terms: argon2id, RFC6750.
            (_, Joint::Loose) if value.len() >= 10 => Some(random),
            (Name::Password, Joint::Loose) => {
                let numbered = value
                    .last()
                    .is_some_and(|byte| byte.is_ascii_digit() || *byte == b'!');
                Some(
                    value.len() >= 6
                        && value[0].is_ascii_alphabetic()
                        && numbered
                        && !spelled
                        && !is_wordy(value),
                )
            }
            (_, Joint::Loose) => Some(false),
            _ => None,
        }
    }

    /// A call, an index, a member, a generic type, a collection or a YAML tag.
    fn is_expression(&self, value: &[u8]) -> bool {
        let inner = skip(value, b"&*!@:([{-");
        let length = inner.iter().take_while(|&&byte| is_name(byte)).count();
        let (head, tail) = inner.split_at(length);
        let constant = self.joint == Joint::Spaced
            && head.contains(&b'_')
            && !head.iter().any(u8::is_ascii_lowercase);
        // Whatever digits their names hold.
        let code =
            head.starts_with(b"self.") || head.starts_with(b"this.") || tail.starts_with(b"::");
        let named = is_wordy(head) || head.contains(&b'.') && head.len() < 48 && !is_random(head);
        let opens = matches!(
            tail,
            [b'(' | b'[' | b'<' | b'{', ..]
                | [b':', b':', ..]
                | [b'?' | b'!', b'.' | b'(' | b'[', ..]
        );
        let member = head.contains(&b'.') && !head.ends_with(b".") && !self.is_shell();
        let prefixed = inner.len() < value.len() && tail.is_empty();
        let mount = self.joint == Joint::Flag && tail.starts_with(b"=");
        let is_spelled = head.contains(&b'.')
            || is_identifier(head)
            || matches!(self.kind, Name::Hint | Name::Faint);
        let call = self.joint == Joint::Spaced && is_spelled && tail.starts_with(b"(");
        let array = self.joint == Joint::Spaced && matches!(value, [b'[', b'0', b'u' | b'i', ..]);
        call || array
            || constant
            || code && !self.is_shell()
            || named && (opens || member || prefixed || mount)
    }

    /// A plain word is a weak password in a shell or a settings file, and a variable in code.
    fn hides_word(&self, value: &[u8], after: &[u8]) -> bool {
        let indent = self
            .before
            .iter()
            .rev()
            .take(REACH)
            .find(|byte| !b" \t-".contains(byte));
        let starts_line = matches!(indent, None | Some(b'\n'));
        let ends_line = matches!(skip(after, b" \t"), [] | [b'\r' | b'\n' | b'#', ..]);
        let same = value.eq_ignore_ascii_case(self.name);
        let variable = same
            || value.contains(&b'_')
            || value.iter().any(u8::is_ascii_uppercase)
                && value.iter().all(u8::is_ascii_alphanumeric);
        match self.joint {
            _ if listed(PROSE, value) => false,
            Joint::Tight if self.is_shell() => true,
            // The last argument of a call that is spread over lines.
            Joint::Tight if starts_line && self.before.ends_with(b"  ") && variable => false,
            Joint::Tight => !same && !matches!(after, [b',' | b')' | b'}', ..]),
            Joint::Colon if self.is_shell() => ends_line && !same,
            Joint::Colon => starts_line && ends_line && !variable,
            Joint::Spaced => {
                let setting = self.kind == Name::Password && !self.name.contains(&b'.');
                setting
                    && starts_line
                    && ends_line
                    && !variable
                    && value.len() > 5
                    && value != b"password"
            }
            Joint::Flag | Joint::Field | Joint::Loose => true,
        }
    }

    /// Spelled as an environment variable or a flag is, and not as code.
    fn is_shell(&self) -> bool {
        self.joint != Joint::Spaced
            && (self.name.starts_with(b"-") || !self.name.iter().any(u8::is_ascii_lowercase))
    }
}

/// `openAiKey2`: a secret's name, perhaps with a number.
fn is_numbered_name(part: &[u8]) -> bool {
    is_wordy(without_number(part)) && classify(part).is_some()
}

fn is_name(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'-' | b'.')
}

fn skip<'a>(text: &'a [u8], bytes: &[u8]) -> &'a [u8] {
    &text[text
        .iter()
        .take(REACH)
        .take_while(|byte| bytes.contains(byte))
        .count()..]
}

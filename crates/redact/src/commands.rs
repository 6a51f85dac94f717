//! Secrets that a shell command's purpose gives away: it writes a secret file, stores a secret, or is about secrets.

use super::statements::{self, Command, Statement, Word};
use super::values::{is_literal, is_opaque};
use super::{Span, files, named, pattern};
use crate::sensitive::{Name, classify, is_named_as_secret, listed, words};

/// Scripts inside quotes or here-documents are read this many levels down.
const MAX_DEPTH: usize = 3;
/// A longer word is no program, subcommand or flag.
const MAX_TERM: usize = 48;

/// A subcommand or flag with one of these words deals in secrets, and all that it stores is one.
const STORES: &str =
    "secret secrets secretsmanager keyvault vault keyring keychain securestring sensitive";
/// With one of these it is about secrets, among other things.
const TOPICS: &str = "password passwd credential credentials token authtoken apikey login auth passphrase \
    htpasswd kubeseal dotenv masked config:set env:set";
const STORING: &str = "set put create add update write store insert import encrypt patch";
/// Programs that print what they are given. After any other word, `>` is as likely to be code.
const COPIERS: &str = "echo printf cat tee envsubst base64 tr jq yq";
/// Programs whose random operands are hashes and patterns, and words that start a line of code or prose.
const UNRELATED: &str = "git grep rg ag sed awk find ls cat head tail man return if let const var def for import from \
    pub fn func use type class case await assert the a an this";
/// Last words of the flags whose value says which secret, and not what it is.
const IDENTIFIERS: &str = "name id ids version project region namespace n subscription tenant account profile context \
    env environment repo app vault arn user username u email file path scope stack org digest sha commit host";

pub fn find(text: &[u8], spans: &mut Vec<Span>) {
    find_in(text, 0..text.len(), 0, spans);
}

fn find_in(text: &[u8], part: Span, depth: usize, spans: &mut Vec<Span>) {
    statements::each(text, part, |statement| {
        if !statement.is_code {
            Pipeline {
                text,
                spans: &mut *spans,
            }
            .judge(statement);
        }
        for command in statement.commands.iter().filter(|_| depth < MAX_DEPTH) {
            let quoted = command
                .words
                .iter()
                .filter(|word| word.is_quoted)
                .map(|word| &word.span);
            for script in quoted
                .chain(&command.inputs)
                .filter(|&script| text[script.clone()].contains(&b' '))
            {
                find_in(text, script.clone(), depth + 1, spans);
            }
        }
    });
}

struct Pipeline<'a> {
    text: &'a [u8],
    spans: &'a mut Vec<Span>,
}

impl<'a> Pipeline<'a> {
    fn judge(&mut self, statement: &Statement) {
        // What a command takes in comes from those before it, so the pipeline is read from its end.
        let mut feeds_secret = false;
        let mut feeds_topic = false;
        for command in statement.commands.iter().rev() {
            let stores = self.stores_secret(command);
            let is_about_secrets = stores || self.is_about_secrets(command);
            feeds_secret |= stores || self.writes_secret_file(command);
            feeds_topic |= is_about_secrets;
            if feeds_secret {
                self.hide_fed_text(command);
            } else if feeds_topic && let Some(printed) = self.printed(command) {
                self.hide_random(printed);
            }
            if stores {
                self.hide_stored(command);
            }
            if is_about_secrets {
                self.hide_random(self.invocation(command));
            }
            self.hide_setting(command);
            self.hide_formatted(command);
            self.hide_replacement(command);
        }
    }

    fn of(&self, word: &Word) -> &'a [u8] {
        &self.text[word.span.clone()]
    }

    /// The words from the program on, past a prompt and the like. There are none where the line is no command.
    fn invocation<'c>(&self, command: &'c Command) -> &'c [Word] {
        let is_lead = |word: &Word| {
            let word = self.of(word);
            listed("$ % - sudo then do else { ( run: RUN Bash:", word)
                || word.len() > 1 && word.contains(&b'=')
        };
        let mut words = &command.words[..];
        loop {
            words = match words {
                [flag, _user, rest @ ..] if self.of(flag) == b"-u" => rest,
                [first, rest @ ..] if is_lead(first) => rest,
                _ => break,
            };
        }
        let is_program = |word: &Word| {
            let is_part = |byte: &u8| {
                byte.is_ascii_lowercase() || byte.is_ascii_digit() || b"-_./~(".contains(byte)
            };
            !word.is_quoted
                && self.of(word).iter().all(is_part)
                && self.of(word).iter().any(u8::is_ascii_lowercase)
        };
        let is_assignment = words
            .get(1)
            .is_some_and(|second| listed("= := +=", self.of(second)));
        if words.first().is_some_and(is_program) && !is_assignment {
            words
        } else {
            &[]
        }
    }

    fn program(&self, command: &Command) -> &'a [u8] {
        let path = self
            .invocation(command)
            .first()
            .map(|word| self.of(word))
            .unwrap_or_default();
        path.rsplit(|byte| b"/(".contains(byte))
            .next()
            .unwrap_or(path)
    }

    /// Whether the program's name, a subcommand or a flag has a word of the list.
    fn has_term(&self, command: &Command, list: &str) -> bool {
        let program = self.program(command);
        if program.is_empty() || listed(UNRELATED, program) || listed("echo printf", program) {
            return false;
        }
        let is_term = |term: &[u8]| {
            let is_spelled = term
                .iter()
                .all(|byte| byte.is_ascii_lowercase() || b"-:".contains(byte));
            term.len() <= MAX_TERM
                && (is_spelled && !term.ends_with(b":") || term == b"SecureString")
        };
        let has_word =
            |term: &[u8]| listed(list, term) || words(term).any(|word| listed(list, word));
        let bare = self
            .invocation(command)
            .iter()
            .skip(1)
            .filter(|word| !word.is_quoted);
        has_word(program)
            || bare
                .map(|word| self.of(word))
                .any(|term| is_term(term) && has_word(term))
    }

    fn is_about_secrets(&self, command: &Command) -> bool {
        self.has_term(command, STORES) || self.has_term(command, TOPICS)
    }

    fn stores_secret(&self, command: &Command) -> bool {
        let is_store =
            listed("pass gopass", self.program(command)) || self.has_term(command, STORES);
        is_store && self.has_term(command, STORING)
    }

    fn writes_secret_file(&self, command: &Command) -> bool {
        let is_secret = |span: &Span| files::is_secret(&self.text[span.clone()]);
        let program = self.program(command);
        let mut operands = self.invocation(command).iter().skip(1);
        let ends_group = command.words.is_empty();
        (ends_group || listed(COPIERS, program)) && command.outputs.iter().any(is_secret)
            || listed("tee sponge", program) && operands.any(|word| is_secret(&word.span))
    }

    /// What `echo` or `printf` prints.
    fn printed<'c>(&self, command: &'c Command) -> Option<&'c [Word]> {
        let operands = self
            .invocation(command)
            .get(1..)
            .filter(|_| listed("echo printf", self.program(command)))?;
        Some(
            &operands[operands
                .iter()
                .take_while(|word| listed("-n -e -ne -en --", self.of(word)))
                .count()..],
        )
    }

    fn hide_fed_text(&mut self, command: &Command) {
        for input in &command.inputs {
            files::find(self.text, input.clone(), self.spans);
        }
        for word in self.printed(command).unwrap_or_default() {
            // Both programs turn `\n` into a line end.
            let mut start = word.span.start;
            while let Some(length) = self.text[start..word.span.end]
                .windows(2)
                .position(|pair| pair == b"\\n")
            {
                files::find(self.text, start..start + length, self.spans);
                start += length + 2;
            }
            files::find(self.text, start..word.span.end, self.spans);
        }
    }

    /// The values in `NAME=VALUE` and in `set NAME VALUE`, however plain they look.
    fn hide_stored(&mut self, command: &Command) {
        let words = &self.invocation(command)[1..];
        let mut operands = Vec::new();
        let mut flag: &[u8] = b"";
        for word in words {
            let text = self.of(word);
            let pair = text.strip_prefix(b"--from-literal=").unwrap_or(text);
            let is_flags_value = flag.starts_with(b"-")
                && !flag.contains(&b'=')
                && !listed("-- --secret --path", flag);
            if !pair.starts_with(b"-") && (!is_flags_value || flag == b"--from-literal") {
                match pair
                    .iter()
                    .position(|&byte| byte == b'=')
                    .filter(|&at| at + 2 < pair.len())
                {
                    Some(at) => {
                        self.hide_literal(word.span.end - pair.len() + at + 1..word.span.end)
                    }
                    None => operands.push(word),
                }
            } else if listed("--value --plaintext --data --body", flag) {
                self.hide_literal(word.span.clone());
            }
            flag = text;
        }
        if let [.., verb, _name, value] = operands[..]
            && self.of(verb).rsplit(|&byte| byte == b':').next() == Some(b"set")
            && !listed("keyring", self.program(command))
        {
            self.hide_literal(value.span.clone());
        }
    }

    /// The value in `config set NAME VALUE`, however plain it looks, where the name is surely a secret's.
    fn hide_setting(&mut self, command: &Command) {
        for words in self.invocation(command).windows(4) {
            let [subject, verb, name, value] = words else {
                continue;
            };
            let is_set =
                listed("config configure env", self.of(subject)) && listed("set", self.of(verb));
            let sets = is_set || listed("config:set env:set", self.of(verb));
            let is_flag = [name, value]
                .iter()
                .any(|word| self.of(word).starts_with(b"-"));
            if sets
                && !is_flag
                && matches!(classify(self.of(name)), Some(Name::Password | Name::Secret))
            {
                self.hide_literal(value.span.clone());
            }
        }
    }

    fn hide_literal(&mut self, mut value: Span) {
        if let [b'"', .., b'"'] | [b'\'', .., b'\''] = self.text[value.clone()] {
            value = value.start + 1..value.end - 1;
        }
        // `@file` and `-` say where the value is read from.
        if is_literal(&self.text[value.clone()]) && self.text[value.start] != b'@' {
            self.spans.push(value);
        }
    }

    fn hide_random(&mut self, operands: &[Word]) {
        let names_a_thing = |flag: &[u8]| {
            flag.starts_with(b"-")
                && words(flag)
                    .last()
                    .is_some_and(|last| listed(IDENTIFIERS, last))
        };
        let mut before: &[u8] = b"";
        for word in operands {
            let whole = self.of(word);
            let equals = whole
                .windows(2)
                .rposition(|pair| pair[0] == b'=' && pair[1] != b'=');
            let is_pair = |&at: &usize| !is_opaque(&whole[..at]);
            let (name, value) = equals
                .filter(is_pair)
                .map_or((before, whole), |at| (&whole[..at], &whole[at + 1..]));
            let quotes = usize::from(matches!(value, [b'"', .., b'"'] | [b'\'', .., b'\'']));
            let value = &value[quotes..value.len() - quotes];
            let is_structured =
                value.starts_with(b"-") || value.iter().any(|byte| b"\"'{:[".contains(byte));
            if is_opaque(value) && !is_structured && !names_a_thing(name) {
                self.spans
                    .push(word.span.end - quotes - value.len()..word.span.end - quotes);
            }
            before = if equals.is_some() { b"" } else { whole };
        }
    }

    /// In `printf 'API_KEY=%s' VALUE`, each value is judged where the format puts it.
    fn hide_formatted(&mut self, command: &Command) {
        let Some([format, values @ ..]) = self
            .printed(command)
            .filter(|_| self.program(command) == b"printf")
        else {
            return;
        };
        for (index, (part, value)) in self
            .of(format)
            .split(|&byte| byte == b'%')
            .zip(values)
            .enumerate()
        {
            // All but the first part start with the letter of the slot before.
            let part = part.get(usize::from(index > 0)..).unwrap_or_default();
            let filled = [part, self.of(value)].concat();
            let mut found = Vec::new();
            pattern::find(&filled, &mut found);
            named::find(&filled, &mut found);
            if found.iter().any(|span| span.start == part.len()) {
                self.spans.push(value.span.clone());
            }
        }
    }

    /// `sed -i 's/OLD/NEW/' .env` puts a value in a secret file.
    fn hide_replacement(&mut self, command: &Command) {
        let words = self.invocation(command);
        let edits_secret =
            |word: &Word| str::from_utf8(self.of(word)).is_ok_and(is_named_as_secret);
        if !listed("sed gsed perl", self.program(command))
            || !words.last().is_some_and(edits_secret)
        {
            return;
        }
        for script in words.iter().filter(|word| word.is_quoted) {
            let [b's', separator @ (b'/' | b'|' | b'#' | b','), ..] = *self.of(script) else {
                continue;
            };
            let mut start = script.span.start;
            for (index, part) in self.of(script).split(|&byte| byte == separator).enumerate() {
                let is_pattern = part.iter().any(|byte| b"^*[\\".contains(byte));
                if matches!(index, 1 | 2) && !is_pattern {
                    self.spans
                        .extend(files::in_line(self.text, start..start + part.len()));
                }
                start += part.len() + 1;
            }
        }
    }
}

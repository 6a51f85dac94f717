//! Finds the operands of a command whose flags need not all be known, as the guards do.
//! (Auto-approve has a strict reader of its own.)

/// Whether `word` is in a space-separated list. The rule tables are written as such lists.
pub fn listed(list: &str, word: &str) -> bool {
    list.split_ascii_whitespace().any(|item| item == word)
}

/// What is left after the leading flags. Those in `valued` take the next word with them.
pub fn after_flags<'a>(mut args: &'a [String], valued: &str) -> &'a [String] {
    while let [flag, rest @ ..] = args {
        if flag == "--" {
            return rest;
        } else if !flag.starts_with('-') {
            break;
        }
        let skip = usize::from(listed(valued, flag));
        args = rest.get(skip..).unwrap_or_default();
    }
    args
}

/// The words that are neither flags nor the values of those in `valued`.
pub fn operands<'a>(mut args: &'a [String], valued: &str) -> Vec<&'a str> {
    let mut operands = Vec::new();
    while let [operand, rest @ ..] = after_flags(args, valued) {
        operands.push(operand.as_str());
        args = rest;
    }
    operands
}

/// Whether a short flag, alone or in a cluster, or one of the `long` ones is there.
pub fn has_flag(args: &[String], short: &str, long: &str) -> bool {
    args.iter().any(|arg| match arg.strip_prefix('-') {
        Some(name) if name.starts_with('-') => listed(long, arg.split('=').next().unwrap_or(arg)),
        Some(cluster) => {
            let mut letters = cluster.chars().take_while(char::is_ascii_alphanumeric);
            letters.any(|letter| short.contains(letter))
        }
        None => false,
    })
}

/// The value of the first of these flags, as the next word or after `=`.
pub fn value_of<'a>(args: &'a [String], flags: &str) -> Option<&'a str> {
    args.iter().enumerate().find_map(|(at, arg)| {
        if listed(flags, arg) {
            return args.get(at + 1).map(String::as_str);
        }
        let (flag, value) = arg.split_once('=')?;
        listed(flags, flag).then_some(value)
    })
}

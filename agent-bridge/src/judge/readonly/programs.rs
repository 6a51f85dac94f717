//! The plain programs that may be approved, each with the flags that keep it read-only.

use super::args::{self, Arg, Parsed};
use super::project::Folder;
use super::{Proof, doubt, languages, require, search};
use crate::judge::shell::flags::listed;

/// What a program does with its operands.
#[derive(Clone, Copy)]
enum Operands {
    /// Is given none. macOS's `arch` would run one.
    Refused,
    /// Takes them as text.
    Text,
    /// Shows their names, sizes or listings.
    Names,
    /// Reads them.
    Contents,
    /// Has a rule of its own.
    Rule(fn(&Parsed, &Folder) -> Proof),
}

struct Program {
    names: &'static str,
    /// In the form that [`args::parse`] reads.
    flags: &'static str,
    operands: Operands,
    /// One command that passes and one that asks.
    #[cfg_attr(not(test), expect(dead_code))]
    examples: [&'static str; 2],
}

const fn row(
    names: &'static str,
    operands: Operands,
    examples: [&'static str; 2],
    flags: &'static str,
) -> Program {
    Program {
        names,
        flags,
        operands,
        examples,
    }
}

use Operands::{Contents, Names, Refused, Rule, Text};

#[rustfmt::skip]
const PROGRAMS: &[Program] = &[
    row("cat", Contents, ["cat -n README.md", "cat .env"],
        "-A -b -e -E -n -s -t -T -u -v --number --number-nonblank --show-all --show-ends --show-tabs --squeeze-blank"),
    row("head tail", Rule(no_old_count), ["tail -n +2 README.md", "tail -f README.md"],
        "-# -n% -c% -q -v -z --lines% --bytes% --quiet --verbose"),
    row("wc", Contents, ["wc -l README.md", "wc --files0-from=README.md"],
        "-c -l -m -w -L --bytes --lines --chars --words --max-line-length"),
    row("nl", Contents, ["nl -ba README.md", "nl .env"], "-b= -n= -s= -v= -w= -i= --body-numbering="),
    row("tac rev", Contents, ["tac README.md", "tac ../x"], ""),
    row("cut", Contents, ["cut -d: -f1 README.md", "cut -f1 .env"],
        "-b= -c= -d= -f= -s -z --bytes= --characters= --delimiter= --fields= --complement --only-delimited --output-delimiter="),
    row("sort", Contents, ["sort -t, -k2,2nr README.md", "sort -uo out README.md"],
        "-b -c -C -d -f -g -h -i -k= -M -m -n -r -R -s -t= -u -V -z --key= --field-separator= --numeric-sort --reverse \
         --unique --ignore-case --human-numeric-sort --version-sort --stable --check --parallel= \
         --general-numeric-sort --ignore-leading-blanks"),
    row("uniq", Rule(one_file), ["uniq -c README.md", "uniq README.md out"],
        "-c -d -D -u -i -f= -s= -w= -z --count --repeated --unique --ignore-case"),
    row("xxd", Rule(one_file), ["xxd -l 16 README.md", "xxd README.md out"], "-l= -s= -c= -g= -p -u"),
    row("base64", Rule(one_file), ["base64 README.md", "base64 -o out README.md"], "-d --decode -w="),
    row("od", Contents, ["od -c README.md", "od -c .env"], "-A= -t= -N= -j= -a -b -c -d -o -x -v"),
    row("hexdump", Contents, ["hexdump -C README.md", "hexdump -f .env"], "-C -c -b -x -v -n= -s="),
    row("strings", Rule(no_response_file), ["strings README.md", "strings @.env"], "-a -n="),
    row("paste", Contents, ["paste -sd, README.md", "paste .env"], "-s -d= --serial --delimiters="),
    row("comm", Contents, ["comm -12 README.md README.md", "comm .env README.md"], "-1 -2 -3"),
    row("join", Contents, ["join -t, README.md README.md", "join .env .env"], "-t= -1% -2% -j% -a% -v% -i"),
    row("column", Contents, ["column -t -s, README.md", "column .env"], "-t -s= -o= -x -c="),
    row("fold fmt", Contents, ["fold -w 80 README.md", "fmt .env"], "-s -w="),
    row("expand unexpand", Contents, ["expand -t 4 README.md", "expand .env"], "-t="),
    row("cmp", Contents, ["cmp -s README.md package.json", "cmp -l .env README.md"], "-s -l -b --silent --quiet"),
    row("md5sum sha1sum sha256sum sha512sum b2sum cksum", Contents, ["sha256sum README.md", "sha256sum -c README.md"],
        "-b --tag"),
    row("shasum", Contents, ["shasum -a 256 README.md", "shasum -c README.md"], "-a= -b"),
    row("file", Contents, ["file README.md", "file -C -m README.md"], "-b -i -L -h --brief --mime --mime-type --mime-encoding"),
    row("diff", Rule(diff), ["diff -ru src docs", "diff -r . src"],
        "-u -U= -c -q -r -s -w -b -B -i -N -y -a -p -W= --unified? --brief --recursive --side-by-side --color? \
         --ignore-all-space --ignore-space-change --ignore-blank-lines --ignore-case --new-file \
         --suppress-common-lines --strip-trailing-cr --report-identical-files -x= --exclude= --label="),
    row("ls", Rule(ls), ["ls -lah src", "ls -RL"],
        "-1 -a -A -B -c -C -d -f -F -g -G -h -i -I= -k -l -m -n -o -p -q -Q -r -R -s -S -t -u -U -v -x -X --all --almost-all \
         --color? --classify --directory --full-time --group-directories-first --human-readable --recursive \
         --reverse --size --inode --sort= --time= --time-style= --ignore= --hide="),
    row("tree", Rule(tree), ["tree -L 2 -I node_modules", "tree -o out"],
        "-a -d -f -F -h -i -p -s -t -r -C -D -J -n -L= -I= -P= --dirsfirst --noreport --gitignore --prune --du --charset="),
    row("fd fdfind", Rule(fd), ["fd -H -e ts till src", "fd -x rm"],
        "-0 -1 -a -d= -e= -E= -F -g -H -i -I -p -s -t= -u --absolute-path --color= --exclude= --extension= --fixed-strings \
         --full-path --glob --hidden --ignore-case --max-depth= --max-results= --no-ignore --type="),
    row("du", Names, ["du -sh src", "du -L external"],
        "-a -b -c -d= -h -k -m -s -x --all --apparent-size --human-readable --max-depth= --summarize --total --exclude="),
    row("stat", Names, ["stat -c '%s %n' README.md", "stat /etc"], "-c= -L -t --format= --printf="),
    row("df", Names, ["df -h .", "df /etc"], "-h -H -i -k -m -P"),
    row("realpath readlink", Names, ["realpath src", "realpath external/etc"], "-e -f -m"),
    row("sed", Rule(sed), ["sed -n '1,5p;$p' README.md", "sed 's/a/b/w out' README.md"],
        "-n -E -r -e= -s -u -z --quiet --silent --regexp-extended --expression="),
    row("awk gawk mawk", Rule(awk), ["awk -F, 'NR>1 {print $2}' README.md", "awk '{print > \"out\"}' README.md"], "-F= -v="),
    row("tr", Text, ["tr -d '\\r' < README.md", "tr a b < .env"], "-c -C -d -s"),
    row("basename dirname", Text, ["basename src/a.ts .ts", "basename $HOME"], "-a -s="),
    row("seq", Rule(seq), ["seq 1 10", "seq inf"], "-w -s="),
    row("pwd", Refused, ["pwd -P", "pwd > out"], "-L -P"),
    row("true false :", Text, ["true", "true > out"], ""),
    row("whoami hostname nproc arch", Refused, ["nproc", "arch touch ran"], ""),
    row("id", Text, ["id -u", "id > out"], "-g -G -n -u"),
    row("uname", Refused, ["uname -sm", "uname -S name"], "-a -m -n -o -p -r -s -v"),
    row("date", Rule(date), ["date -u +%F", "date 01010000"], "-u -R -I? --utc --iso-8601?"),
    row("which type", Rule(program_names), ["which node", "which ../x"], "-a"),
    row("command", Rule(command), ["command -v git", "command rm README.md"], "-v -V"),
];

const JQ_FLAGS: &str = "-r -j -c -n -e -s -R -S -a -C -M --raw-output --join-output --compact-output --null-input \
    --exit-status --slurp --raw-input --sort-keys --ascii-output --monochrome-output --color-output --stream \
    --tab --indent=";

pub fn prove(name: &str, args: &[Arg], folder: &Folder) -> Proof {
    match name {
        "echo" => return Ok(()),
        "printf" => return printf(args),
        "test" | "[" | "[[" => return test(args, folder),
        "jq" => return jq(args, folder),
        _ => {}
    }
    let Some(program) = PROGRAMS.iter().find(|program| listed(program.names, name)) else {
        return doubt(format!("`{name}` is not a program known to be read-only"));
    };
    let parsed = args::parse(name, &[program.flags], args)?;
    // awk, BSD's tools, and GNU's under POSIXLY_CORRECT, stop reading flags at the first operand.
    let stops = cfg!(not(target_os = "linux"))
        || folder.project.place.variable("POSIXLY_CORRECT").is_some();
    if parsed.late && (stops || listed("awk gawk mawk xxd uniq shasum command", name)) {
        return doubt(format!(
            "`{name}` may read a flag after an operand as a file"
        ));
    }
    // xxd's flags are words: `-ps` is not `-p -s`, and `-len` takes the next word.
    if name == "xxd"
        && args
            .iter()
            .any(|arg| arg.text.starts_with('-') && arg.text.len() > 2)
    {
        return doubt("`xxd` reads joined flags in its own way");
    }
    match program.operands {
        Refused => require(parsed.operands.is_empty(), || {
            format!("`{name}` is given an operand")
        }),
        Text => Ok(()),
        Names => names(&parsed, folder),
        Contents => contents(&parsed, folder),
        Rule(rule) => rule(&parsed, folder),
    }
}

fn names(parsed: &Parsed, folder: &Folder) -> Proof {
    parsed
        .paths()
        .try_for_each(|path| folder.name(path).map(drop))
}

fn contents(parsed: &Parsed, folder: &Folder) -> Proof {
    parsed.paths().try_for_each(|path| folder.contents(path))
}

/// A second operand would be written.
fn one_file(parsed: &Parsed, folder: &Folder) -> Proof {
    match parsed.operands.get(1) {
        Some(second) => doubt(format!("it writes to {}", second.text)),
        None => contents(parsed, folder),
    }
}

/// `tail +1f` is an old way to follow a file without end.
fn no_old_count(parsed: &Parsed, folder: &Folder) -> Proof {
    if parsed
        .paths()
        .any(|word| word.starts_with('+') && word.ends_with(['f', 'F']))
    {
        return doubt("it follows a file without end");
    }
    contents(parsed, folder)
}

fn no_response_file(parsed: &Parsed, folder: &Folder) -> Proof {
    if parsed
        .paths()
        .chain(parsed.values("-n"))
        .any(|word| word.starts_with('@'))
    {
        return doubt("`@FILE` takes arguments from a file");
    }
    contents(parsed, folder)
}

/// To BSD's ls, `-I` takes no value: what follows it is more flags, or a path.
fn ls(parsed: &Parsed, folder: &Folder) -> Proof {
    if !parsed.joined.is_empty() || parsed.values("-I").any(|pattern| pattern.starts_with('-')) {
        return doubt("`ls -I` is read in different ways");
    }
    parsed
        .values("-I")
        .try_for_each(|path| folder.name(path).map(drop))?;
    names(parsed, folder)
}

fn tree(parsed: &Parsed, folder: &Folder) -> Proof {
    // tree takes every value from the next word, so in `-Io x out` the `o` is a flag.
    if parsed
        .joined
        .iter()
        .any(|value| value.parse::<u32>().is_err())
    {
        return doubt("`tree` reads joined flags in its own way");
    }
    names(parsed, folder)
}

/// The first operand is a pattern, and the rest are folders to list.
fn fd(parsed: &Parsed, folder: &Folder) -> Proof {
    parsed
        .operands
        .first()
        .map_or(Ok(""), |pattern| pattern.plain())?;
    parsed
        .paths()
        .skip(1)
        .try_for_each(|path| folder.name(path).map(drop))
}

fn diff(parsed: &Parsed, folder: &Folder) -> Proof {
    // Given a folder, diff reads the files in it, through links.
    parsed
        .paths()
        .try_for_each(|path| search::everything_below(path, folder))
}

fn sed(parsed: &Parsed, folder: &Folder) -> Proof {
    let mut files = parsed.operands.iter();
    let mut scripts: Vec<&str> = parsed.values("-e --expression").collect();
    if scripts.is_empty() {
        scripts.extend(files.next().map(|script| script.plain()).transpose()?);
    }
    scripts.into_iter().try_for_each(languages::sed)?;
    files.try_for_each(|file| folder.contents(&file.text))
}

fn awk(parsed: &Parsed, folder: &Folder) -> Proof {
    let Some((script, files)) = parsed.operands.split_first() else {
        return doubt("`awk` has no program");
    };
    parsed
        .values("-v")
        .chain([script.plain()?])
        .try_for_each(languages::awk)?;
    files
        .iter()
        .try_for_each(|file| folder.contents(&file.text))
}

fn jq(args: &[Arg], folder: &Folder) -> Proof {
    let mut rest = Vec::new();
    let mut args = args.iter();
    while let Some(arg) = args.next() {
        if listed("--arg --argjson --rawfile --slurpfile", &arg.text)
            && rest.last().is_none_or(|last: &Arg| last.text != "--indent")
        {
            let pair = args
                .by_ref()
                .take(2)
                .map(Arg::plain)
                .collect::<Proof<Vec<_>>>()?;
            pair.get(1)
                .filter(|_| arg.text.ends_with("file"))
                .map_or(Ok(()), |file| folder.contents(file))?;
        } else {
            rest.push(arg.clone());
        }
    }
    let parsed = args::parse("jq", &[JQ_FLAGS], &rest)?;
    let Some((filter, files)) = parsed
        .operands
        .split_first()
        .filter(|_| parsed.dashes.is_none())
    else {
        return doubt("`jq` has no plain filter");
    };
    languages::jq(filter.plain()?)?;
    files
        .iter()
        .try_for_each(|file| folder.contents(&file.text))
}

/// The shell's printf can set variables (`-v`, `%n`), and zsh's evaluates the argument of `%d`.
fn printf(args: &[Arg]) -> Proof {
    let args = &args[usize::from(args.first().is_some_and(|first| first.text == "--"))..];
    let format = args.first().map_or(Ok(""), Arg::plain)?;
    let has_numbers = args
        .iter()
        .skip(1)
        .all(|arg| arg.text.parse::<f64>().is_ok());
    let is_plain = |conversion: &str| {
        let conversion =
            conversion.trim_start_matches(|c: char| c.is_ascii_digit() || "-.".contains(c));
        conversion.starts_with('s') || has_numbers && conversion.starts_with(['d', 'f', 'x'])
    };
    if format.starts_with("-v") || !format.replace("%%", "").split('%').skip(1).all(is_plain) {
        return doubt("this use of `printf` may set a variable");
    }
    Ok(())
}

/// Only file and string tests: `-v` and the comparison of numbers evaluate their operands.
fn test(args: &[Arg], folder: &Folder) -> Proof {
    args.iter().try_for_each(|arg| match arg.plain()? {
        "-e" | "-f" | "-d" | "-s" | "-r" | "-w" | "-x" | "-L" | "-h" | "-n" | "-z" | "-a"
        | "-o" | "-nt" | "-ot" => Ok(()),
        operator if operator.starts_with('-') => {
            doubt(format!("`test {operator}` is not known to be read-only"))
        }
        operand => folder.name(operand).map(drop),
    })
}

fn seq(parsed: &Parsed, _: &Folder) -> Proof {
    let is_small = |number: &str| {
        number
            .parse::<u16>()
            .is_ok_and(|n| n > 0 || parsed.operands.len() < 3)
    };
    require(
        parsed.paths().all(is_small),
        || "`seq` may print without end",
    )
}

fn date(parsed: &Parsed, _: &Folder) -> Proof {
    require(
        parsed.paths().all(|operand| operand.starts_with('+')),
        || "`date` with an operand sets the clock",
    )
}

fn program_names(parsed: &Parsed, _: &Folder) -> Proof {
    match parsed.paths().find(|name| name.contains('/')) {
        Some(path) => doubt(format!("{path} is a path, not a program's name")),
        None => Ok(()),
    }
}

fn command(parsed: &Parsed, folder: &Folder) -> Proof {
    require(parsed.has("-v -V"), || "`command` runs another program")?;
    program_names(parsed, folder)
}

#[cfg(test)]
pub(super) fn examples() -> impl Iterator<Item = [&'static str; 2]> {
    PROGRAMS.iter().map(|program| program.examples)
}

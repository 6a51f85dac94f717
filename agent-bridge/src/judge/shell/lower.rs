//! Turns brush-parser's syntax tree into ours.

use brush_parser::ast::{self, CommandPrefixOrSuffixItem as Item, CompoundCommand as Compound};
use brush_parser::{ParserOptions, parse_tokens, uncached_tokenize_str};

use super::{Command, Job, Kind, Part, Pipeline, Redirect, Script, Unreadable, When, Word, limits};

type Result<T> = std::result::Result<T, Unreadable>;

pub fn script(text: &str, depth: usize) -> Result<Script> {
    if depth > limits::MAX_DEPTH {
        return Err(Unreadable::TooComplex);
    }
    if text.contains('\0') || text.ends_with('\\') && !text.ends_with("\\\\") {
        return Err(Unreadable::Syntax);
    }
    // The tokenizer loops forever if input ends on the line of a here-document with an empty tag.
    let text = format!("{text}\n\n\n");
    let options = ParserOptions::default();
    let tokens = uncached_tokenize_str(&text, &options.tokenizer_options())
        .map_err(|_| Unreadable::Syntax)?;
    limits::check_tokens(&tokens, depth)?;
    let program = parse_tokens(&split_endless_for(tokens), &options);
    let lists = program.map_err(|_| Unreadable::Syntax)?.complete_commands;
    let jobs = lists.iter().flat_map(|list| &list.0);
    jobs.map(|job| Lower { depth }.job(job)).collect()
}

/// In `for ((;;))` the tokenizer sees the `;;` of a `case`, which the grammar then rejects.
fn split_endless_for(tokens: Vec<brush_parser::Token>) -> Vec<brush_parser::Token> {
    let mut split: Vec<brush_parser::Token> = Vec::with_capacity(tokens.len());
    let mut in_header = false;
    for token in tokens {
        match token.to_str() {
            "(" if split.last().is_some_and(|last| last.to_str() == "for") => in_header = true,
            ")" => in_header = false,
            ";;" if in_header => {
                let half = brush_parser::Token::Operator(";".into(), token.location().clone());
                split.extend([half.clone(), half]);
                continue;
            }
            _ => {}
        }
        split.push(token);
    }
    split
}

#[derive(Clone, Copy)]
struct Lower {
    depth: usize,
}

impl Lower {
    fn list(self, list: &ast::CompoundList) -> Result<Script> {
        let inner = Lower {
            depth: self.depth + 1,
        };
        list.0.iter().map(|job| inner.job(job)).collect()
    }

    fn job(self, ast::CompoundListItem(list, separator): &ast::CompoundListItem) -> Result<Job> {
        let mut pipelines = vec![self.pipeline(When::Always, &list.first)?];
        for next in &list.additional {
            pipelines.push(match next {
                ast::AndOr::And(pipeline) => self.pipeline(When::Succeeded, pipeline)?,
                ast::AndOr::Or(pipeline) => self.pipeline(When::Failed, pipeline)?,
            });
        }
        let background = matches!(separator, ast::SeparatorOperator::Async);
        Ok(Job {
            pipelines,
            background,
        })
    }

    fn pipeline(self, when: When, pipeline: &ast::Pipeline) -> Result<Pipeline> {
        let commands = pipeline.seq.iter().map(|command| self.command(command));
        Ok(Pipeline {
            when,
            negated: pipeline.bang,
            commands: commands.collect::<Result<_>>()?,
        })
    }

    fn command(self, command: &ast::Command) -> Result<Command> {
        match command {
            ast::Command::Simple(simple) => self.simple(simple),
            ast::Command::Compound(body, redirects) => {
                self.redirected(self.compound(body)?, redirects)
            }
            ast::Command::Function(function) => {
                let body = self.redirected(self.compound(&function.body.0)?, &function.body.1)?;
                let name = function.fname.value.clone();
                self.redirected(Kind::Function(name, Box::new(body)), &None)
            }
            ast::Command::ExtendedTest(test, redirects) => {
                let mut words = vec![Word::quoted("[[")];
                self.test(&test.expr, &mut words)?;
                let assignments = Vec::new();
                self.redirected(Kind::Simple { assignments, words }, redirects)
            }
        }
    }

    fn redirected(self, kind: Kind, list: &Option<ast::RedirectList>) -> Result<Command> {
        let redirects = list.iter().flat_map(|list| &list.0);
        let redirects = redirects.map(|r| self.redirect(r)).collect::<Result<_>>()?;
        Ok(Command { kind, redirects })
    }

    fn simple(self, simple: &ast::SimpleCommand) -> Result<Command> {
        let mut assignments = Vec::new();
        let mut redirects = Vec::new();
        let mut words = Vec::from_iter(
            simple
                .word_or_name
                .as_ref()
                .map(|w| self.word(w))
                .transpose()?,
        );
        let prefix = simple.prefix.iter().flat_map(|p| &p.0).map(|i| (i, true));
        let suffix = simple.suffix.iter().flat_map(|s| &s.0).map(|i| (i, false));
        for (item, in_prefix) in prefix.chain(suffix) {
            match item {
                Item::IoRedirect(redirect) => {
                    // To zsh, the `12` of `12>file` is an argument.
                    if let ast::IoRedirect::File(Some(10..), ..)
                    | ast::IoRedirect::HereString(Some(10..), _) = redirect
                    {
                        redirects.push(Redirect::Read(Word(vec![Part::Unknown])));
                    }
                    redirects.push(self.redirect(redirect)?);
                }
                Item::AssignmentWord(assignment, _) if in_prefix => {
                    assignments.push(self.assignment(assignment)?);
                }
                Item::Word(word) | Item::AssignmentWord(_, word) => words.push(self.word(word)?),
                Item::ProcessSubstitution(_, inner) => words.push(self.process(inner)?),
            }
        }
        let kind = Kind::Simple { assignments, words };
        Ok(Command { kind, redirects })
    }

    fn assignment(self, assignment: &ast::Assignment) -> Result<(String, Word)> {
        let mut value = match &assignment.value {
            ast::AssignmentValue::Scalar(word) => self.word(word)?,
            ast::AssignmentValue::Array(items) => {
                let mut parts = vec![Part::Unknown];
                for (_, word) in items {
                    parts.extend(self.word(word)?.0);
                }
                Word(parts)
            }
        };
        let (ast::AssignmentName::VariableName(name)
        | ast::AssignmentName::ArrayElementName(name, _)) = &assignment.name;
        if assignment.append || matches!(assignment.name, ast::AssignmentName::ArrayElementName(..))
        {
            value.0.insert(0, Part::Unknown);
        }
        Ok((name.clone(), value))
    }

    fn compound(self, compound: &Compound) -> Result<Kind> {
        Ok(match compound {
            Compound::Arithmetic(sum) => {
                Kind::Arithmetic(Word::here_document(&sum.expr.value, self.depth)?)
            }
            Compound::BraceGroup(group) => Kind::Group(self.list(&group.list)?),
            Compound::Subshell(subshell) => Kind::Subshell(self.list(&subshell.list)?),
            Compound::ArithmeticForClause(clause) => Kind::For {
                variable: String::new(),
                values: Vec::new(),
                body: self.list(&clause.body.list)?,
            },
            Compound::ForClause(clause) => {
                let values = clause.values.iter().flatten().map(|word| self.word(word));
                Kind::For {
                    variable: clause.variable_name.clone(),
                    values: values.collect::<Result<_>>()?,
                    body: self.list(&clause.body.list)?,
                }
            }
            Compound::WhileClause(clause) => Kind::While {
                is_until: false,
                condition: self.list(&clause.0)?,
                body: self.list(&clause.1.list)?,
            },
            Compound::UntilClause(clause) => Kind::While {
                is_until: true,
                condition: self.list(&clause.0)?,
                body: self.list(&clause.1.list)?,
            },
            Compound::CaseClause(clause) => {
                let arms = clause.cases.iter().flat_map(|case| &case.cmd);
                let arms = arms.map(|arm| self.list(arm)).collect::<Result<_>>()?;
                Kind::Case(self.word(&clause.value)?, arms)
            }
            Compound::IfClause(clause) => {
                let elses = clause.elses.iter().flatten();
                let elses = elses.flat_map(|other| other.condition.iter().chain([&other.body]));
                let parts = [&clause.condition, &clause.then].into_iter().chain(elses);
                Kind::If(parts.map(|part| self.list(part)).collect::<Result<_>>()?)
            }
            Compound::Coprocess(coprocess) => Kind::Group(vec![Job {
                pipelines: vec![Pipeline {
                    when: When::Always,
                    negated: false,
                    commands: vec![self.command(&coprocess.body)?],
                }],
                background: true,
            }]),
        })
    }

    /// Keeps the operators and operands of `[[ … ]]`, without the logic that joins them.
    fn test(self, test: &ast::ExtendedTestExpr, words: &mut Vec<Word>) -> Result<()> {
        use ast::ExtendedTestExpr::{And, BinaryTest, Not, Or, Parenthesized, UnaryTest};
        match test {
            And(left, right) | Or(left, right) => {
                self.test(left, words)?;
                self.test(right, words)?;
            }
            Not(inner) | Parenthesized(inner) => self.test(inner, words)?,
            UnaryTest(operator, word) => {
                words.extend([Word::quoted(&operator.to_string()), self.word(word)?]);
            }
            BinaryTest(operator, left, right) => {
                let operator = Word::quoted(&operator.to_string());
                words.extend([self.word(left)?, operator, self.word(right)?]);
            }
        }
        Ok(())
    }

    fn redirect(self, redirect: &ast::IoRedirect) -> Result<Redirect> {
        use ast::{IoFileRedirectKind as Direction, IoFileRedirectTarget as Target};
        Ok(match redirect {
            ast::IoRedirect::File(_, direction, target) => {
                let target = match target {
                    Target::Fd(_) => return Ok(Redirect::Descriptor),
                    Target::Duplicate(word) if is_descriptor(&word.value) => {
                        return Ok(Redirect::Descriptor);
                    }
                    // Bash reads `<&-word` as `<&-` and one more argument.
                    Target::Duplicate(word) if word.value.starts_with('-') => {
                        Word(vec![Part::Unknown])
                    }
                    Target::Filename(word) | Target::Duplicate(word) => self.word(word)?,
                    Target::ProcessSubstitution(_, inner) => self.process(inner)?,
                };
                match direction {
                    Direction::Read | Direction::DuplicateInput => Redirect::Read(target),
                    _ => Redirect::Write(target),
                }
            }
            ast::IoRedirect::OutputAndError(word, _) => Redirect::Write(self.word(word)?),
            ast::IoRedirect::HereString(_, word) => Redirect::HereString(self.word(word)?),
            ast::IoRedirect::HereDocument(_, here) if here.requires_expansion => {
                Redirect::HereDocument(Word::here_document(&here.doc.value, self.depth)?)
            }
            ast::IoRedirect::HereDocument(_, here) => {
                Redirect::HereDocument(Word::quoted(&here.doc.value))
            }
        })
    }

    fn process(self, inner: &ast::SubshellCommand) -> Result<Word> {
        Ok(Word(vec![Part::Substitution(self.list(&inner.list)?)]))
    }

    fn word(self, word: &ast::Word) -> Result<Word> {
        let mut parsed = Word::parse(&word.value, self.depth)?;
        // The tokenizer drops a backslash and line break inside `$'…'`, where Bash keeps both.
        if word.value.contains("$'")
            && word
                .loc
                .as_ref()
                .is_none_or(|loc| loc.start.line != loc.end.line)
        {
            parsed.0.push(Part::Unknown);
        }
        Ok(parsed)
    }
}

fn is_descriptor(word: &str) -> bool {
    matches!(word.as_bytes(), [b'-' | b'0'..=b'9'])
}

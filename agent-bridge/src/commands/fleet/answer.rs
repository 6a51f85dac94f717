//! `fleet allow`, `deny`, `answer` and `reveal`.

use super::present::{self, ask_of};
use super::{Format, json};
use crate::commands::asking::find_choice;
use crate::device::{self, Device};
use anyhow::{Context, Result, bail, ensure};
use beckon_protocol::ids::Digest;
use beckon_protocol::order::Act;
use beckon_protocol::request::{Ask, Choice, Ignored, Question, Request};
use serde_json::json;

#[derive(clap::Args)]
pub struct Target {
    /// A request's id from `fleet requests`, or its first characters
    #[arg(value_name = "ID")]
    id: String,
}

#[derive(clap::Args)]
struct Bound {
    #[command(flatten)]
    target: Target,
    /// Answer only if the input has this digest; consent to a masked request needs the one from `fleet reveal`
    #[arg(long, allow_hyphen_values = true)]
    digest: Option<Digest>,
}

#[derive(clap::Args)]
pub struct Allow {
    #[command(flatten)]
    bound: Bound,
    /// Also save the agent's suggested rule with this number
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    rule: Option<u32>,
    /// The permission mode in which a plan goes on
    #[arg(long, conflicts_with = "rule")]
    mode: Option<String>,
}

#[derive(clap::Args)]
pub struct Deny {
    #[command(flatten)]
    bound: Bound,
    /// Words for the agent
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    reason: Option<String>,
    /// End the agent's turn too
    #[arg(long)]
    end_turn: bool,
}

#[derive(clap::Args)]
pub struct Answer {
    #[command(flatten)]
    bound: Bound,
    /// One for each question: a choice, its number, or your own words; for several choices, a JSON list
    #[arg(required = true)]
    answers: Vec<String>,
}

impl Target {
    pub async fn reveal(self, device: &mut Device, format: Format) -> Result<()> {
        let (run, request) = device.view().find_request(&self.id)?;
        let (run, request) = (run.clone(), request.clone());
        let verdict = device
            .order(
                &run.key,
                Act::Reveal {
                    request: request.id.clone(),
                },
            )
            .await?;
        let exact = device::text(verdict, device.view())?;
        ensure!(
            device.view().run(&run.key).is_some(),
            "that run has left the list"
        );
        format.print(
            || json::request(&run, &request, &exact, device.view()),
            || {
                format!(
                    "{}\nTo consent to exactly this, add: --digest={}",
                    present::request(&request, &exact).to_text(),
                    Digest::of(exact.as_bytes())
                )
            },
        )
    }
}

impl Bound {
    async fn give(
        self,
        device: &mut Device,
        format: Format,
        choose: impl FnOnce(&Request, &Ask) -> Result<Choice>,
    ) -> Result<()> {
        let (run, request) = device.view().find_request(&self.target.id)?;
        let (key, request) = (run.key.clone(), request.clone());
        if let Some(why) = &request.terminal_only {
            bail!("no device can answer that request: {why}");
        }
        let choice = choose(&request, &ask_of(&request.ask)?)?;
        ensure!(
            !request.masked || !choice.consents() || self.digest.is_some(),
            "part of this input is masked; read it with `agent-bridge fleet reveal {}`, and add the --digest that it gives",
            request.id
        );
        let verb = match choice {
            Choice::Allow { .. } => "Allowed",
            Choice::Approve { .. } => "Approved",
            Choice::Reply { .. } => "Answered",
            Choice::Deny { .. } | Choice::Terminal => "Denied",
        };
        let json = json!({ "id": request.id, "run": key.run, "choice": choice });
        let digest = self
            .digest
            .unwrap_or_else(|| Digest::of(request.ask.as_bytes()));
        let verdict = device
            .order(
                &key,
                Act::Answer {
                    request: request.id,
                    digest,
                    choice,
                },
            )
            .await?;
        device::done(verdict, device.view())?;
        format.print(
            || json,
            || present::one_line(&format!("{verb}: {}", request.title)),
        )
    }
}

impl Allow {
    pub async fn run(self, device: &mut Device, format: Format) -> Result<()> {
        let Self { bound, rule, mode } = self;
        bound
            .give(device, format, |_, ask| consent(ask, rule, mode))
            .await
    }
}

impl Deny {
    pub async fn run(self, device: &mut Device, format: Format) -> Result<()> {
        let Self {
            bound,
            reason,
            end_turn,
        } = self;
        bound
            .give(device, format, |request, _| {
                denial(request, &reason.unwrap_or_default(), end_turn)
            })
            .await
    }
}

impl Answer {
    pub async fn run(self, device: &mut Device, format: Format) -> Result<()> {
        let Self { bound, answers } = self;
        bound
            .give(device, format, |_, ask| reply(ask, &answers))
            .await
    }
}

/// `rule` counts from 1.
pub fn consent(ask: &Ask, rule: Option<u32>, mode: Option<String>) -> Result<Choice> {
    let choice = match (ask, rule, mode) {
        (Ask::Permission { .. }, rule, None) => Some(Choice::Allow {
            rule: rule.map(|number| number - 1),
        }),
        (Ask::Plan { .. }, None, mode) => Some(Choice::Approve { mode }),
        (Ask::Questions { .. }, ..) => {
            bail!("that request is a question; answer it with `agent-bridge fleet answer ID TEXT`")
        }
        _ => None,
    };
    choice
        .filter(|choice| choice.suits(ask))
        .context("that request has no such rule or mode; see `agent-bridge fleet requests`")
}

/// It refuses a part that the agent would pass over.
pub fn denial(request: &Request, reason: &str, end_turn: bool) -> Result<Choice> {
    let reason = reason.trim().to_owned();
    let ignores = |part| request.ignores.contains(&part);
    ensure!(
        !end_turn || !ignores(Ignored::EndTurn),
        "a denial cannot end this agent's turn; deny without that"
    );
    let is_unread = ignores(Ignored::Reason) || end_turn && ignores(Ignored::ReasonAtEndTurn);
    ensure!(
        reason.is_empty() || !is_unread,
        "this agent would not read a reason; deny without one"
    );
    Ok(Choice::Deny { reason, end_turn })
}

pub fn reply(ask: &Ask, given: &[String]) -> Result<Choice> {
    let Ask::Questions { questions, .. } = ask else {
        bail!("that request is no question; use `agent-bridge fleet allow` or `deny`");
    };
    let answers = match &questions[..] {
        [only] if only.multiple && given.len() > 1 => vec![
            given
                .iter()
                .map(|text| pick(only, text))
                .collect::<Result<_>>()?,
        ],
        _ => {
            ensure!(
                given.len() == questions.len(),
                "give one answer to each question, of which there are {}",
                questions.len()
            );
            questions
                .iter()
                .zip(given)
                .map(|(question, text)| picks(question, text))
                .collect::<Result<_>>()?
        }
    };
    Ok(Choice::Reply { answers })
}

/// Where several can be chosen, they may be a JSON list, or numbers with commas between them.
fn picks(question: &Question, text: &str) -> Result<Vec<String>> {
    let numbers = || {
        let parts: Vec<String> = text.split(',').map(|part| part.trim().to_owned()).collect();
        parts
            .iter()
            .all(|part| {
                part.parse()
                    .is_ok_and(|number: usize| (1..=question.options.len()).contains(&number))
            })
            .then_some(parts)
    };
    let listed = serde_json::from_str::<Vec<String>>(text)
        .ok()
        .or_else(numbers);
    let parts = listed
        .filter(|parts| question.multiple && !parts.is_empty())
        .unwrap_or_else(|| vec![text.to_owned()]);
    parts.iter().map(|part| pick(question, part)).collect()
}

fn pick(question: &Question, typed: &str) -> Result<String> {
    let labels = question.options.iter().map(|option| &option.label);
    let text = typed.trim();
    match find_choice(typed, labels.clone()) {
        Some(label) => Ok(label.clone()),
        None if text.is_empty() => bail!("an answer is empty"),
        None if question.free_text => Ok(text.to_owned()),
        None => bail!(
            "{text} is not offered; choose from: {}",
            labels.cloned().collect::<Vec<_>>().join(", ")
        ),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use beckon_protocol::request::Offer;

    fn question(labels: &[&str], multiple: bool, free_text: bool) -> Question {
        let offer = |label: &&str| Offer {
            label: (*label).to_owned(),
            description: None,
        };
        Question {
            text: "Which?".into(),
            header: None,
            options: labels.iter().map(offer).collect(),
            multiple,
            free_text,
        }
    }

    fn answers(questions: &[Question], given: &[&str]) -> Option<Vec<Vec<String>>> {
        let given: Vec<_> = given.iter().map(|text| (*text).to_owned()).collect();
        match reply(&Ask::questions(questions.to_vec()), &given).ok()? {
            Choice::Reply { answers } => Some(answers),
            _ => None,
        }
    }

    #[test]
    fn a_choice_is_taken_by_its_text_before_its_number_and_other_words_only_where_they_are_allowed()
    {
        let closed = [question(&["2", "Red"], false, false)];
        assert_eq!(answers(&closed, &["2"]).unwrap(), [["2"]]);
        assert_eq!(answers(&closed, &[" red"]).unwrap(), [["Red"]]);
        assert_eq!(answers(&closed, &["blue"]), None);
        assert_eq!(answers(&closed, &["2", "Red"]), None);

        let both = [
            question(&["a", "b", "c"], true, true),
            question(&[], false, true),
        ];
        assert_eq!(
            answers(&both, &["1, 3", "1,3"]).unwrap(),
            [vec!["a", "c"], vec!["1,3"]]
        );
        assert_eq!(
            answers(&both, &[r#"["b", "mine"]"#, "x"]).unwrap(),
            [vec!["b", "mine"], vec!["x"]]
        );
        assert_eq!(answers(&both[..1], &["a", "C"]).unwrap(), [["a", "c"]]);
        assert_eq!(answers(&both, &["a", " "]), None);
    }
}

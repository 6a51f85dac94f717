//! `agent-bridge mcp`: `ask` and `notify` as tools, over standard input and output. The terminal is the agent's, so only
//! devices are asked.

use super::asking::{
    self, Asking, Conclusion, MAX_CHOICE_BYTES, MAX_CHOICES, MAX_QUESTION_BYTES, Outcome,
    text_up_to,
};
use super::notify;
use crate::sys::home::Home;
use crate::sys::log::OrLog;
use anyhow::{Error, Result, bail, ensure};
use beckon_protocol::request::ANSWERABLE_FOR;
use rmcp::model::{
    CallToolRequestParams, CallToolResponse, CallToolResult, ContentBlock, Implementation,
    ListToolsResult, PaginatedRequestParams, ProgressNotificationParam, ServerCapabilities,
    ServerConfig, Tool, ToolAnnotations, object,
};
use rmcp::service::RequestContext;
use rmcp::{ErrorData, RoleServer, ServerHandler, ServiceExt};
use serde::Deserialize;
use serde_json::{Value, json};
use std::time::Duration;
use tokio::task::spawn_blocking;

const MAX_SECONDS: u64 = ANSWERABLE_FOR / 1000;
/// Some clients give up on a call that shows no progress.
const PROGRESS_EVERY: Duration = Duration::from_secs(10);

struct Server(Home);

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct AskInput {
    question: String,
    choices: Option<Vec<String>>,
    diff: Option<String>,
    timeout_seconds: Option<u64>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct NotifyInput {
    text: String,
    title: Option<String>,
}

pub async fn serve(home: &Home) -> Result<()> {
    Server(home.clone())
        .serve(rmcp::transport::stdio())
        .await?
        .waiting()
        .await?;
    Ok(())
}

impl ServerHandler for Server {
    fn get_info(&self) -> ServerConfig {
        ServerConfig::new(ServerCapabilities::builder().enable_tools().build())
            .with_server_info(Implementation::new("beckon", env!("CARGO_PKG_VERSION")))
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        let text = |description: &str| json!({ "type": "string", "description": description });
        let ask = json!({
            "question": text("It must make sense to someone who has not seen this conversation."),
            "choices": { "type": "array", "items": { "type": "string" }, "description": "Answers to offer. With none, any text is taken." },
            "diff": text("A unified diff to show with the question."),
            "timeout_seconds": { "type": "integer", "minimum": 1, "maximum": MAX_SECONDS, "description": "By default, a day." },
        });
        let notify = json!({ "text": text("A sentence or two."), "title": text("The notification's title.") });
        Ok(ListToolsResult::with_all_items(vec![
            tool(
                "ask",
                "Ask your user on their phone, and wait for the answer. Only the outcome `answered` is an answer: never take `declined`, `timed_out` or `failed` as consent.",
                ask,
                "question",
            ),
            tool(
                "notify",
                "Send your user's phone a notification that needs no answer.",
                notify,
                "text",
            ),
        ]))
    }

    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let input = Value::Object(request.arguments.unwrap_or_default());
        let result = match &*request.name {
            "ask" => self.ask(input, context).await,
            "notify" => self.notify(input).await,
            _ => {
                return Err(ErrorData::invalid_params(
                    "the tools are `ask` and `notify`",
                    None,
                ));
            }
        };
        Ok(match result {
            Ok(text) => CallToolResult::success(vec![ContentBlock::text(text)]),
            Err(error) => CallToolResult::error(vec![ContentBlock::text(format!("{error:#}"))]),
        }
        .into())
    }
}

fn tool(name: &'static str, description: &'static str, properties: Value, required: &str) -> Tool {
    let schema = json!({ "type": "object", "properties": properties, "required": [required], "additionalProperties": false });
    Tool::new(name, description, object(schema))
        .with_annotations(ToolAnnotations::new().destructive(false).open_world(false))
}

impl Server {
    async fn ask(&self, input: Value, context: RequestContext<RoleServer>) -> Result<String> {
        let AskInput {
            question,
            choices,
            diff,
            timeout_seconds,
        } = serde_json::from_value(input)?;
        let choices = choices.unwrap_or_default();
        let seconds = timeout_seconds.unwrap_or(MAX_SECONDS);
        text_up_to::<MAX_QUESTION_BYTES>(&question)
            .map_err(|why| Error::msg(why).context("question"))?;
        for choice in &choices {
            text_up_to::<MAX_CHOICE_BYTES>(choice)
                .map_err(|why| Error::msg(why).context("choices"))?;
        }
        ensure!(
            choices.len() <= MAX_CHOICES,
            "at most {MAX_CHOICES} choices can be offered"
        );
        ensure!(
            (1..=MAX_SECONDS).contains(&seconds),
            "timeout_seconds is from 1 to {MAX_SECONDS}"
        );
        ensure!(
            asking::has_fleet(&self.0),
            "there is nobody to ask: this host is in no fleet; its user can run `agent-bridge setup`"
        );

        let asking = Asking::new(
            &self.0,
            &question,
            &choices,
            diff.filter(|diff| !diff.is_empty()),
        )?;
        let waiter = asking.clone();
        let conclusion = tokio::select! {
            waited = spawn_blocking(move || waiter.wait_for_device(false)) => waited?.unwrap_or_else(Conclusion::failed),
            () = tokio::time::sleep(Duration::from_secs(seconds)) => Conclusion::timed_out(seconds),
            () = context.ct.cancelled() => Conclusion::failed("the call was cancelled"),
            never = show_progress(&context) => match never {},
        };
        let outcome = conclusion.outcome;
        spawn_blocking(move || asking.finish(outcome)).await?;
        let mut result = json!(conclusion);
        // A model has no use for a signature, which would cost it a thousand tokens.
        result
            .as_object_mut()
            .map(|fields| fields.shift_remove("receipt"));
        if outcome == Outcome::Failed {
            bail!("{result}");
        }
        Ok(result.to_string())
    }

    async fn notify(&self, input: Value) -> Result<String> {
        let NotifyInput { text, title } = serde_json::from_value(input)?;
        let text = notify::note(&text).map_err(|why| Error::msg(why).context("text"))?;
        let home = self.0.clone();
        spawn_blocking(move || notify::send(&home, text, title)).await??;
        Ok("The notification is on its way.".to_owned())
    }
}

async fn show_progress(context: &RequestContext<RoleServer>) -> std::convert::Infallible {
    let mut waited = Duration::ZERO;
    loop {
        tokio::time::sleep(PROGRESS_EVERY).await;
        waited += PROGRESS_EVERY;
        if let Some(token) = context.meta.get_progress_token() {
            let progress = ProgressNotificationParam::new(token, waited.as_secs_f64());
            context
                .peer
                .notify_progress(progress)
                .await
                .or_log("report progress");
        }
    }
}

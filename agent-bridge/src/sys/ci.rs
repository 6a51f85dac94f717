//! The CI job that this process runs in, by the variables that GitHub Actions and GitLab CI document.

use super::environment::variable;
use beckon_protocol::card::{Job, Reference};
use serde_json::Value;

pub fn job() -> Option<Job> {
    github().or_else(gitlab)
}

fn github() -> Option<Job> {
    variable("GITHUB_ACTIONS")?;
    let repository = variable("GITHUB_REPOSITORY")?;
    let home = format!("{}/{repository}", variable("GITHUB_SERVER_URL")?);
    Some(Job {
        job: reference(
            variable("GITHUB_JOB")?,
            format!("{home}/actions/runs/{}", variable("GITHUB_RUN_ID")?),
        ),
        change: pull_request()
            .map(|number| reference(format!("#{number}"), format!("{home}/pull/{number}"))),
        repository: reference(repository, home),
    })
}

/// A comment on a pull request runs on the default branch, and only its event names the request.
fn pull_request() -> Option<u64> {
    if let Some(rest) = variable("GITHUB_REF")?.strip_prefix("refs/pull/") {
        return rest.split('/').next()?.parse().ok();
    }
    let event: Value =
        serde_json::from_slice(&std::fs::read(variable("GITHUB_EVENT_PATH")?).ok()?).ok()?;
    let issue = Some(&event["issue"]).filter(|issue| issue["pull_request"].is_object());
    issue.unwrap_or(&event["pull_request"])["number"].as_u64()
}

fn gitlab() -> Option<Job> {
    variable("GITLAB_CI")?;
    let request = variable("CI_MERGE_REQUEST_IID").zip(variable("CI_MERGE_REQUEST_PROJECT_URL"));
    Some(Job {
        repository: reference(variable("CI_PROJECT_PATH")?, variable("CI_PROJECT_URL")?),
        job: reference(variable("CI_JOB_NAME")?, variable("CI_JOB_URL")?),
        change: request.map(|(number, home)| {
            reference(
                format!("!{number}"),
                format!("{home}/-/merge_requests/{number}"),
            )
        }),
    })
}

fn reference(name: String, url: String) -> Reference {
    Reference { name, url }
}

//! Finding out about runs that report nothing: the agents among this user's processes, who started each, and
//! whether a quiet one waits on a question.

pub mod jev;
pub mod ledger;
pub mod survey;

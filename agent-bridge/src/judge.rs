//! Judging a shell command: reading it, the guards that refuse it, and the proof that it only reads. It knows no
//! agent and no setting of Beckon's: all that comes in as a [`place::Place`].

pub mod guard;
pub mod place;
pub mod readonly;
pub mod shell;

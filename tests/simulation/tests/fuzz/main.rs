//! Recorded inputs, damaged at random, for the readers of outside text. `BECKON_FUZZ=SEED:TIMES` plays
//! other and more rounds.

mod agents;
mod asks;
mod mutate;
mod recordings;
mod redaction;
mod terminal;
mod wire;

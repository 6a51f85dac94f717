//! The real relay binary, on SQLite and on PostgreSQL, with hosts and devices made from the protocol crate.

/// Makes a test of each story for each database.
macro_rules! on_both_databases {
    ($($story:ident),* $(,)?) => {$(
        mod $story {
            #[tokio::test]
            async fn sqlite() {
                super::$story(crate::harness::Database::sqlite()).await;
            }

            #[tokio::test]
            async fn postgres() {
                super::$story(crate::harness::Database::postgres().await).await;
            }
        }
    )*};
}

mod cluster;
mod damage;
mod delivery;
mod fleets;
mod harness;
mod joining;
mod limits;
mod neighbours;
mod paging;
mod postgres;
mod routing;
mod saving;
mod serving;
mod store;
mod upgrade;

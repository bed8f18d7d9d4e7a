//! Claims that are taken at a checkpoint.

use std::time::Duration;

use neograph_pg::{ClaimOptions, ErrorKind};

use super::stage::*;
use crate::support::database::Database;
use crate::support::records::save_all;
use crate::support::started::start;

#[test]
fn a_claim_at_a_checkpoint_is_decided_after_the_holder_has_finished() {
    let database = Database::new();
    let (first, second) = (open(&database.url(), 1), open(&database.url(), 1));
    let at_once = ClaimOptions::default();
    let patient = ClaimOptions {
        wait: Duration::from_secs(600),
        ..at_once
    };
    fails(
        first.claim_at("t", "t-1", at_once).wait(),
        ErrorKind::Conflict,
    );
    save_all(&first, [step("t", 1)]);

    let holder = first.claim_at("t", "t-1", at_once).wait().unwrap();
    let second_click = start(second.claim_at("t", "t-1", patient));
    // With one connection, this ends after the claim's first try, at which "t-1" is still latest.
    second.load_latest("t").wait().unwrap();
    save_all(&first, [step("t", 2)]);
    holder.release().wait().unwrap();
    let refusal = fails(second_click.result(), ErrorKind::Conflict);
    assert!(
        refusal.to_string().contains("latest checkpoint"),
        "{refusal}"
    );

    // The refused claim has been released.
    drop(first.claim_at("t", "t-2", at_once).wait().unwrap());
}

//! `sweep-archive` on a standby. The Python tests sweep the archives of real chats.

use neograph_pg::{Options, Store};

use super::Cli;
use crate::support::cluster::Cluster;

#[test]
fn a_standby_is_refused_because_it_may_be_behind() {
    let primary = Cluster::start();
    let replica = primary.replica();
    Store::open(&primary.url(), Options::default()).unwrap();
    replica.catch_up_with(&primary);

    let folder = tempfile::tempdir().unwrap();
    let command = format!("sweep-archive {} --yes", folder.path().display());
    assert_eq!(Cli(primary.url()).json(&command)["removed"], 0);
    Cli(replica.url()).run(&command).assert_fails(2, "standby");
}

//! Cancel requests.

use std::sync::Arc;
use std::time::Instant;

use parking_lot::Mutex;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use super::dial::open_unix;
use super::hosts::Address;
use super::leash::LeashTimer;
use super::route::Route;
use super::stream::Io;
use super::{no_connection, tls};
use crate::Result;

const CANCEL_REQUEST: u32 = 80_877_102;

/// Asks the server at `route` to stop whatever the session with `key` is running.
pub(super) fn cancel(route: &Route, key: &[u8], deadline: Instant) -> Result<()> {
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()
        .map_err(no_connection)?;
    let mut timer = LeashTimer::new(Arc::default());
    runtime
        .block_on(timer.bound(Some(deadline), send(route, key)))
        .map_err(no_connection)?
}

/// Opens a second socket to the server, encrypted if the first is.
pub(super) async fn open(route: &Route) -> Result<Box<dyn Io>> {
    Ok(match &route.address {
        Address::Unix(path) => open_unix(path, &route.settings).await?,
        Address::Tcp(address) => {
            let socket = TcpStream::connect(address).await.map_err(no_connection)?;
            socket.set_nodelay(true).map_err(no_connection)?;
            let state = Mutex::default();
            tls::negotiate(Box::new(socket), route, &state).await?.0
        }
    })
}

async fn send(route: &Route, key: &[u8]) -> Result<()> {
    let mut io = open(route).await?;
    let length = 8 + key.len() as u32;
    let request = [&length.to_be_bytes(), &CANCEL_REQUEST.to_be_bytes(), key].concat();
    io.write_all(&request).await.map_err(no_connection)?;
    // pgbouncer forgets the request if we hang up first. The peer's hanging up is the only answer.
    io.read(&mut [0]).await.map(drop).map_err(no_connection)
}

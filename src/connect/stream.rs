//! The stream that the client reads and writes, on a leash.

use std::io;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::Instant;

use parking_lot::Mutex;
use postgres::tls::{ChannelBinding, TlsStream};
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};

use super::greeting::Greeting;
use super::leash::LeashTimer;
use crate::libcrypto;

/// A TCP or Unix socket, with or without TLS.
pub(super) trait Io: AsyncRead + AsyncWrite + Send + Unpin {}

impl<T: AsyncRead + AsyncWrite + Send + Unpin> Io for T {}

/// What a stream shares with its owner, who cannot reach it through the client.
#[derive(Default)]
pub(super) struct StreamState {
    /// When to give up on this server and try the next. Cleared once this one is chosen.
    pub(super) limit: Option<Instant>,
    /// The client is being dropped, so nothing may wait.
    pub(super) closing: bool,
    /// The socket is connected.
    pub(super) reached: bool,
    /// The server agreed to TLS, whether or not the handshake then worked.
    pub(super) tls_begun: bool,
    /// The TLS version and cipher.
    pub(super) tls: Option<String>,
    pub(super) greeting: Greeting,
    /// The server warned that a commit stopped waiting for its synchronous standby.
    pub(super) unreplicated: bool,
}

/// Vectored writes are not forwarded on purpose: `writev` can raise SIGPIPE, where plain writes
/// go out with `MSG_NOSIGNAL`.
pub(super) struct Stream {
    io: Box<dyn Io>,
    is_tls: bool,
    /// The data for channel binding.
    binding: Option<Vec<u8>>,
    timer: LeashTimer,
    state: Arc<Mutex<StreamState>>,
    /// Set for good, so that the rest of an abandoned request never reaches the server.
    abandoned: bool,
    had_last_poll: bool,
}

impl Stream {
    pub(super) fn new(
        io: Box<dyn Io>,
        binding: Option<Vec<u8>>,
        timer: LeashTimer,
        state: Arc<Mutex<StreamState>>,
    ) -> Self {
        let is_tls = state.lock().tls.is_some();
        Self {
            io,
            is_tls,
            binding,
            timer,
            state,
            abandoned: false,
            had_last_poll: false,
        }
    }

    fn leashed<T>(
        &mut self,
        cx: &mut Context<'_>,
        operation: impl FnOnce(Pin<&mut dyn Io>, &mut Context<'_>) -> Poll<io::Result<T>>,
    ) -> Poll<io::Result<T>> {
        if self.abandoned {
            return Poll::Ready(Err(io::ErrorKind::ConnectionAborted.into()));
        }
        if self.is_tls {
            libcrypto::require_running().map_err(io::Error::other)?;
        }
        if let Poll::Ready(result) = operation(Pin::new(&mut *self.io), cx) {
            return Poll::Ready(result);
        }
        let state = self.state.lock();
        let reason = if !state.closing {
            ready!(self.timer.poll(cx, state.limit))
        } else if self.had_last_poll {
            io::ErrorKind::ConnectionAborted.into()
        } else {
            // The client reads before it writes, so it needs one more poll to send Terminate.
            self.had_last_poll = true;
            cx.waker().wake_by_ref();
            return Poll::Pending;
        };
        self.abandoned = true;
        Poll::Ready(Err(reason))
    }
}

impl Drop for Stream {
    fn drop(&mut self) {
        if self.is_tls && libcrypto::require_running().is_err() {
            // Freeing the TLS session would crash. The process's exit closes the socket.
            std::mem::forget(std::mem::replace(
                &mut self.io,
                Box::new(tokio::io::empty()),
            ));
        }
    }
}

impl AsyncRead for Stream {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buf: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let start = buf.filled().len();
        ready!(self.leashed(cx, |io, cx| io.poll_read(cx, buf)))?;
        Poll::Ready(self.state.lock().greeting.overhear(&buf.filled()[start..]))
    }
}

impl AsyncWrite for Stream {
    fn poll_write(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buf: &[u8],
    ) -> Poll<io::Result<usize>> {
        self.leashed(cx, |io, cx| io.poll_write(cx, buf))
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.leashed(cx, |io, cx| io.poll_flush(cx))
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.leashed(cx, |io, cx| io.poll_shutdown(cx))
    }
}

impl TlsStream for Stream {
    fn channel_binding(&self) -> ChannelBinding {
        self.binding
            .clone()
            .map_or_else(ChannelBinding::none, ChannelBinding::tls_server_end_point)
    }
}

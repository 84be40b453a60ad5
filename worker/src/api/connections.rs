//! Bounds the open connections in number and in buffers, and closes those on which nothing happens.

use std::{
    future::{Ready, ready},
    io::{self, IoSlice},
    pin::Pin,
    sync::{Arc, Mutex},
    task::{Context, Poll},
    time::Duration,
};

use axum::{
    Router,
    extract::{ConnectInfo, Request},
    middleware::{Next, from_fn},
};
use axum_server::accept::Accept;
use socket2::SockRef;
use tokio::{
    io::{AsyncRead, AsyncWrite, ReadBuf},
    net::TcpStream,
    time::{Instant, sleep_until},
};
use tokio_util::sync::{CancellationToken, WaitForCancellationFutureOwned};

use crate::{lock, memory::Budget};

/// How long a client may send no request, or read nothing of an answer. It is none of the primary's polling periods.
const QUIET: Duration = Duration::from_secs(20);
/// The most that the server buffers of a request's head, and of an answer.
pub const BUFFER: usize = 64 << 10;
/// What an idle connection holds.
const IDLE_BYTES: usize = 8 << 10;
const FEWEST: usize = 256;
/// The kernel's buffers count against the container's limit, and would grow to megabytes for each connection.
const SOCKET_BUFFER: u32 = 32 << 10;

/// The open connections of one port.
#[derive(Clone)]
pub struct Connections {
    most: usize,
    open: Arc<Mutex<Vec<Arc<Connection>>>>,
}

/// One of them. Each request has it as an extension.
pub struct Connection {
    activity: Mutex<Activity>,
    closed: CancellationToken,
}

struct Activity {
    /// The requests whose answer the client is waiting for.
    requests: usize,
    last: Instant,
}

/// Counts a request until it is dropped.
pub struct Handling(Arc<Connection>);

/// A socket that fails once its connection is closed.
pub struct Socket {
    stream: TcpStream,
    connection: Arc<Connection>,
    closed: Pin<Box<WaitForCancellationFutureOwned>>,
    is_write_blocked: bool,
}

impl Connections {
    /// The other half of the share of connections is for compressors.
    pub fn new(budget: &Budget) -> Self {
        Self { most: (budget.connections / 2 / IDLE_BYTES).max(FEWEST), open: Arc::default() }
    }

    /// At the limit, the connection that has been quiet for longest makes way.
    fn admit(&self) -> Option<Arc<Connection>> {
        let mut open = lock(&self.open);
        open.retain(|connection| !connection.closed.is_cancelled());
        if open.len() >= self.most {
            let quiet = open.iter().filter_map(|connection| Some((connection.quiet_since()?, connection)));
            quiet.min_by_key(|(since, _)| *since)?.1.close();
        }
        let activity = Mutex::new(Activity { requests: 0, last: Instant::now() });
        let connection = Arc::new(Connection { activity, closed: CancellationToken::new() });
        open.push(connection.clone());
        tokio::spawn(connection.clone().close_when_quiet());
        Some(connection)
    }

    fn open(&self, stream: TcpStream, router: Router) -> io::Result<(Socket, Router)> {
        let peer = stream.peer_addr()?;
        stream.set_nodelay(true)?;
        // Without these two it still serves.
        let _ = SockRef::from(&stream).set_recv_buffer_size(SOCKET_BUFFER as usize);
        // Unlike a small send buffer, this does not slow down a distant client.
        #[cfg(target_os = "linux")]
        let _ = SockRef::from(&stream).set_tcp_notsent_lowat(SOCKET_BUFFER);

        let connection = self.admit().ok_or(io::ErrorKind::QuotaExceeded)?;
        let closed = Box::pin(connection.closed.clone().cancelled_owned());
        let socket = Socket { stream, connection: connection.clone(), closed, is_write_blocked: false };
        let counted = from_fn(move |mut request: Request, next: Next| {
            request.extensions_mut().insert(ConnectInfo(peer));
            request.extensions_mut().insert(connection.clone());
            let handling = Handling::begin(connection.clone());
            async move {
                let _handling = handling;
                next.run(request).await
            }
        });
        Ok((socket, router.layer(counted)))
    }
}

impl Accept<TcpStream, Router> for Connections {
    type Stream = Socket;
    type Service = Router;
    type Future = Ready<io::Result<(Socket, Router)>>;

    fn accept(&self, stream: TcpStream, router: Router) -> Self::Future {
        ready(self.open(stream, router))
    }
}

impl Connection {
    /// Notes that the client has taken a part of an answer.
    pub fn note_progress(&self) {
        lock(&self.activity).last = Instant::now();
    }

    pub fn close(&self) {
        self.closed.cancel();
    }

    fn quiet_since(&self) -> Option<Instant> {
        let activity = lock(&self.activity);
        (activity.requests == 0).then_some(activity.last)
    }

    async fn close_when_quiet(self: Arc<Self>) {
        let end = || self.quiet_since().unwrap_or_else(Instant::now) + QUIET;
        while end() > Instant::now() && self.closed.run_until_cancelled(sleep_until(end())).await.is_some() {}
        self.close();
    }
}

impl Handling {
    pub fn begin(connection: Arc<Connection>) -> Self {
        lock(&connection.activity).requests += 1;
        Self(connection)
    }
}

impl Drop for Handling {
    fn drop(&mut self) {
        let mut activity = lock(&self.0.activity);
        *activity = Activity { requests: activity.requests - 1, last: Instant::now() };
    }
}

impl Socket {
    fn unless_closed<T>(
        &mut self,
        context: &mut Context<'_>,
        operation: impl FnOnce(Pin<&mut TcpStream>, &mut Context<'_>) -> Poll<io::Result<T>>,
    ) -> Poll<io::Result<T>> {
        match self.closed.as_mut().poll(context) {
            Poll::Ready(()) => Poll::Ready(Err(io::ErrorKind::TimedOut.into())),
            Poll::Pending => operation(Pin::new(&mut self.stream), context),
        }
    }
}

impl AsyncRead for Socket {
    fn poll_read(mut self: Pin<&mut Self>, context: &mut Context<'_>, into: &mut ReadBuf<'_>) -> Poll<io::Result<()>> {
        self.unless_closed(context, |stream, context| stream.poll_read(context, into))
    }
}

impl AsyncWrite for Socket {
    fn poll_write(self: Pin<&mut Self>, context: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        self.poll_write_vectored(context, &[IoSlice::new(bytes)])
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        parts: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        let written = self.unless_closed(context, |stream, context| stream.poll_write_vectored(context, parts));
        self.is_write_blocked = !matches!(written, Poll::Ready(Ok(_)));
        written
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.unless_closed(context, AsyncWrite::poll_flush)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.unless_closed(context, AsyncWrite::poll_shutdown)
    }
}

impl Drop for Socket {
    fn drop(&mut self) {
        if self.is_write_blocked {
            // A reset, as after an orderly close the kernel would keep what the client does not read.
            let _ = SockRef::from(&self.stream).set_linger(Some(Duration::ZERO));
        }
        self.connection.close();
    }
}

#[cfg(test)]
mod tests {
    use tokio::time::sleep;

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_connection_is_closed_when_it_is_quiet_but_not_while_its_client_waits_or_reads() {
        let connections = Connections { most: 3, open: Arc::default() };
        let all @ [_, waiting, reading] = &[(); 3].map(|()| connections.admit().unwrap());
        let closed_after = async |time| {
            sleep(time).await;
            all.each_ref().map(|connection| connection.closed.is_cancelled())
        };
        let handling = Handling::begin(waiting.clone());
        assert_eq!(closed_after(QUIET * 3 / 4).await, [false; 3]);
        reading.note_progress();
        assert_eq!(closed_after(QUIET * 3 / 4).await, [true, false, false]);
        drop(handling);
        assert_eq!(closed_after(QUIET * 3 / 4).await, [true, false, true]);
        assert_eq!(closed_after(QUIET * 3 / 4).await, [true; 3]);
    }

    #[tokio::test(start_paused = true)]
    async fn at_the_limit_a_quiet_connection_makes_way_and_a_busy_one_does_not() {
        let connections = Connections { most: 2, open: Arc::default() };
        let (busy, quiet) = (Handling::begin(connections.admit().unwrap()), connections.admit().unwrap());
        let _third = Handling::begin(connections.admit().unwrap());
        assert!(quiet.closed.is_cancelled() && !busy.0.closed.is_cancelled());
        assert!(connections.admit().is_none());
    }
}

//! Copying bytes between two connections with `splice`, so that they stay in the kernel.

use anyhow::{Result, anyhow};
use hyper::body::Bytes;
use hyper::upgrade::Upgraded;
use hyper_util::rt::TokioIo;
use rustix::net::{Shutdown, shutdown};
use rustix::pipe::{PipeFlags, SpliceFlags, fcntl_setpipe_size, pipe_with, splice};
use tokio::io::{AsyncWriteExt, Interest};
use tokio::net::TcpStream;

/// The most that Linux gives an ordinary user's pipe.
const PIPE_BYTES: usize = 1 << 20;

pub struct End {
    stream: TcpStream,
    /// Bytes that were already read from `stream` along with the HTTP headers.
    early: Bytes,
}

impl From<TcpStream> for End {
    fn from(stream: TcpStream) -> Self {
        let early = Bytes::new();
        Self { stream, early }
    }
}

impl TryFrom<Upgraded> for End {
    type Error = anyhow::Error;

    fn try_from(upgraded: Upgraded) -> Result<Self> {
        let parts = upgraded.downcast::<TokioIo<TcpStream>>();
        let parts = parts.map_err(|_| anyhow!("the connection is no socket"))?;
        Ok(Self {
            stream: parts.io.into_inner(),
            early: parts.read_buf,
        })
    }
}

/// Copies in both directions until both ends have finished sending, or one fails.
pub async fn join(mut one: End, mut other: End) -> Result<()> {
    other.stream.write_all(&one.early).await?;
    one.stream.write_all(&other.early).await?;
    tokio::try_join!(
        pass(&one.stream, &other.stream),
        pass(&other.stream, &one.stream)
    )?;
    Ok(())
}

async fn pass(from: &TcpStream, to: &TcpStream) -> Result<()> {
    let (outlet, inlet) = pipe_with(PipeFlags::CLOEXEC | PipeFlags::NONBLOCK)?;
    let mut is_enlarged = false;
    loop {
        let fill = || {
            Ok(splice(
                from,
                None,
                &inlet,
                None,
                PIPE_BYTES,
                SpliceFlags::NONBLOCK,
            )?)
        };
        let mut waiting = from.async_io(Interest::READABLE, fill).await?;
        if waiting == 0 {
            // The other direction goes on, even if this peer is gone.
            shutdown(to, Shutdown::Write).ok();
            return Ok(());
        }
        // A user's pipes share one memory quota, so try to enlarge a pipe only for a bulk transfer.
        if !is_enlarged && waiting >= PIPE_BYTES / 32 {
            fcntl_setpipe_size(&inlet, PIPE_BYTES).ok();
            is_enlarged = true;
        }
        while waiting > 0 {
            let drain = || {
                Ok(splice(
                    &outlet,
                    None,
                    to,
                    None,
                    waiting,
                    SpliceFlags::NONBLOCK,
                )?)
            };
            waiting -= to.async_io(Interest::WRITABLE, drain).await?;
        }
    }
}

//! One of the child's streams, on its way to disk.

use std::io;
use std::path::Path;

use anyhow::{Context, Result};
use tokio::io::AsyncReadExt;
use tokio::net::unix::pipe::Receiver;

use super::Watcher;
use super::capped_file::{Cap, CappedFile};
use crate::process::lines::{CHUNK_BYTES, LineChunk, Splitter};
use crate::process::redact::Redactor;

const ENDING_BYTES: usize = 1024;
/// A pipe holds at most 1 MiB. This limit is for a process outside the tree that got the pipe and keeps writing.
const DRAIN_CHUNKS: usize = 32;

pub struct Output<'a> {
    pub watcher: Option<&'a mut dyn Watcher>,
    /// `None` once every writer has closed it.
    pipe: Option<Receiver>,
    chunk: Vec<u8>,
    splitter: Splitter,
    sink: Sink<'a>,
}

struct Sink<'a> {
    file: Option<CappedFile>,
    redactor: &'a Redactor,
    bytes: u64,
    ending: Vec<u8>,
    error: Option<io::Error>,
}

impl<'a> Output<'a> {
    /// A stream that is saved to `path`. Also returns the end of the pipe that the child writes to.
    pub fn saved(path: &Path, cap: Cap, redactor: &'a Redactor) -> Result<(Self, io::PipeWriter)> {
        let file = CappedFile::create(path, cap)
            .with_context(|| format!("cannot create {}", path.display()))?;
        let (mut output, writer) = Self::unsaved(redactor)?;
        output.sink.file = Some(file);
        Ok((output, writer))
    }

    /// Like [`Self::saved`], but keeps only the end of the stream, in memory.
    pub fn unsaved(redactor: &'a Redactor) -> Result<(Self, io::PipeWriter)> {
        let (reader, writer) = io::pipe()?;
        let pipe = Some(Receiver::from_owned_fd(reader.into())?);
        Ok((
            Self {
                pipe,
                chunk: vec![0; CHUNK_BYTES],
                ..Self::unread(redactor)
            },
            writer,
        ))
    }

    /// Stands in for a stream that does not pass through the keeper.
    pub fn unread(redactor: &'a Redactor) -> Self {
        let sink = Sink {
            file: None,
            redactor,
            bytes: 0,
            ending: Vec::new(),
            error: None,
        };
        Self {
            watcher: None,
            pipe: None,
            chunk: Vec::new(),
            splitter: Splitter::default(),
            sink,
        }
    }

    pub fn redactor(&self) -> &'a Redactor {
        self.sink.redactor
    }

    pub fn bytes(&self) -> u64 {
        self.sink.bytes
    }

    pub fn error(&self) -> Option<&io::Error> {
        self.sink.error.as_ref()
    }

    /// Reads and processes one chunk. After the end of the stream, it never returns.
    pub async fn read(&mut self) {
        let Some(pipe) = &mut self.pipe else {
            return std::future::pending().await;
        };
        match pipe.read(&mut self.chunk).await {
            Ok(count @ 1..) => self.take_in(count),
            _ => {
                self.pipe = None;
                self.end_line();
            }
        }
    }

    /// Processes what the pipe holds, without waiting for more. `false` if the pipe was empty.
    pub fn drain(&mut self) -> bool {
        let bytes_before = self.bytes();
        for _ in 0..DRAIN_CHUNKS {
            let Some(pipe) = &self.pipe else { break };
            let Ok(count @ 1..) = nix::unistd::read(pipe, &mut self.chunk) else {
                break;
            };
            self.take_in(count);
        }
        self.bytes() > bytes_before
    }

    /// Processes the remaining output, and returns the end of the stream.
    pub fn finish(mut self) -> String {
        self.drain();
        self.end_line();
        if self.sink.error.is_none()
            && let Some(file) = self.sink.file.take()
        {
            // If this fails, the file merely stays longer than its cap by up to one tail.
            file.finish().ok();
        }
        String::from_utf8_lossy(&self.sink.ending).trim().to_owned()
    }

    fn take_in(&mut self, count: usize) {
        self.sink.bytes += count as u64;
        self.splitter.push(&self.chunk[..count], |piece| {
            self.sink.take(piece, &mut self.watcher)
        });
        self.sink.flush();
    }

    fn end_line(&mut self) {
        self.splitter
            .finish(|piece| self.sink.take(piece, &mut self.watcher));
        self.sink.flush();
    }
}

impl Sink<'_> {
    /// The watcher gets each line even after a write has failed, so a full disk cannot lose the session's cost.
    fn take(&mut self, piece: LineChunk<'_>, watcher: &mut Option<&mut dyn Watcher>) {
        let bytes = self.redactor.bytes(piece.bytes);
        if let Some(watcher) = watcher.as_mut().filter(|_| piece.whole) {
            watcher.line(&bytes);
        }
        self.ending
            .extend_from_slice(&bytes[bytes.len().saturating_sub(ENDING_BYTES)..]);
        self.ending
            .drain(..self.ending.len().saturating_sub(ENDING_BYTES));
        if self.error.is_none()
            && let Some(file) = &mut self.file
        {
            self.error = file.append(&bytes).err();
        }
    }

    fn flush(&mut self) {
        if self.error.is_none()
            && let Some(file) = &mut self.file
        {
            self.error = file.flush().err();
        }
    }
}

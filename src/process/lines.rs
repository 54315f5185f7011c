//! Splitting output into lines in bounded memory, however long a line is.

use std::fs::File;
use std::io::{self, ErrorKind, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};

/// A longer line is kept on disk but not interpreted.
const MAX_LINE_BYTES: usize = 4 << 20;
pub const CHUNK_BYTES: usize = 64 << 10;

/// Bytes as they came, with their line end if they had one.
pub struct Piece<'a> {
    pub bytes: &'a [u8],
    /// `false` for each part of a line that is over the limit.
    pub whole: bool,
}

#[derive(Default)]
pub struct Splitter {
    pending: Vec<u8>,
    overlong: bool,
}

impl Splitter {
    pub fn push(&mut self, mut chunk: &[u8], mut take: impl FnMut(Piece<'_>)) {
        while let Some(end) = memchr::memchr(b'\n', chunk) {
            let (line, rest) = chunk.split_at(end + 1);
            if self.pending.is_empty() && !self.overlong {
                take(Piece {
                    bytes: line,
                    whole: true,
                });
            } else {
                self.hold(line, &mut take);
                self.finish(&mut take);
            }
            chunk = rest;
        }
        self.hold(chunk, &mut take);
    }

    /// Hands over a last line that has no line end.
    pub fn finish(&mut self, mut take: impl FnMut(Piece<'_>)) {
        if !self.pending.is_empty() {
            take(Piece {
                bytes: &self.pending,
                whole: !self.overlong,
            });
        }
        self.pending.clear();
        self.overlong = false;
    }

    fn hold(&mut self, bytes: &[u8], mut take: impl FnMut(Piece<'_>)) {
        if self.pending.len() + bytes.len() > MAX_LINE_BYTES {
            self.overlong = true;
            take(Piece {
                bytes: &self.pending,
                whole: false,
            });
            self.pending.clear();
        }
        self.pending.extend_from_slice(bytes);
    }
}

/// Reads a file that may not exist yet and may still be growing.
pub struct Tail {
    path: PathBuf,
    file: Option<File>,
    splitter: Splitter,
}

impl Tail {
    pub fn new(path: PathBuf) -> Self {
        Self {
            path,
            file: None,
            splitter: Splitter::default(),
        }
    }

    /// Hands over what is new. With `last`, the writer is gone, so an unended line counts too.
    pub fn read(&mut self, last: bool, mut take: impl FnMut(Piece<'_>)) -> io::Result<()> {
        let file = match &mut self.file {
            Some(file) => file,
            None => match File::open(&self.path) {
                Err(error) if error.kind() == ErrorKind::NotFound => return Ok(()),
                opened => self.file.insert(opened?),
            },
        };
        // Only up to the present end, or a fast writer would keep the caller here for ever.
        let mut present = Read::take(&*file, file.metadata()?.len());
        let mut chunk = vec![0; CHUNK_BYTES];
        while let count @ 1.. = present.read(&mut chunk)? {
            self.splitter.push(&chunk[..count], &mut take);
        }
        if last {
            self.splitter.finish(take);
        }
        Ok(())
    }
}

/// The last `max_bytes` of a file, or nothing if it cannot be read.
pub fn ending(path: &Path, max_bytes: u64) -> String {
    let mut bytes = Vec::new();
    let mut read = || {
        let mut file = File::open(path)?;
        file.seek(SeekFrom::Start(
            file.metadata()?.len().saturating_sub(max_bytes),
        ))?;
        file.read_to_end(&mut bytes)
    };
    read().ok();
    String::from_utf8_lossy(&bytes).into_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_chunking_gives_the_same_lines_and_loses_no_byte() {
        let input = [
            b"one\n\n".as_slice(),
            &vec![b'x'; MAX_LINE_BYTES + 1],
            b"\ntwo\nlast",
        ]
        .concat();
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..5 {
            let (mut all, mut whole) = (Vec::new(), Vec::new());
            let mut take = |piece: Piece<'_>| {
                all.extend_from_slice(piece.bytes);
                whole.extend(
                    piece
                        .whole
                        .then(|| String::from_utf8_lossy(piece.bytes).into_owned()),
                );
            };
            let mut splitter = Splitter::default();
            input
                .chunks(random.usize(1..CHUNK_BYTES))
                .for_each(|chunk| splitter.push(chunk, &mut take));
            splitter.finish(&mut take);
            assert!(all == input);
            assert_eq!(whole, ["one\n", "\n", "two\n", "last"]);
        }
    }
}

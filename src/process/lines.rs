//! Splitting output into lines in bounded memory, however long a line is.

use std::fs::File;
use std::io::{self, ErrorKind, Read, Seek, SeekFrom};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use super::gap::{Gap, Place};

/// A longer line is kept on disk but not interpreted.
const MAX_LINE_BYTES: usize = 4 << 20;
pub const CHUNK_BYTES: usize = 64 << 10;

/// Bytes as they came, with their line end if they had one.
pub struct LineChunk<'a> {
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
    pub fn push(&mut self, mut chunk: &[u8], mut take: impl FnMut(LineChunk<'_>)) {
        while let Some(end) = memchr::memchr(b'\n', chunk) {
            let (line, rest) = chunk.split_at(end + 1);
            if self.pending.is_empty() && !self.overlong {
                take(LineChunk {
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

    /// Emits the last line, if it has no newline.
    pub fn finish(&mut self, mut take: impl FnMut(LineChunk<'_>)) {
        if !self.pending.is_empty() {
            take(LineChunk {
                bytes: &self.pending,
                whole: !self.overlong,
            });
        }
        self.pending.clear();
        self.overlong = false;
    }

    fn hold(&mut self, bytes: &[u8], mut take: impl FnMut(LineChunk<'_>)) {
        if self.pending.len() + bytes.len() > MAX_LINE_BYTES {
            self.overlong = true;
            take(LineChunk {
                bytes: &self.pending,
                whole: false,
            });
            self.pending.clear();
        }
        self.pending.extend_from_slice(bytes);
    }
}

/// Reads a file that may not exist yet and may still be growing. If a keeper cuts out the middle meanwhile, no line is
/// repeated, and the marker line replaces the missed lines.
pub struct Tail {
    path: PathBuf,
    splitter: Splitter,
    /// The offset reached in the whole stream, including the bytes that were left out.
    position: u64,
    gap: Gap,
}

impl Tail {
    pub fn new(path: PathBuf) -> Self {
        Self {
            path,
            splitter: Splitter::default(),
            position: 0,
            gap: Gap::default(),
        }
    }

    /// Passes new output to `take`. `last` means that the writer is gone, so an unterminated line is passed too.
    pub fn read(&mut self, last: bool, mut take: impl FnMut(LineChunk<'_>)) -> io::Result<()> {
        let file = match File::open(&self.path) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(()),
            opened => opened?,
        };
        // Read no more than the current length, or a fast writer would keep the caller here forever. The two extra
        // rounds are for the head's last chunk and the marker, which are short.
        let rounds = file.metadata()?.len().div_ceil(CHUNK_BYTES as u64) + 2;
        let mut buffer = vec![0; CHUNK_BYTES];
        for _ in 0..rounds {
            if !self.look_up_gap(last) {
                break;
            }
            let place = self.gap.place_of(self.position);
            let chunk = self.read_chunk(&file, &place, &mut buffer)?;
            let moved_meanwhile = !last && Gap::of(&self.path) != Some(self.gap);
            if moved_meanwhile {
                continue;
            }
            if chunk.is_empty() {
                break;
            }
            self.advance(&place, chunk.len());
            self.splitter.push(chunk, &mut take);
        }
        if last {
            self.splitter.finish(take);
        }
        Ok(())
    }

    /// `false` if the file cannot be read just now, because its tail is being moved.
    fn look_up_gap(&mut self, writer_is_gone: bool) -> bool {
        let gap = if writer_is_gone {
            // A writer that was killed during a move will never finish it.
            Gap::of(&self.path).or(Some(self.gap))
        } else {
            Gap::once_settled(&self.path)
        };
        self.gap = gap.unwrap_or(self.gap);
        gap.is_some()
    }

    fn read_chunk<'b>(
        &self,
        file: &File,
        place: &Place,
        buffer: &'b mut [u8],
    ) -> io::Result<&'b [u8]> {
        let (offset, wanted) = match *place {
            Place::Head {
                offset,
                bytes_to_go,
            } => (offset, bytes_to_go),
            Place::Marker => (self.gap.head_bytes, self.gap.marker_bytes),
            Place::Tail { offset } => (offset, u64::MAX),
        };
        let size = wanted.min(buffer.len() as u64) as usize;
        let count = file.read_at(&mut buffer[..size], offset)?;
        Ok(&buffer[..count])
    }

    fn advance(&mut self, place: &Place, count: usize) {
        if !matches!(place, Place::Marker) {
            self.position += count as u64;
            return;
        }
        if self.position > self.gap.head_bytes {
            // The rest of any line that we had begun is gone.
            self.splitter = Splitter::default();
        }
        self.position = self.gap.tail_position();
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
        file.take(max_bytes).read_to_end(&mut bytes)
    };
    read().ok();
    plain(&bytes)
}

/// A child's output as text, without its colours.
pub fn plain(output: &[u8]) -> String {
    console::strip_ansi_codes(&String::from_utf8_lossy(output)).into_owned()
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
            let mut take = |piece: LineChunk<'_>| {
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

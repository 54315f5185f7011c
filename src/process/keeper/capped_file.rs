//! A file that keeps the head and the tail of a stream, however long the stream is.
//!
//! The file grows to the size of the head plus two tails. Then the newest tail is moved to just after the head, with a
//! marker line between them. The move is in place, so it needs no extra disk space and never copies the head.

use std::fs::File;
use std::io::{self, BufWriter, Seek, SeekFrom, Write};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use crate::process::gap::Gap;
use crate::process::lines::CHUNK_BYTES;

const MIB: u64 = 1 << 20;

/// The `type` of the marker line among a session's events.
pub const LEFT_OUT_EVENT: &str = "agent_worker_left_out";

#[derive(Clone, Copy)]
pub struct Cap {
    head_bytes: u64,
    tail_bytes: u64,
    /// Formats the marker line, given the number of bytes left out.
    marker: fn(u64) -> String,
}

impl Cap {
    /// For a command's stdout, and for every stderr.
    pub const TEXT: Self = Self {
        head_bytes: 2 * MIB,
        tail_bytes: 2 * MIB,
        marker: text_marker,
    };

    /// For a session's stdout. The cap is far larger, because what the session claims is checked against this output.
    pub const EVENTS: Self = Self {
        head_bytes: 64 * MIB,
        tail_bytes: 4 * MIB,
        marker: event_marker,
    };
}

pub fn text_marker(bytes: u64) -> String {
    format!("-- {bytes} bytes of output are left out here")
}

fn event_marker(bytes: u64) -> String {
    format!(r#"{{"type":"{LEFT_OUT_EVENT}","bytes":{bytes}}}"#)
}

pub struct CappedFile {
    path: PathBuf,
    writer: BufWriter<File>,
    cap: Cap,
    length: u64,
    /// `None` until something has been left out.
    gap: Option<Gap>,
}

impl CappedFile {
    pub fn create(path: &Path, cap: Cap) -> io::Result<Self> {
        let file = File::options()
            .read(true)
            .write(true)
            .create(true)
            .truncate(true)
            .open(path)?;
        Ok(Self {
            path: path.to_owned(),
            writer: BufWriter::new(file),
            cap,
            length: 0,
            gap: None,
        })
    }

    pub fn append(&mut self, bytes: &[u8]) -> io::Result<()> {
        // In chunks, so that one long line cannot take the file far past its limit.
        for chunk in bytes.chunks(CHUNK_BYTES) {
            self.writer.write_all(chunk)?;
            self.length += chunk.len() as u64;
            if self.length >= self.cap.head_bytes + 2 * self.cap.tail_bytes {
                self.compact()?;
            }
        }
        Ok(())
    }

    pub fn flush(&mut self) -> io::Result<()> {
        self.writer.flush()
    }

    /// Shrinks the file to its head and one tail.
    pub fn finish(mut self) -> io::Result<()> {
        if self.length > self.cap.head_bytes + self.cap.tail_bytes {
            self.compact()?;
        }
        self.flush()
    }

    fn compact(&mut self) -> io::Result<()> {
        self.flush()?;
        let old = match self.gap {
            Some(gap) => gap,
            None => Gap {
                head_bytes: self.end_of_head()?,
                ..Gap::default()
            },
        };
        let tail_start = self.start_of_tail()?;
        let left_out_bytes = old.left_out_bytes + tail_start.saturating_sub(old.tail_offset());
        let marker = self.marker_line(old.head_bytes, left_out_bytes)?;
        let gap = Gap {
            head_bytes: old.head_bytes,
            marker_bytes: marker.len() as u64,
            left_out_bytes,
        };
        if tail_start <= gap.tail_offset() {
            // The marker would be at least as long as the bytes that it replaces.
            return Ok(());
        }

        Gap::announce_move(&self.path)?;
        self.file()
            .write_all_at(marker.as_bytes(), gap.head_bytes)?;
        self.move_tail(tail_start, gap.tail_offset())?;
        self.gap = Some(gap);
        gap.publish(&self.path)
    }

    /// The offset after the head's last whole line. A head with no newline is cut at the cap.
    fn end_of_head(&self) -> io::Result<u64> {
        let mut end = self.cap.head_bytes;
        while end > 0 {
            let start = end.saturating_sub(CHUNK_BYTES as u64);
            if let Some(index) = memchr::memrchr(b'\n', &self.chunk(start, end)?) {
                return Ok(start + index as u64 + 1);
            }
            end = start;
        }
        Ok(self.cap.head_bytes)
    }

    /// The offset of the first line that begins in the tail. If no line begins there, the tail is cut at the cap.
    fn start_of_tail(&self) -> io::Result<u64> {
        let earliest = self.length - self.cap.tail_bytes;
        // A line begins after a line end, unless that is the file's last byte.
        let last_byte = self.length - 1;
        for start in (earliest - 1..last_byte).step_by(CHUNK_BYTES) {
            if let Some(index) = memchr::memchr(b'\n', &self.chunk(start, last_byte)?) {
                return Ok(start + index as u64 + 1);
            }
        }
        Ok(earliest)
    }

    fn marker_line(&self, head_bytes: u64, left_out_bytes: u64) -> io::Result<String> {
        let marker = (self.cap.marker)(left_out_bytes);
        let head_ends_a_line = self.chunk(head_bytes - 1, head_bytes)? == b"\n";
        let line_break = if head_ends_a_line { "" } else { "\n" };
        Ok(format!("{line_break}{marker}\n"))
    }

    /// Moves all that follows `from` to the earlier offset `to`, and ends the file there.
    fn move_tail(&mut self, from: u64, to: u64) -> io::Result<()> {
        let distance = from - to;
        for start in (from..self.length).step_by(CHUNK_BYTES) {
            let chunk = self.chunk(start, self.length)?;
            self.file().write_all_at(&chunk, start - distance)?;
        }
        self.length -= distance;
        self.file().set_len(self.length)?;
        self.writer.seek(SeekFrom::Start(self.length))?;
        Ok(())
    }

    /// The bytes from `start` up to `end`, but one chunk at most.
    fn chunk(&self, start: u64, end: u64) -> io::Result<Vec<u8>> {
        let size = (end - start).min(CHUNK_BYTES as u64);
        let mut chunk = vec![0; size as usize];
        self.file().read_exact_at(&mut chunk, start)?;
        Ok(chunk)
    }

    fn file(&self) -> &File {
        self.writer.get_ref()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::process::lines::Tail;

    const SMALL: Cap = Cap {
        head_bytes: 300,
        tail_bytes: 200,
        marker: text_marker,
    };

    #[test]
    fn the_head_the_count_and_the_tail_add_up_to_the_stream() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("stdout");
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..300 {
            let line_length = random.u32(1..600);
            let mut stream = String::new();
            for _ in 0..random.usize(..3000) {
                let ends_a_line = random.u32(..line_length) == 0;
                stream.push(if ends_a_line {
                    '\n'
                } else {
                    random.lowercase()
                });
            }
            let mut file = CappedFile::create(&path, SMALL).unwrap();
            for chunk in stream.as_bytes().chunks(random.usize(1..400)) {
                file.append(chunk).unwrap();
            }
            file.finish().unwrap();

            let kept = std::fs::read_to_string(&path).unwrap();
            assert!(kept.len() < 550, "{kept}");
            let Some((head, rest)) = kept.split_once("-- ") else {
                assert_eq!(kept, stream);
                continue;
            };
            let (count, tail) = rest
                .split_once(" bytes of output are left out here\n")
                .unwrap();
            let head_bytes = stream.len() - tail.len() - count.parse::<usize>().unwrap();
            assert!(!tail.is_empty() && stream.ends_with(tail));
            assert_eq!(head.trim_end(), stream[..head_bytes].trim_end());
        }
    }

    #[test]
    fn a_follower_gets_whole_lines_in_order_and_a_marker_wherever_it_fell_behind() {
        const LINES: u32 = 20_000;
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("stdout");
        let mut file = CappedFile::create(&path, SMALL).unwrap();
        let writer = std::thread::spawn(move || {
            for number in 1..=LINES {
                file.append(format!("{number}\n").as_bytes()).unwrap();
                file.flush().unwrap();
            }
            file.finish().unwrap();
        });

        let mut tail = Tail::new(path);
        let mut previous = 0;
        let mut saw_a_marker = false;
        let mut has_ended = false;
        while !has_ended {
            has_ended = writer.is_finished();
            tail.read(has_ended, |piece| {
                let line = str::from_utf8(piece.bytes).unwrap().trim_end();
                if line.starts_with("-- ") {
                    saw_a_marker = true;
                    return;
                }
                let number: u32 = line.parse().unwrap();
                assert!(number > previous);
                assert_eq!(saw_a_marker, number > previous + 1, "at {number}");
                previous = number;
                saw_a_marker = false;
            })
            .unwrap();
        }
        assert_eq!(previous, LINES);
    }
}

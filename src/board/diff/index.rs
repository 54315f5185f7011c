//! An index of a patch: where each file is in it, and how the file changed.

use std::fs::File;
use std::io::{self, BufReader, Read, Seek, SeekFrom};
use std::ops::Range;
use std::sync::{Arc, LazyLock, Mutex};

use globset::{Glob, GlobSet};
use memchr::memmem;

use super::rows::{self, DiffRow};
use crate::board::locked;
use crate::git::patch::{name, unquoted};
use crate::model::change::Stat;
use crate::model::patch::{LineKind, LineNumbers, PatchLine, PatchScanner};

const PIECE_ROWS: usize = 1000;
const PIECE_BYTES: u64 = 256 << 10;

/// Files beyond this limit are counted but not listed.
const MAX_FILES: usize = 3000;

/// How many lines at the top of a file are searched for a marker of generated code.
const HEAD_LINES: usize = 5;
const GENERATED_MARKERS: [&str; 2] = ["@generated", "DO NOT EDIT"];

static GENERATED_PATHS: LazyLock<GlobSet> = LazyLock::new(|| {
    let globs = [
        "**/*.{lock,lockb,min.js,min.css,js.map,css.map,pb.go}",
        "**/{package-lock.json,npm-shrinkwrap.json,pnpm-lock.yaml,go.sum,*_pb2.py}",
        "**/{node_modules,vendor}/**",
    ];
    let globs = globs.map(|glob| Glob::new(glob).expect("the glob is valid"));
    GlobSet::new(globs).expect("the globs are valid")
});

#[derive(Default)]
pub struct Patch {
    pub files: Vec<ChangedFile>,
    /// Totals for all files, including those beyond `MAX_FILES`.
    pub stat: Stat,
}

pub struct ChangedFile {
    pub path: String,
    /// Labels for changes other than to its lines, such as "new" or "made executable".
    pub facts: Vec<String>,
    pub added: usize,
    pub removed: usize,
    pub is_generated: bool,
    pub pieces: Vec<Piece>,
    /// The shortened ids of its old and its new content, if those differ.
    pub blobs: Option<[String; 2]>,
    /// The URL that serves its repository's images, if any does.
    pub pictures: Option<String>,
    patch: Arc<Mutex<File>>,
}

/// A range of a file's rows that is read and shown as a unit.
pub struct Piece {
    pub rows: usize,
    pub bytes: Range<u64>,
    pub first: LineNumbers,
    /// The line numbers just after the piece's last row.
    pub next: LineNumbers,
}

impl Patch {
    /// Adds one repository's files, with `folder` before each path.
    pub fn add(&mut self, mut patch: File, folder: &str, pictures: Option<&str>) -> io::Result<()> {
        patch.rewind()?;
        let mut reader = BufReader::new(patch.try_clone()?);
        let patch = Arc::new(Mutex::new(patch));
        let mut current = None;
        let mut line = Vec::new();
        let mut offset = 0;
        let mut scanner = PatchScanner::default();
        loop {
            let length = rows::read_line(&mut reader, &mut line)? as u64;
            if length == 0 {
                self.keep(current, folder);
                return Ok(());
            }
            match (scanner.classify(&line), &mut current) {
                (PatchLine::FileStart(names), _) => {
                    let mut next = ChangedFile::new(&name(names), patch.clone());
                    next.pictures = pictures.map(str::to_owned);
                    self.keep(current.replace(next), folder);
                }
                (PatchLine::Header, Some(file)) => file.note_header(&line),
                (PatchLine::InHunk(_), Some(file)) => file.note_row(&line, offset..offset + length),
                (_, None) => {}
            }
            offset += length;
        }
    }

    fn keep(&mut self, file: Option<ChangedFile>, folder: &str) {
        let Some(mut file) = file else { return };
        self.stat.files += 1;
        self.stat.added += file.added;
        self.stat.removed += file.removed;
        if self.files.len() < MAX_FILES {
            file.is_generated |= GENERATED_PATHS.is_match(&file.path);
            file.path.insert_str(0, folder);
            self.files.push(file);
        }
    }
}

impl ChangedFile {
    fn new(path: &[u8], patch: Arc<Mutex<File>>) -> Self {
        Self {
            path: String::from_utf8_lossy(path).into_owned(),
            facts: Vec::new(),
            added: 0,
            removed: 0,
            is_generated: false,
            pieces: Vec::new(),
            blobs: None,
            pictures: None,
            patch,
        }
    }

    fn note_header(&mut self, line: &[u8]) {
        let path = |quoted| String::from_utf8_lossy(&unquoted(quoted)).into_owned();
        if let Some(new) = line.strip_prefix(b"rename to ") {
            self.path = path(new);
            return;
        }
        if let Some(old) = line.strip_prefix(b"rename from ") {
            self.facts.push(format!("renamed from {}", path(old)));
            return;
        }
        // `index OLD..NEW MODE`
        if let Some(rest) = line.strip_prefix(b"index ") {
            let rest = String::from_utf8_lossy(rest);
            let ids = rest.split(' ').next().and_then(|ids| ids.split_once(".."));
            self.blobs = ids.map(|(old, new)| [old.to_owned(), new.to_owned()]);
            return;
        }
        let fact = match line {
            b"new file mode 100755" => "new, executable",
            b"new file mode 120000" => "new symbolic link",
            b"new mode 100755" => "made executable",
            b"new mode 100644" => "made not executable",
            _ if line.starts_with(b"new file") => "new",
            _ if line.starts_with(b"deleted file") => "deleted",
            _ if line.starts_with(b"Binary files") || line == b"GIT binary patch" => "binary",
            _ => return,
        };
        self.facts.push(fact.to_owned());
    }

    fn note_row(&mut self, line: &[u8], bytes: Range<u64>) {
        let has_room = |piece: &mut Piece| piece.rows < PIECE_ROWS && piece.size() < PIECE_BYTES;
        let numbers = self.pieces.last().map(|last| last.next).unwrap_or_default();
        let mut piece = self.pieces.pop_if(has_room).unwrap_or(Piece {
            rows: 0,
            bytes: bytes.clone(),
            first: numbers,
            next: numbers,
        });
        piece.rows += 1;
        piece.bytes.end = bytes.end;
        piece.next.advance(line);
        self.pieces.push(piece);

        let kind = LineKind::of(line);
        self.added += usize::from(kind == LineKind::Added);
        self.removed += usize::from(kind == LineKind::Removed);
        if kind.is_in_new() && numbers.new <= HEAD_LINES {
            let has = |mark: &&str| memmem::find(line, mark.as_bytes()).is_some();
            self.is_generated |= GENERATED_MARKERS.iter().any(has);
        }
    }

    pub fn row_count(&self) -> usize {
        self.pieces.iter().map(|piece| piece.rows).sum()
    }

    pub fn size(&self) -> u64 {
        self.pieces.iter().map(Piece::size).sum()
    }

    pub fn read(&self, piece: &Piece) -> io::Result<Vec<DiffRow>> {
        let mut patch = locked(&self.patch);
        patch.seek(SeekFrom::Start(piece.bytes.start))?;
        let bytes = Read::by_ref(&mut *patch).take(piece.size());
        rows::read(BufReader::new(bytes), piece.first)
    }
}

impl Piece {
    pub fn size(&self) -> u64 {
        self.bytes.end - self.bytes.start
    }
}

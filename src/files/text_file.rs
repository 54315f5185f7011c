//! Reading a file that a person saved.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use anyhow::Result;

use crate::model::error::bad_input;

const MAX_BYTES: usize = 1 << 20;

pub fn read(path: &Path) -> Result<String> {
    let name = path.display().to_string();
    read_from(
        File::open(path).map_err(|error| bad_input!("cannot read {name}: {error}"))?,
        &name,
    )
}

/// At most 1 MiB of text, with no byte-order mark and with `\n` line ends.
pub fn read_from(source: impl Read, name: &str) -> Result<String> {
    let mut bytes = Vec::new();
    source
        .take(MAX_BYTES as u64 + 1)
        .read_to_end(&mut bytes)
        .map_err(|error| bad_input!("cannot read {name}: {error}"))?;
    if bytes.len() > MAX_BYTES {
        return Err(bad_input!(
            "{name} is larger than the limit of 1 MiB; shorten it"
        ));
    }
    let (text, _, malformed) = encoding_rs::UTF_8.decode(&bytes);
    if let Some(offset) =
        text.find(|c| c == '\0' || (malformed && c == char::REPLACEMENT_CHARACTER))
    {
        let line = text[..offset].matches('\n').count() + 1;
        return Err(bad_input!(
            "{name}:{line}: this is not UTF-8 text; save the file as UTF-8"
        ));
    }
    Ok(text.replace("\r\n", "\n"))
}

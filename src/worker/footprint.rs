//! Letting go of the code that a resting daemon does not run.
//!
//! The kernel maps 64 KiB or more around each page of code that is touched, and leaves it mapped. So
//! the start, or one task, would keep most of the binary resident. Unmapped pages stay in the page
//! cache, from where they come back in microseconds, and are the first to go when memory is short.

use std::ptr::NonNull;

use nix::sys::mman::{MmapAdvise, madvise};
use procfs::process::{MMPermissions, MMapPath, MemoryMap, Process};

pub fn release_code() {
    // A mapping that was relocated, or that a debugger has patched, has anonymous pages.
    let is_clean = |map: &MemoryMap| {
        matches!(map.pathname, MMapPath::Path(_))
            && !map.perms.contains(MMPermissions::WRITE)
            && ["Anonymous", "Swap"].iter().all(|kind| map.extension.map.get(*kind) == Some(&0))
    };
    let maps = Process::myself().and_then(|process| process.smaps());
    let ranges: Vec<_> = maps.into_iter().flatten().filter(is_clean).map(|map| map.address).collect();
    for (start, end) in ranges {
        let Some(address) = NonNull::new(start as *mut _) else { continue };
        #[expect(unsafe_code, reason = "madvise has no safe form")]
        // SAFETY: the range is a read-only mapping whose every page is its file's, so it reads the same afterwards.
        let _ = unsafe { madvise(address, (end - start) as usize, MmapAdvise::MADV_DONTNEED) };
    }
}

//! Worlds whose processes see another time, by libfaketime.

use super::World;

impl World {
    /// `time` is an offset, as in `+2h`, or a time to start from, as in `@2030-06-01 04:00:00`.
    pub fn set_clock(&mut self, time: &str) {
        self.fake_time(time);
        self.set("FAKETIME_DONT_FAKE_MONOTONIC", "1");
    }

    /// Every clock and every wait goes this many times as fast.
    pub fn speed_up_clock(&mut self, speed: u32) {
        self.fake_time(&format!("+0 x{speed}"));
    }

    fn fake_time(&mut self, setting: &str) {
        let folders = std::fs::read_dir("/usr/lib").unwrap().flatten();
        let mut candidates =
            folders.map(|folder| folder.path().join("faketime/libfaketimeMT.so.1"));
        let library = candidates
            .find(|path| path.exists())
            .expect("libfaketime is not installed; run scripts/test.sh");
        self.set("LD_PRELOAD", library.to_str().unwrap());
        self.set("FAKETIME", setting);
    }
}

//! The program on a real pseudo-terminal, which `script` makes.

use std::io::Write;
use std::process::{Child, Stdio};

use super::{World, wait_until};

pub struct Terminal {
    script: Child,
    screen: tempfile::NamedTempFile,
    /// How much of the screen has been waited for.
    seen_bytes: usize,
}

impl World {
    pub fn in_terminal(&self, line: &str) -> Terminal {
        self.in_terminal_at("", line)
    }

    pub fn in_terminal_at(&self, folder: &str, line: &str) -> Terminal {
        let screen = tempfile::NamedTempFile::new().unwrap();
        let mut script = self.other_command("script");
        // A suite that was started in the background has inherited an ignored SIGINT.
        let command = format!("exec env --default-signal=INT agent-worker {line}");
        script.current_dir(self.path(folder));
        script.args(["-qefc", &command, "/dev/null"]);
        script.env("TERM", "xterm").stdin(Stdio::piped());
        Terminal {
            script: script.stdout(screen.reopen().unwrap()).spawn().unwrap(),
            screen,
            seen_bytes: 0,
        }
    }
}

impl Terminal {
    fn unseen(&self) -> String {
        let all = std::fs::read(&self.screen).unwrap();
        String::from_utf8_lossy(&all[self.seen_bytes..]).into_owned()
    }

    /// Waits for `text`, and returns all that has come since the last wait, up to that.
    #[track_caller]
    pub fn expect(&mut self, text: &str) -> String {
        wait_until(&format!("the terminal shows `{text}`"), || {
            let has_ended = self.script.try_wait().unwrap().is_some();
            let unseen = self.unseen();
            assert!(
                unseen.contains(text) || !has_ended,
                "no `{text}` in:\n{unseen}"
            );
            unseen.contains(text)
        });
        let mut shown = self.unseen();
        shown.truncate(shown.find(text).unwrap() + text.len());
        self.seen_bytes += shown.len();
        shown
    }

    pub fn press(&mut self, keys: &str) {
        let keyboard = self.script.stdin.as_mut().unwrap();
        keyboard.write_all(keys.as_bytes()).unwrap();
    }

    /// Waits for the end, and returns the rest of the screen.
    #[track_caller]
    pub fn exits(mut self, code: i32) -> String {
        wait_until("the command ends", || {
            self.script.try_wait().unwrap().is_some()
        });
        assert_eq!(
            self.script.wait().unwrap().code(),
            Some(code),
            "{}",
            self.unseen()
        );
        self.unseen()
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        self.script.kill().ok();
        self.script.wait().ok();
    }
}

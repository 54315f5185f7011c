//! What a run cost, at the list prices that the CLI reports.

use std::fmt;

use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub struct Cost {
    pub usd: f64,
    pub turns: u64,
    pub input_tokens: u64,
    pub output_tokens: u64,
    pub cache_read_tokens: u64,
    pub cache_write_tokens: u64,
}

/// The cost line. People's scripts parse it, so its form is a contract.
impl fmt::Display for Cost {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "cost: ${:.4} turns={} in={} out={} cache_read={}",
            self.usd, self.turns, self.input_tokens, self.output_tokens, self.cache_read_tokens
        )
    }
}

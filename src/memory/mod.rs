//! What earlier sessions learned, brought to the next one.

pub mod recall;
pub mod transcript;

//! The diff viewer.
//!
//! [`source`] finds the patch, and [`index`] records where its files and their pieces are. Only the pieces that are
//! shown are read into [`rows`]. So a page costs little more for a huge change than for a small one.

mod colours;
mod index;
pub mod picture;
mod rows;
pub mod source;
pub mod view;
mod words;

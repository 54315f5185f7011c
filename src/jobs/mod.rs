//! Which jobs are due, and what each has last attempted.

mod filings;
pub mod queries;
pub mod timetable;

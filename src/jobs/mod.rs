//! The state of scheduled jobs: which are due, each one's last attempt, and the tasks that they have filed.

pub mod queries;
pub mod timetable;

//! SQL queries on Spelter's tables.

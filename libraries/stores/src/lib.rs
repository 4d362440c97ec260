//! Parquet, CSV, Arrow and JSON Lines files as Spelter's tables.

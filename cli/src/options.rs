//! The command line's grammar. The doc comments here are the text of `--help`.

use std::num::NonZeroU32;
use std::path::PathBuf;

use clap::{Args, Parser};

use crate::read::DecimalMark;

#[derive(Parser)]
#[command(name = "spelter", version, about)]
pub enum Command {
    /// Compile a Weld program and run it
    Run(RunOptions),
    /// Evaluate expressions one after another, keeping what they define
    Repl(ReplOptions),
}

#[derive(Args)]
pub struct RunOptions {
    /// The program's file
    #[arg(value_name = "PROGRAM.weld")]
    pub program: PathBuf,
    /// A parameter's value: JSON, x.npy, t.parquet:column, t.csv:column or t.arrow:column
    #[arg(value_name = "NAME=VALUE")]
    pub bindings: Vec<String>,
    /// Bind the other parameters to the columns of the same name
    #[arg(long, value_name = "FILE", conflicts_with = "args")]
    pub table: Option<PathBuf>,
    /// A JSON array with one value per parameter
    #[arg(long, value_name = "FILE")]
    pub args: Option<PathBuf>,
    /// Print the whole result as JSON
    #[arg(long)]
    pub json: bool,
    /// Write the result as .npy, .parquet, .csv or .arrow
    #[arg(short, long, value_name = "FILE")]
    pub output: Option<PathBuf>,
    /// Show the loops before and after fusion, and their schedules; with --stats, each stage's rows and time
    #[arg(long)]
    pub explain: bool,
    /// Time N warm runs after the first
    #[arg(long, value_name = "N")]
    pub repeat: Option<NonZeroU32>,
    /// End stderr with one line of JSON that holds the timings
    #[arg(long)]
    pub stats: bool,
    #[command(flatten)]
    pub common: CommonOptions,
}

#[derive(Args)]
pub struct ReplOptions {
    /// Print whole results as JSON
    #[arg(long)]
    pub json: bool,
    #[command(flatten)]
    pub common: CommonOptions,
}

#[derive(Args)]
pub struct CommonOptions {
    /// The decimal mark of CSV input, for files that do not make it clear
    #[arg(long, value_name = "MARK")]
    pub decimal: Option<DecimalMark>,
    /// A shared library whose functions `cudf` may call; may be repeated
    #[arg(long, value_name = "FILE")]
    pub library: Vec<PathBuf>,
    /// How many threads to use [default: SPELTER_THREADS, or all cores]
    #[arg(long, value_name = "N")]
    pub threads: Option<String>,
    /// scalar, 128, avx2 or avx512 [default: SPELTER_ISA, or the best the CPU has]
    #[arg(long)]
    pub isa: Option<String>,
    /// The most memory a run may allocate, such as 800MB or 1.5GiB [default: SPELTER_MEMORY_LIMIT]
    #[arg(long, value_name = "SIZE")]
    pub memory_limit: Option<String>,
    /// Compile the loops as they are written
    #[arg(long)]
    pub no_optimize: bool,
}

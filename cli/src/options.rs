//! The command line's grammar. The doc comments here are the text of `--help`.

use std::num::NonZeroU32;
use std::path::PathBuf;

use clap::{Args, Parser, ValueEnum};

use crate::error::Error;
use crate::read::DecimalMark;

#[derive(Parser)]
#[command(name = "spelter", version, about)]
pub enum Command {
    /// Run a Weld program, or a script of SQL or SYRql
    Run(RunOptions),
    /// Run SQL on Parquet, CSV, Arrow and JSON files
    Sql(SqlOptions),
    /// Run a SPARQL query on RDF files
    Sparql(SparqlOptions),
    /// Evaluate expressions and SQL one after another, keeping what they define
    Repl(ReplOptions),
}

#[derive(Args)]
pub struct RunOptions {
    /// The program's file
    #[arg(value_name = "PROGRAM.weld|SCRIPT.sql|SCRIPT.syrql")]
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
    #[command(flatten)]
    pub results: ResultOptions,
    #[command(flatten)]
    pub timing: TimingOptions,
    #[command(flatten)]
    pub common: CommonOptions,
}

impl RunOptions {
    /// `hint` says how a script gets its inputs.
    pub fn refuse_weld_inputs(&self, hint: &str) -> Result<(), Error> {
        match self.table.is_some() || self.args.is_some() {
            true => {
                Err(Error::Argument(format!("--table and --args are for a Weld program; {hint}")))
            }
            false => Ok(()),
        }
    }
}

#[derive(Args)]
pub struct SqlOptions {
    /// One statement or several, such as "SELECT count(*) FROM 'trips.csv'"; `-` reads them from stdin
    #[arg(allow_hyphen_values = true)]
    pub query: String,
    /// The value of $NAME, or with a number for NAME, of that `?`
    #[arg(value_name = "NAME=VALUE")]
    pub bindings: Vec<String>,
    /// Write the last result as .parquet, .csv, .tsv, .arrow, .json or .jsonl
    #[arg(short, long, value_name = "FILE")]
    pub output: Option<PathBuf>,
    #[command(flatten)]
    pub results: ResultOptions,
    #[command(flatten)]
    pub timing: TimingOptions,
    #[command(flatten)]
    pub common: CommonOptions,
}

#[derive(Args)]
pub struct SparqlOptions {
    /// The query's file, or the query itself; `-` reads it from stdin
    #[arg(value_name = "QUERY.rq")]
    pub query: String,
    /// Files of Turtle, N-Triples, N-Quads, TriG or RDF/XML, which may end in .gz or .zst
    #[arg(long, value_name = "FILE", num_args = 1..)]
    pub data: Vec<PathBuf>,
    /// Files that are read as named graphs; without an IRI, the name is the file's own
    #[arg(long, value_name = "[IRI=]FILE", num_args = 1..)]
    pub named: Vec<String>,
    /// ttl, nt, nq, trig or rdf [default: what each file's extension says]
    #[arg(long, value_name = "FORMAT")]
    pub data_format: Option<String>,
    /// Take IRIs and language tags in the data that are not valid
    #[arg(long)]
    pub lenient: bool,
    /// Put the triples of all named graphs in the default graph too
    #[arg(long)]
    pub merge: bool,
    /// What the query's relative IRIs are resolved against [default: its own file]
    #[arg(long, value_name = "IRI")]
    pub base: Option<String>,
    /// How the answer is written [default: table, nt for a graph, or what the extension of -o says]
    #[arg(long)]
    pub format: Option<AnswerFormat>,
    /// The most rows that a table shows [default: 40 at a terminal, and else 1000]
    #[arg(long, value_name = "N")]
    pub max_rows: Option<usize>,
    /// Write the answer as .csv, .tsv, .json, .xml, .parquet or .arrow, or a graph as RDF
    #[arg(short, long, value_name = "FILE")]
    pub output: Option<PathBuf>,
    #[command(flatten)]
    pub timing: TimingOptions,
    #[command(flatten)]
    pub common: CommonOptions,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum AnswerFormat {
    Table,
    Csv,
    Tsv,
    Json,
    Xml,
    #[value(alias = "turtle")]
    Ttl,
    #[value(alias = "ntriples")]
    Nt,
}

#[derive(Args, Clone, Default, PartialEq)]
pub struct ResultOptions {
    /// How the results of SQL are written [default: table, or what the extension of -o says]
    #[arg(long)]
    pub format: Option<ResultFormat>,
    /// The most rows that a table shows [default: 40 at a terminal, and else 1000]
    #[arg(long, value_name = "N")]
    pub max_rows: Option<usize>,
    /// An option of that format, such as delim=';' or compression=zstd; may be repeated
    #[arg(long, value_name = "NAME=VALUE")]
    pub option: Vec<String>,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum ResultFormat {
    Table,
    Csv,
    Tsv,
    Json,
    Jsonl,
}

#[derive(Args, Clone, Copy, Default)]
pub struct TimingOptions {
    /// Show the plan, or the loops and their schedules; with --stats, each stage's rows and time
    #[arg(long)]
    pub explain: bool,
    /// Time N warm runs after the first
    #[arg(long, value_name = "N")]
    pub repeat: Option<NonZeroU32>,
    /// End stderr with one line of JSON that holds the timings
    #[arg(long)]
    pub stats: bool,
}

#[derive(Args)]
pub struct ReplOptions {
    /// Print whole results as JSON
    #[arg(long)]
    pub json: bool,
    #[command(flatten)]
    pub results: ResultOptions,
    #[command(flatten)]
    pub common: CommonOptions,
}

#[derive(Args)]
pub struct CommonOptions {
    /// The decimal mark of CSV input, point or comma, for files that do not make it clear
    #[arg(long, value_name = "MARK", value_parser = decimal_mark)]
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
    /// cpu or gpu; or cuda or opencl, to choose the GPU's driver [default: SPELTER_DEVICE, or cpu]
    #[arg(long)]
    pub device: Option<String>,
    /// The most memory to hold on the GPU. Larger inputs are streamed [default: SPELTER_DEVICE_MEMORY]
    #[arg(long, value_name = "SIZE")]
    pub device_memory: Option<String>,
    /// Fail if work that is meant for the GPU would run on the CPU
    #[arg(long)]
    pub strict: bool,
    /// The most memory a run may allocate, such as 800MB or 1.5GiB [default: SPELTER_MEMORY_LIMIT]
    #[arg(long, value_name = "SIZE")]
    pub memory_limit: Option<String>,
    /// Compile the loops as they are written
    #[arg(long)]
    pub no_optimize: bool,
}

fn decimal_mark(name: &str) -> Result<DecimalMark, &'static str> {
    DecimalMark::named(name).ok_or("expected point or comma")
}

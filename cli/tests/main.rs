//! Runs the `spelter` binary as a user would. One test binary, as each is slow to link.

mod command;
mod csv;
mod damage;
mod files;
mod folder;
mod json;
mod npy;
mod output;
mod rdf;
mod repl;
mod sql;
mod tables;
mod types;

//! The `spelter` command.

use std::process::ExitCode;

#[global_allocator]
static ALLOCATOR: spelter_cli::Allocator = spelter_cli::Allocator;

fn main() -> ExitCode {
    spelter_cli::main()
}

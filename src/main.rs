//! The `rackwise` program.

fn main() -> std::process::ExitCode {
    rackwise::cli::main()
}

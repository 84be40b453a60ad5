//! The `audit-worker` binary.

use std::process::ExitCode;

use audit_worker::command::{Arguments, execute};
use clap::Parser;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Without optimisation, sealing into S3 needs more than the default. Only what is used takes memory.
const STACK_SIZE: usize = 8 << 20;

fn main() -> ExitCode {
    // It would keep what is freed for a second, and large answers free over 100 MiB in that time.
    // A running worker adapts this to what it holds.
    mimalloc::option_set(mimalloc::sys::mi_option_purge_delay, 0);
    // Two providers are linked, so rustls cannot pick one itself.
    let _ = rustls::crypto::aws_lc_rs::default_provider().install_default();
    let arguments = Arguments::parse();
    let runtime = tokio::runtime::Builder::new_multi_thread().enable_all().thread_stack_size(STACK_SIZE).build();
    let outcome = runtime.map_err(Into::into).and_then(|runtime| {
        let outcome = runtime.block_on(execute(arguments));
        // Dropping it would wait for blocking tasks, such as a merge, past ShutdownTimeout.
        std::mem::forget(runtime);
        outcome
    });
    match outcome {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("audit-worker: {error:#}");
            ExitCode::FAILURE
        }
    }
}

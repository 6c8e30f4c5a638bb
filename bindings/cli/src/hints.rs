//! `adio hints`

use std::process::ExitCode;

use adio_core::Result;
use adio_core::hints::TABLE;

#[derive(clap::Args)]
pub struct Args {}

pub fn run(_: Args) -> Result<ExitCode> {
    TABLE.iter().for_each(|hint| println!("{}\n    {}", hint.name, hint.meaning));
    Ok(ExitCode::SUCCESS)
}

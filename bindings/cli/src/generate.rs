//! `adio generate`: writes the man pages and shell completions, for `make install`.

use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::{fs, io};

use adio_core::hints::TABLE;
use adio_core::{Error, Result};
use clap_complete::Shell;
use clap_mangen::roff::{Roff, bold, roman};

#[derive(clap::Args)]
pub struct GenerateArgs {
    /// The installation's `share` folder
    share: PathBuf,
}

pub fn run(args: GenerateArgs, command: clap::Command) -> Result<ExitCode> {
    write_all(&args.share, command).map_err(|error| Error::system("write the manual", error).at(&args.share))?;
    Ok(ExitCode::SUCCESS)
}

fn write_all(share: &Path, command: clap::Command) -> io::Result<()> {
    let folder = |name| fs::create_dir_all(share.join(name)).map(|()| share.join(name));
    let command = command.disable_help_subcommand(true);
    clap_mangen::generate_to(command.clone(), folder("man/man1")?)?;
    fs::write(folder("man/man7")?.join("adio-hints.7"), [include_str!("adio-hints.7"), &hint_list()].concat())?;
    for (shell, name) in [
        (Shell::Bash, "bash-completion/completions"),
        (Shell::Fish, "fish/vendor_completions.d"),
        (Shell::Zsh, "zsh/site-functions"),
    ] {
        clap_complete::generate_to(shell, &mut command.clone(), "adio", folder(name)?)?;
    }
    Ok(())
}

fn hint_list() -> String {
    let mut roff = Roff::new();
    for hint in TABLE {
        let (default, when) = crate::hints::terms(hint);
        roff.control("TP", []).text([bold(hint.name), roman(format!(" (default {default}; {when})"))]);
        let parts = hint.meaning.split('`').enumerate();
        roff.text(parts.map(|(index, part)| if index % 2 == 0 { roman(part) } else { bold(part) }).collect::<Vec<_>>());
    }
    roff.render()
}

//! `adio generate`: writes the man pages and shell completions, for `make install`.

use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::{fs, io};

use adio_core::hints::TABLE;
use adio_core::{Error, Result};
use clap_complete::Shell;
use clap_mangen::Man;
use clap_mangen::roff::{Roff, bold, roman};

use crate::manual;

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
    let mut built = command.clone();
    built.build();
    write_pages(&built, &folder("man/man1")?)?;
    write_page(&folder("man/man7")?, "adio-hints.7", [include_str!("adio-hints.7"), &hint_list()].concat().into())?;
    for (shell, name) in [
        (Shell::Bash, "bash-completion/completions"),
        (Shell::Fish, "fish/vendor_completions.d"),
        (Shell::Zsh, "zsh/site-functions"),
    ] {
        clap_complete::generate_to(shell, &mut command.clone(), "adio", folder(name)?)?;
    }
    Ok(())
}

/// The pages of `command` and of all beneath it.
fn write_pages(command: &clap::Command, folder: &Path) -> io::Result<()> {
    let (page, mut text) = (Man::new(command.clone()).source(concat!("adio ", env!("CARGO_PKG_VERSION"))), Vec::new());
    page.render(&mut text)?;
    write_page(folder, &page.get_filename(), text)?;
    command.get_subcommands().filter(|it| !it.is_hide_set()).try_for_each(|it| write_pages(it, folder))
}

fn write_page(folder: &Path, name: &str, start: Vec<u8>) -> io::Result<()> {
    fs::write(folder.join(name), [start, manual::last_sections(name).into()].concat())
}

fn hint_list() -> String {
    let mut roff = Roff::new();
    for hint in TABLE {
        let (default, when) = crate::hints::terms(hint);
        roff.control("TP", []).text([bold(hint.name), roman(format!(" (default {default}; {when})"))]);
        roff.text(manual::styled(hint.meaning));
    }
    roff.render()
}

//! `ngfwd manuals`.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use clap::Command;
use clap_complete::Shell;
use clap_mangen::Man;

const COMPLETIONS: [(Shell, &str); 3] = [
    (Shell::Bash, "bash-completion/completions/ngfwd"),
    (Shell::Fish, "fish/vendor_completions.d/ngfwd.fish"),
    (Shell::Zsh, "zsh/site-functions/_ngfwd"),
];

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// Such as /usr/local/share; those of an earlier version are replaced
    folder: PathBuf,
}

pub(crate) fn run(Arguments { folder }: &Arguments, root: Command) -> Result<()> {
    let mut root = root.disable_help_subcommand(true);
    root.build();
    for (shell, name) in COMPLETIONS {
        let mut script = Vec::new();
        clap_complete::generate(shell, &mut root.clone(), root.get_name(), &mut script);
        write(&folder.join(name), &script)?;
    }
    write_pages(&root, &folder.join("man/man8"))
}

fn write_pages(command: &Command, folder: &Path) -> Result<()> {
    const SOURCE: &str = concat!("ngfwd ", env!("CARGO_PKG_VERSION"));
    let page = Man::new(command.clone()).section("8").source(SOURCE);
    let mut text = Vec::new();
    page.render(&mut text)?;
    write(&folder.join(page.get_filename()), &text)?;
    command.get_subcommands().try_for_each(|command| write_pages(command, folder))
}

fn write(path: &Path, bytes: &[u8]) -> Result<()> {
    let folder = path.parent().map_or(Ok(()), fs::create_dir_all);
    let written = folder.and_then(|()| fs::write(path, bytes));
    written.with_context(|| format!("cannot write {}", path.display()))
}

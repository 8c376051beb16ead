//! `ngfwd top`. Keys, signals and the daemon each have a thread, so a daemon that hangs never
//! holds the terminal.

mod figures;
mod sample;
#[cfg(test)]
mod tests;
mod view;

use std::io::{self, IsTerminal};
use std::sync::mpsc::{self, Receiver, SyncSender};
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use ratatui::DefaultTerminal;
use ratatui::crossterm::event::{self, Event, KeyCode, KeyModifiers};
use ratatui::crossterm::{ExecutableCommand, cursor};
use signal_hook::consts::TERM_SIGNALS;
use signal_hook::consts::signal::SIGHUP;
use signal_hook::iterator::Signals;

use self::figures::Figures;
use self::sample::{Sample, Sampler};
use crate::client::Target;

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// The time between readings, from 500ms to 1h
    #[arg(long, value_name = "TIME", default_value = "1s", value_parser = humantime::parse_duration)]
    interval: Duration,
    #[command(flatten)]
    target: Target,
}

enum News {
    Reading(Result<Box<Sample>>),
    Terminal(io::Result<Event>),
}

pub(crate) fn run(&Arguments { interval, ref target }: &Arguments) -> Result<()> {
    let sensible = Duration::from_millis(500)..=Duration::from_secs(3600);
    ensure!(sensible.contains(&interval), "the interval must be from 500ms to 1h");
    ensure!(
        io::stdin().is_terminal() && io::stdout().is_terminal(),
        "top needs a terminal; for a script, use `ngfwd show workers`, `ports`, `drops` or `flows` \
         with --json"
    );
    let mut sampler = Sampler::new(target.client()?, interval);
    let first = sampler.read()?;

    restore_on_signal()?;
    let _restorer = Restorer;
    let mut terminal = ratatui::try_init().context("cannot take over the terminal")?;
    let (post, news) = mpsc::sync_channel(1);
    report(post.clone(), || News::Terminal(event::read()));
    report(post, move || {
        thread::sleep(interval);
        News::Reading(sampler.read().map(Box::new))
    });
    watch(&mut terminal, first, interval, &news)
}

fn report(post: SyncSender<News>, mut next: impl FnMut() -> News + Send + 'static) {
    thread::spawn(move || while post.send(next()).is_ok() {});
}

fn watch(
    terminal: &mut DefaultTerminal,
    mut latest: Sample,
    interval: Duration,
    news: &Receiver<News>,
) -> Result<()> {
    let patience = interval + Duration::from_secs(5);
    let (mut figures, mut trouble) = (Figures::between(None, &latest), None);
    loop {
        terminal.draw(|frame| view::draw(frame, &figures, trouble.as_deref()))?;
        match news.recv_timeout(patience) {
            Ok(News::Reading(Ok(next))) => {
                (figures, trouble) = (Figures::between(Some(&latest), &next), None);
                latest = *next;
            }
            Ok(News::Reading(Err(error))) => trouble = Some(format!("{error:#}")),
            Ok(News::Terminal(event)) => {
                if is_quit(&event.context("cannot read the terminal")?) {
                    return Ok(());
                }
            }
            Err(_) => trouble = Some("the daemon is slow to answer".into()),
        }
    }
}

fn is_quit(event: &Event) -> bool {
    event.as_key_press_event().is_some_and(|key| match key.code {
        KeyCode::Char('q' | 'Q') | KeyCode::Esc => true,
        KeyCode::Char('c' | 'd') => key.modifiers.contains(KeyModifiers::CONTROL),
        _ => false,
    })
}

/// Gives the terminal back when dropped.
struct Restorer;

impl Drop for Restorer {
    fn drop(&mut self) {
        // Both fail only if the terminal has gone.
        let _ = ratatui::try_restore();
        let _ = io::stdout().execute(cursor::Show);
    }
}

fn restore_on_signal() -> io::Result<()> {
    let mut signals = Signals::new(TERM_SIGNALS.iter().chain(&[SIGHUP]))?;
    thread::spawn(move || {
        let signal = signals.forever().next()?;
        // Held to the end, so that nothing is drawn on the restored screen.
        let _stdout = io::stdout().lock();
        drop(Restorer);
        signal_hook::low_level::emulate_default_handler(signal).ok()
    });
    Ok(())
}

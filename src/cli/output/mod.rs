//! How results reach the user. Answers go to stdout, and questions, progress and warnings to stderr.

mod names;
mod state;

use std::{
    fmt::{Display, Write as _},
    io::{self, Write},
    process::ExitCode,
};

use clap::{Args, ValueEnum};
use comfy_table::{Table, presets::NOTHING};
use console::style;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use k8s_openapi::jiff::Timestamp;
pub use names::Named;
use serde::Serialize;
pub use state::State;

/// How many entries of one list the text shows. The data has all.
pub const SHOWN: usize = 10;

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Format {
    Json,
    Yaml,
}

impl Format {
    pub fn render(self, value: &impl Serialize) -> anyhow::Result<String> {
        Ok(match self {
            Self::Json => serde_json::to_string_pretty(value)? + "\n",
            Self::Yaml => serde_saphyr::to_string(value)?,
        })
    }
}

/// What a command found or did.
pub trait Report: Serialize {
    /// The lines for people.
    fn lines(&self) -> Vec<String>;
    /// What makes the command fail, although it has something to show.
    fn problems(&self) -> &[String];
}

#[derive(Args)]
pub struct Output {
    /// Print data instead of text
    #[arg(short, long, value_name = "FORMAT")]
    pub output: Option<Format>,
}

impl Output {
    pub fn show(&self, report: &impl Report) -> anyhow::Result<ExitCode> {
        let text = match self.output {
            Some(format) => format.render(report)?,
            None => report.lines().into_iter().map(|line| line + "\n").collect(),
        };
        conclude(&text, report.problems())
    }
}

/// Prints an answer and then its problems, any of which makes the command fail.
pub fn conclude(text: &str, problems: &[String]) -> anyhow::Result<ExitCode> {
    print(text)?;
    problems.iter().for_each(complain);
    Ok(if problems.is_empty() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

/// A reader that has seen enough, such as `head`, is no failure.
pub fn print(text: &str) -> io::Result<()> {
    let mut stdout = io::stdout();
    match stdout.write_all(text.as_bytes()).and_then(|()| stdout.flush()) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        outcome => outcome,
    }
}

/// Unlike `eprintln!` it cannot panic, which would end a change halfway.
pub fn say(text: impl Display) {
    writeln!(io::stderr(), "{text}").ok();
}

pub fn warn(text: impl Display) {
    say(format_args!("{} {text}", style("warning:").yellow().for_stderr()));
}

pub fn complain(text: impl Display) {
    say(format_args!("{} {text}", style("error:").red().for_stderr()));
}

/// Spells out each character that a terminal would obey or hide.
pub fn printable(text: impl Display) -> String {
    text.to_string().chars().fold(String::new(), |mut out, c| {
        match c {
            '"' | '\'' | '\\' => out.push(c),
            _ => drop(write!(out, "{}", c.escape_debug())),
        }
        out
    })
}

/// Aligned columns, as kubectl prints them.
pub fn table(header: &[&str], rows: impl IntoIterator<Item = Vec<String>>) -> Vec<String> {
    let mut table = Table::new();
    table.load_style(NOTHING).set_header(header);
    table.add_rows(rows.into_iter().map(|row| row.iter().map(printable).collect::<Vec<_>>()));
    table.column_iter_mut().for_each(|column| _ = column.set_padding((0, 3)));
    table.lines().map(|line| line.trim_end().to_owned()).collect()
}

/// `1 referrer`, `2 referrers`.
pub fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// What stands for the rest of a list that is longer than [`SHOWN`].
pub fn more(all: usize) -> Option<String> {
    (all > SHOWN).then(|| format!("and {} more, which -o yaml lists", all - SHOWN))
}

/// The time since then, in its largest unit that gives at least 2.
pub fn age(then: Timestamp) -> String {
    let seconds = Timestamp::now().duration_since(then).as_secs().max(0);
    let units = [(86_400, 'd'), (3600, 'h'), (60, 'm')];
    let (size, unit) = units.into_iter().find(|(size, _)| seconds >= 2 * size).unwrap_or((1, 's'));
    format!("{}{unit}", seconds / size)
}

/// It shows only on a terminal, and leaves no trace.
pub fn progress(doing: &'static str, steps: usize) -> ProgressBar {
    let look = ProgressStyle::with_template("{msg} {bar:30} {pos}/{len}");
    ProgressBar::new(steps as u64)
        .with_style(look.unwrap_or_else(|_| ProgressStyle::default_bar()))
        .with_message(doing)
        .with_finish(ProgressFinish::AndClear)
}

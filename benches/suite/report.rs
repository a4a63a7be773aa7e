//! Figures, targets, and the tables that show them.

use std::{fmt, fs, path::Path, thread, time::Duration};

use anyhow::Result;
use comfy_table::presets::ASCII_MARKDOWN;
use testbed::{Output, binaries::Tool};

pub const MIB: u64 = 1 << 20;

#[derive(Clone, Copy)]
pub enum Figure {
    Time(Duration),
    Bytes(u64),
    Ratio(f64),
    Count(f64),
}

impl Figure {
    pub fn value(self) -> f64 {
        match self {
            Self::Time(time) => time.as_secs_f64(),
            Self::Bytes(bytes) => bytes as f64 / MIB as f64,
            Self::Ratio(number) | Self::Count(number) => number,
        }
    }

    pub fn over(self, other: Self) -> Self {
        Self::Ratio(self.value() / other.value())
    }

    pub fn at_least(self, goal: Self) -> String {
        verdict("at least", goal, self.value() >= goal.value())
    }

    pub fn at_most(self, goal: Self) -> String {
        verdict("at most", goal, self.value() <= goal.value())
    }
}

fn verdict(bound: &str, goal: Figure, met: bool) -> String {
    format!("{bound} {goal}: {}", if met { "met" } else { "MISSED" })
}

impl fmt::Display for Figure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (number, unit) = match (self, self.value()) {
            (Self::Time(_), seconds) if seconds < 1.0 => (seconds * 1000.0, " ms"),
            (Self::Time(_), seconds) => (seconds, " s"),
            (Self::Bytes(_), mebibytes) => (mebibytes, " MiB"),
            (Self::Ratio(_), ratio) => (ratio, "x"),
            (Self::Count(_), count) => (count, ""),
        };
        // Three significant digits are more than a run repeats.
        let step = [(100.0, 1.0), (10.0, 10.0)].into_iter().find(|(from, _)| number >= *from);
        let step = step.map_or(100.0, |(_, step)| step);
        write!(f, "{}{unit}", (number * step).round() / step)
    }
}

/// One or more latencies.
pub struct Samples(Vec<Duration>);

impl Samples {
    pub fn new(mut times: Vec<Duration>) -> Result<Self> {
        anyhow::ensure!(!times.is_empty(), "no sample was taken");
        times.sort_unstable();
        Ok(Self(times))
    }

    pub fn count(&self) -> usize {
        self.0.len()
    }

    /// By nearest rank, so with fewer than 100 samples the 99th is the slowest.
    pub fn percentile(&self, percent: usize) -> Figure {
        Figure::Time(self.0[(self.0.len() * percent).div_ceil(100) - 1])
    }

    pub fn median(&self) -> Figure {
        self.percentile(50)
    }
}

pub struct Table {
    title: String,
    cells: comfy_table::Table,
}

impl Table {
    pub fn new(title: impl Into<String>, columns: &[&str]) -> Self {
        let mut cells = comfy_table::Table::new();
        cells.load_style(ASCII_MARKDOWN).set_header(columns);
        Self { title: title.into(), cells }
    }

    pub fn row(&mut self, cells: &[&dyn fmt::Display]) {
        self.cells.add_row(cells.iter().map(ToString::to_string));
    }

    pub fn print(&self, method: &str) {
        println!("## {}\n\n{}\n\n{method}\n", self.title, self.cells);
    }
}

/// Says what is being measured, and on what.
pub fn preamble(refguard: &Path) -> Result<()> {
    let field = |file, name| {
        let text = fs::read_to_string(file).unwrap_or_default();
        let value = text.lines().find(|line| line.starts_with(name)).and_then(|line| line.split_once(':'));
        value.map_or("unknown", |(_, value)| value.trim()).to_owned()
    };
    let version = |tool: Tool| -> Result<String> {
        let text = Output::of(std::process::Command::new(tool.path()?).arg("--version")).ok()?;
        Ok(text.lines().next().unwrap_or_default().to_owned())
    };
    println!(
        "{} on {} cores of {} with {} of memory, shared with {} and {} (no fsync).\n",
        refguard.display(),
        thread::available_parallelism()?,
        field("/proc/cpuinfo", "model name"),
        field("/proc/meminfo", "MemTotal"),
        version(Tool::ApiServer)?,
        version(Tool::Etcd)?,
    );
    if cfg!(debug_assertions) {
        println!("This is a debug build, so the figures mean nothing.\n");
    }
    Ok(())
}

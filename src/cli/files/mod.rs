//! Reads what `-f` names into objects that know their file and lines.

mod lint;
mod node;
mod policies;

use std::{
    fs,
    io::{self, Read},
    path::{Path, PathBuf},
    sync::Arc,
};

use anyhow::{Context, anyhow, ensure};
use clap::Args;
use itertools::Itertools;
pub use lint::Linter;
pub use policies::{Contents, Source};
use serde_json::Value;
use serde_saphyr::{Spanned, UserMessageFormatter};

use self::node::{Lines, Node};
use super::output::printable;

const STDIN: &str = "-";

#[derive(Args)]
pub struct Files {
    /// A file or folder with policies, or - for stdin. Other kinds in it are passed over
    #[arg(short, long, value_name = "FILE", required = true, num_args = 1..)]
    filename: Vec<PathBuf>,
}

/// One object from a file.
pub struct Document {
    pub file: Arc<str>,
    pub value: Value,
    lines: Lines,
}

impl Document {
    /// The string at a JSON pointer, or an empty one.
    pub fn text(&self, pointer: &str) -> &str {
        self.value.pointer(pointer).and_then(Value::as_str).unwrap_or_default()
    }

    /// `file:line` of a field such as `spec.referrers[0]`, or of the nearest one around it.
    pub fn place(&self, field: &str) -> String {
        let around = field.rmatch_indices(['.', '[']).map(|(end, _)| &field[..end]);
        let line = [field].into_iter().chain(around).chain([""]).find_map(|field| self.lines.get(field));
        format!("{}:{}", self.file, line.unwrap_or(&1))
    }

    /// A line that says what is wrong with a field, and where that is.
    pub fn fault(&self, field: &str, message: &str) -> String {
        format!("{}: {}", self.place(field), printable(format_args!("{field}: {message}")))
    }
}

pub fn read(paths: &[PathBuf]) -> anyhow::Result<Vec<Document>> {
    let mut documents = Vec::new();
    for path in paths {
        for file in expand(path).with_context(|| format!("cannot read {}", path.display()))? {
            let is_stdin = file == Path::new(STDIN);
            let name = name_of(&file);
            let mut bytes = Vec::new();
            let outcome = if is_stdin {
                io::stdin().read_to_end(&mut bytes).map(drop)
            } else {
                fs::read(&file).map(|it| bytes = it)
            };
            outcome.with_context(|| format!("cannot read {name}"))?;
            parse(&name.into(), &bytes, &mut documents)?;
        }
    }
    Ok(documents)
}

pub fn name_of(path: &Path) -> String {
    if path == Path::new(STDIN) { "stdin".to_owned() } else { printable(path.display()) }
}

/// As with kubectl, a folder stands for the manifests directly in it.
fn expand(path: &Path) -> io::Result<Vec<PathBuf>> {
    if !path.is_dir() {
        return Ok(vec![path.to_owned()]);
    }
    let is_manifest =
        |it: &Path| it.extension().is_some_and(|end| ["yaml", "yml", "json"].iter().any(|it| end == *it));
    let entries: Vec<_> = fs::read_dir(path)?.map_ok(|entry| entry.path()).try_collect()?;
    Ok(entries.into_iter().filter(|it| is_manifest(it) && !it.is_dir()).sorted().collect())
}

fn parse(file: &Arc<str>, mut bytes: &[u8], documents: &mut Vec<Document>) -> anyhow::Result<()> {
    // A snippet could show a Secret's data. kubectl reads 0644 as octal.
    let options = serde_saphyr::options! { with_snippet: false, legacy_octal_numbers: true };
    for parsed in serde_saphyr::read_with_options::<_, Spanned<Node>>(&mut bytes, options) {
        let top = parsed.map_err(|error| {
            let line = error.location().map_or_default(|at| format!(":{}", at.line()));
            let cause = printable(error.render_with_formatter(&UserMessageFormatter));
            // That is what the `*` in `paths: [a[*].b]` is to YAML.
            let hint =
                if cause.contains("anchor or alias") { "; put a path that has `[*]` in quotes" } else { "" };
            anyhow!("{file}{line}: not valid YAML or JSON: {cause}{hint}")
        })?;
        for object in node::objects(top) {
            let (value, lines) = node::flatten(object);
            let document = Document { file: Arc::clone(file), value, lines };
            ensure!(
                document.value.is_object(),
                "{}: this is text, not an object; each key needs a colon and a plain space after it",
                document.place("")
            );
            documents.push(document);
        }
    }
    Ok(())
}

//! The manual: every Markdown page at the top and under `docs/`. The tests find their own material
//! there, so a new example or link is checked without being listed anywhere.

mod examples;
mod links;

use std::{
    fs,
    ops::Range,
    path::{Path, PathBuf},
};

use pulldown_cmark::{CodeBlockKind, Event, Options, Parser, Tag};

use crate::support::repository;

struct Page {
    path: PathBuf,
    text: String,
}

/// A piece of a page, with its file and line for a failure's message.
struct Piece {
    place: String,
    text: String,
}

fn pages() -> Vec<Page> {
    let mut paths = entries(&repository(""));
    let mut folders = vec![repository("docs")];
    while let Some(folder) = folders.pop() {
        let (inner, files): (Vec<_>, Vec<_>) = entries(&folder).into_iter().partition(|path| path.is_dir());
        folders.extend(inner);
        paths.extend(files);
    }
    paths.into_iter().filter(|path| path.extension() == Some("md".as_ref())).map(Page::read).collect()
}

fn entries(folder: &Path) -> Vec<PathBuf> {
    fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()).collect()
}

impl Page {
    fn read(path: PathBuf) -> Self {
        Self { text: fs::read_to_string(&path).unwrap(), path }
    }

    fn events(&self) -> impl Iterator<Item = (Event<'_>, Range<usize>)> {
        Parser::new_ext(&self.text, Options::ENABLE_TABLES).into_offset_iter()
    }

    fn piece(&self, at: &Range<usize>, text: impl Into<String>) -> Piece {
        let line = self.text[..at.start].matches('\n').count() + 1;
        Piece { place: format!("{}:{line}", self.path.display()), text: text.into() }
    }

    /// The text of the element at this range, without its markup.
    fn plain(&self, element: &Range<usize>) -> String {
        let inside = self.events().filter(|(_, at)| element.contains(&at.start));
        inside
            .filter_map(|(event, _)| match event {
                Event::Text(text) | Event::Code(text) => Some(text.into_string()),
                _ => None,
            })
            .collect()
    }

    /// Each code block, after its language.
    fn blocks(&self) -> Vec<(String, Piece)> {
        self.events()
            .filter_map(|(event, at)| {
                let language = match event {
                    Event::Start(Tag::CodeBlock(CodeBlockKind::Fenced(language))) => language.into_string(),
                    Event::Start(Tag::CodeBlock(CodeBlockKind::Indented)) => String::new(),
                    _ => return None,
                };
                Some((language, self.piece(&at, self.plain(&at))))
            })
            .collect()
    }

    /// The code inside sentences and tables.
    fn spans(&self) -> Vec<Piece> {
        self.events()
            .filter_map(|(event, at)| match event {
                Event::Code(code) => Some(self.piece(&at, code)),
                _ => None,
            })
            .collect()
    }
}

/// Checks every piece before it fails, so that one run names all that is wrong.
#[track_caller]
fn assert_each(pieces: &[Piece], check: impl Fn(&str) -> anyhow::Result<()>) {
    assert!(!pieces.is_empty(), "there is nothing to check");
    let failure = |piece: &Piece| Some(format!("{}: {:#}", piece.place, check(&piece.text).err()?));
    let failures: Vec<_> = pieces.iter().filter_map(failure).collect();
    assert!(failures.is_empty(), "\n{}", failures.join("\n"));
}

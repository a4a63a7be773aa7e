//! What the manual points at exists.

use std::path::Path;

use anyhow::{Result, ensure};
use pulldown_cmark::{Event, Tag};
use regex::Regex;

use super::{Page, Piece, assert_each, pages};
use crate::support::repository;

/// The links and images of a page that stay in the repository, each as `path#anchor`.
fn links(page: &Page) -> Vec<Piece> {
    let destinations = page.events().filter_map(|(event, at)| match event {
        Event::Start(Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. }) => Some((dest_url, at)),
        _ => None,
    });
    destinations
        .filter(|(url, _)| !url.starts_with("https://"))
        .map(|(url, at)| {
            let (file, anchor) = url.split_once('#').unwrap_or((&url, ""));
            let path = if file.is_empty() { page.path.clone() } else { page.path.with_file_name(file) };
            page.piece(&at, format!("{}#{anchor}", path.display()))
        })
        .collect()
}

/// The anchors that GitHub gives to a page's headings.
fn anchors(page: &Page) -> Vec<String> {
    let headings = page.events().filter(|(event, _)| matches!(event, Event::Start(Tag::Heading { .. })));
    let dropped = |letter: char| !letter.is_alphanumeric() && !"-_".contains(letter);
    headings.map(|(_, at)| page.plain(&at).to_lowercase().replace(' ', "-").replace(dropped, "")).collect()
}

fn follow(link: &str) -> Result<()> {
    let (path, anchor) = link.rsplit_once('#').unwrap();
    ensure!(Path::new(path).exists(), "there is no {path}");
    let has_anchor = || anchors(&Page::read(path.into())).iter().any(|it| it == anchor);
    ensure!(anchor.is_empty() || has_anchor(), "{path} has no heading for #{anchor}");
    Ok(())
}

#[test]
fn every_link_leads_to_a_file_and_a_heading() {
    assert_each(&pages().iter().flat_map(links).collect::<Vec<_>>(), follow);
}

#[test]
fn the_readme_links_to_every_page() {
    let readme = Page::read(repository("README.md"));
    let links = links(&readme);
    for page in pages().iter().filter(|page| page.path != readme.path) {
        let whole_page = format!("{}#", page.path.display());
        assert!(links.iter().any(|link| link.text == whole_page), "no link to {}", page.path.display());
    }
}

#[test]
fn every_file_that_is_named_exists() {
    // The architecture page names source files from `src/`.
    let file =
        r"^((src|tests|testbed|benches|config|crds|scripts|docs|\.ci)/[-a-z0-9_./]*|[a-z_/]+/[a-z_]+\.rs)$";
    let file = Regex::new(file).unwrap();
    let named: Vec<_> =
        pages().iter().flat_map(Page::spans).filter(|span| file.is_match(&span.text)).collect();
    assert_each(&named, |path| {
        ensure!(repository(path).exists() || repository("src").join(path).exists(), "there is no {path}");
        Ok(())
    });
}

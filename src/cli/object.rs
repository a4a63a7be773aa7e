//! The object that a command line names, as kubectl would find it.

use anyhow::anyhow;
use clap::{Args, error::ErrorKind};

use super::{output::printable, session::Session};
use crate::{
    api::{Key, Resource},
    compile::{Catalog, closest},
};

#[derive(Args)]
pub struct Object {
    /// The object, as kubectl names it: secret/db, cm db, gateways.gateway.networking.k8s.io/edge
    #[arg(value_name = "KIND/NAME", num_args = 1..=2)]
    pub object: Vec<String>,
}

/// A kind and a name that have yet to be looked up.
pub struct Typed<'a> {
    kind: &'a str,
    name: &'a str,
}

impl Object {
    pub fn parse(&self) -> Result<Typed<'_>, clap::Error> {
        let parts = match self.object.as_slice() {
            [both] => both.split_once('/'),
            [kind, name] => Some((kind.as_str(), name.as_str())),
            _ => None,
        };
        let parts =
            parts.filter(|(kind, name)| [kind, name].iter().all(|it| !it.is_empty() && !it.contains('/')));
        let usage = "name one object as KIND/NAME, such as secret/db, and its namespace with -n\n";
        parts
            .map(|(kind, name)| Typed { kind, name })
            .ok_or_else(|| clap::Error::raw(ErrorKind::InvalidValue, usage))
    }
}

impl Typed<'_> {
    /// As with kubectl, a name that several groups share means the first in discovery's order.
    pub fn resolve(&self, session: &Session, catalog: &Catalog) -> anyhow::Result<(Resource, Key)> {
        let typed = self.kind.to_lowercase();
        let (word, place) =
            typed.split_once('.').map_or((&*typed, None), |(word, place)| (word, Some(place)));
        let is_there = |it: &Resource| {
            place.is_none_or(|place| {
                place == it.kind.group() || place == format!("{}.{}", it.version, it.kind.group())
            })
        };
        // The start of a group will do too: `storageclass.storage`.
        let is_near = |it: &Resource| {
            place.is_some_and(|place| !place.is_empty() && it.kind.group().starts_with(place))
        };
        let found = called(word, catalog, is_there).or_else(|| called(word, catalog, is_near));
        let resource = found.ok_or_else(|| self.unknown(word, catalog))?;
        let namespace = if resource.namespaced { &session.namespace } else { "" };
        Ok((resource, Key::new(resource.kind, namespace, self.name)))
    }

    fn unknown(&self, word: &str, catalog: &Catalog) -> anyhow::Error {
        let meant = closest(word, catalog.served.iter().map(|served| served.resource.kind.name()));
        let advice =
            match meant.and_then(|name| catalog.served.iter().find(|it| it.resource.kind.name() == name)) {
                Some(meant) => format!("did you mean `{}`?", meant.resource.kind.to_string().to_lowercase()),
                None => "`kubectl api-resources` lists those that it does".to_owned(),
            };
        anyhow!("the cluster serves no kind `{}`; {advice}", printable(self.kind))
    }
}

/// The first of the `eligible` resources with this plural or kind, or else with this short name.
fn called(word: &str, catalog: &Catalog, eligible: impl Fn(&Resource) -> bool) -> Option<Resource> {
    let all = || catalog.served.iter().filter(|it| eligible(&it.resource));
    let in_full =
        all().find(|it| it.resource.plural == word || it.resource.kind.name().eq_ignore_ascii_case(word));
    in_full
        .or_else(|| all().find(|it| it.short_names.iter().any(|short| short == word)))
        .map(|it| it.resource)
}

//! The object that a command line names, as kubectl would find it.

use anyhow::anyhow;
use clap::{Args, error::ErrorKind};

use super::{output::printable, session::Session};
use crate::{
    api::{Key, Resource},
    compile::{Catalog, Served, closest},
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
        let is_there = |served: &&Served| {
            let (group, version) = (served.resource.kind.group(), &served.resource.version);
            place.is_none_or(|place| place == group || place == format!("{version}.{group}"))
        };
        let mut candidates = catalog.served.iter().filter(is_there);
        let is_called =
            |it: &&Served| it.resource.plural == word || it.resource.kind.name().eq_ignore_ascii_case(word);
        let found = candidates.clone().find(is_called);
        let found = found.or_else(|| candidates.find(|it| it.short_names.iter().any(|short| short == word)));
        let resource = found.ok_or_else(|| self.unknown(word, catalog))?.resource;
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

//! DOT and Mermaid. Nodes are numbered, so a name only ever stands in an escaped label.

use itertools::Itertools;

use super::{Graph, Node};
use crate::{
    cli::output::{Named, State, printable},
    decide::Resolution,
};

struct Look {
    /// Also said in the label, so that colour is never the only sign.
    word: &'static str,
    fill: &'static str,
    stroke: &'static str,
}

const PLAIN: Look = Look { word: "", fill: "#f6f8fa", stroke: "#8c959f" };
const PROTECTED: Look = Look { word: "protected", fill: "#dafbe1", stroke: "#1a7f37" };
const HELD: Look = Look { word: "held", fill: "#fff1c2", stroke: "#9a6700" };
const TERMINATING: Look = Look { word: "terminating", fill: "#eaeef2", stroke: "#57606a" };
const MISSING: Look = Look { word: "missing", fill: "#ffebe9", stroke: "#cf222e" };

struct Arrow {
    from: usize,
    to: usize,
    label: String,
    /// It holds nothing.
    dashed: bool,
}

impl Node {
    fn look(&self) -> Look {
        match self.state {
            _ if self.missing => MISSING,
            Some(State::Protected) => PROTECTED,
            Some(State::Held) => HELD,
            Some(State::Terminating) => TERMINATING,
            Some(State::Unprotected) | None => PLAIN,
        }
    }

    fn label(&self) -> [String; 2] {
        let (Named(key), word) = (&self.object, self.look().word);
        let kind = if word.is_empty() {
            key.kind.name().to_owned()
        } else {
            format!("{} ({word})", key.kind.name())
        };
        let slash = if key.namespace.is_empty() { "" } else { "/" };
        [kind, printable(format_args!("{}{slash}{}", key.namespace, key.name))]
    }
}

impl Graph {
    /// One for each pair of objects and field, however many policies find it.
    fn arrows(&self) -> impl Iterator<Item = Arrow> {
        let number = |object: &Named| self.nodes.partition_point(|node| node.object < *object);
        let edges = self
            .edges
            .iter()
            .dedup_by(|a, b| (&a.referrer, &a.target, &a.field) == (&b.referrer, &b.target, &b.field));
        edges.map(move |edge| Arrow {
            from: number(&edge.referrer),
            to: number(&edge.target),
            label: printable(&edge.field)
                + if edge.resolution == Resolution::Ignored { " (ignored)" } else { "" },
            dashed: edge.resolution != Resolution::Found,
        })
    }

    pub(super) fn dot(&self) -> String {
        // Graphviz also reads HTML entities in a quoted string.
        let escape = |text: &str| text.replace('\\', r"\\").replace('"', "\\\"").replace('&', "&amp;");
        let head = [
            "digraph references {",
            "  graph [rankdir=LR, nodesep=0.5]",
            r#"  node [shape=box, style="rounded,filled", fontname=Helvetica, fontsize=11, margin="0.15,0.08"]"#,
            r##"  edge [fontname=Helvetica, fontsize=9, color="#57606a", fontcolor="#57606a"]"##,
        ];
        let nodes = self.nodes.iter().enumerate().map(|(number, node)| {
            let (Look { fill, stroke, .. }, label) =
                (node.look(), node.label().map(|it| escape(&it)).join(r"\n"));
            format!(r#"  n{number} [label="{label}", fillcolor="{fill}", color="{stroke}"]"#)
        });
        let arrows = self.arrows().map(|Arrow { from, to, label, dashed }| {
            format!(
                r#"  n{from} -> n{to} [label="{}"{}]"#,
                escape(&label),
                if dashed { ", style=dashed" } else { "" }
            )
        });
        head.map(String::from).into_iter().chain(nodes).chain(arrows).join("\n") + "\n}\n"
    }

    pub(super) fn mermaid(&self) -> String {
        // A label is read as Markdown and as HTML, and only an entity code is text in both.
        let escape = |text: &str| {
            let is_plain = |c: char| c.is_alphanumeric() || " -./()[]".contains(c);
            text.chars()
                .map(|c| if is_plain(c) { c.to_string() } else { format!("#{};", u32::from(c)) })
                .join("")
        };
        let nodes = self.nodes.iter().enumerate().map(|(number, node)| {
            let class =
                Some(node.look().word).filter(|word| !word.is_empty()).map(|word| format!(":::{word}"));
            format!(
                r#"  n{number}["{}"]{}"#,
                node.label().map(|it| escape(&it)).join("<br>"),
                class.unwrap_or_default()
            )
        });
        let arrows = self.arrows().map(|Arrow { from, to, label, dashed }| {
            format!(r#"  n{from} {}|"{}"| n{to}"#, if dashed { "-.->" } else { "-->" }, escape(&label))
        });
        let classes = [PROTECTED, HELD, TERMINATING, MISSING].map(|Look { word, fill, stroke }| {
            format!("  classDef {word} fill:{fill},stroke:{stroke},color:#000")
        });
        ["flowchart LR".to_owned()].into_iter().chain(nodes).chain(arrows).chain(classes).join("\n") + "\n"
    }
}

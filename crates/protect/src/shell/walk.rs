//! Walks the parser's tree, and keeps track of the shell's directory and variables.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::rc::Rc;

use rable::{ListItem, ListOperator, Node, NodeKind};

use super::{COMMANDS, Command, DEPTH, LINE_BYTES, Redirect, Script, Unread, Word};

/// All the text that reading one line may parse or make. Variables and `eval` can multiply it.
const WORK_BYTES: usize = 32 * LINE_BYTES;

/// The state of one shell. A subshell gets a copy.
#[derive(Clone, Default)]
pub(super) struct Scope {
    pub directory: Option<PathBuf>,
    /// Where `cd -` leads.
    pub previous: Option<PathBuf>,
    /// Where `popd` leads.
    pub pushed: Vec<Option<PathBuf>>,
    pub variables: BTreeMap<String, Word>,
    pub exported: BTreeSet<String>,
    pub functions: BTreeMap<String, Rc<Node>>,
}

impl Scope {
    /// The editor's shell has an environment of its own, so little of this process's holds there.
    pub fn value(&self, name: &str) -> Option<String> {
        match (self.variables.get(name), name) {
            (Some(word), _) => word.literal().map(str::to_owned),
            (None, "PWD") => Some(self.directory.as_ref()?.to_str()?.to_owned()),
            (None, "HOME") => std::env::var("HOME").ok(),
            (None, _) => None,
        }
    }

    /// Forgets whatever differs in a shell that took another branch.
    fn merge(&mut self, other: Self) {
        if self.directory != other.directory {
            self.directory = None;
        }
        for (name, word) in &mut self.variables {
            if other.variables.get(name) != Some(word) {
                *word = Word::UNKNOWN;
            }
        }
        for name in other.variables.into_keys() {
            self.variables.entry(name).or_insert(Word::UNKNOWN);
        }
    }
}

#[derive(Default)]
pub(super) struct Reader {
    pub script: Script,
    depth: usize,
    work: usize,
}

impl Reader {
    pub fn read(line: &str, directory: PathBuf) -> Script {
        let mut reader = Self::default();
        let mut scope = Scope {
            directory: Some(directory),
            ..Scope::default()
        };
        reader.text(Some(line), &mut scope);
        reader.script
    }

    pub fn note(&mut self, cause: Unread) {
        if !self.script.unread.contains(&cause) {
            self.script.unread.push(cause);
        }
    }

    /// Counts work, and says whether reading may go on.
    pub fn spend(&mut self, bytes: usize) -> bool {
        self.work += bytes + 16;
        let has_room =
            self.work <= WORK_BYTES && self.depth < DEPTH && self.script.commands.len() < COMMANDS;
        if !has_room {
            self.note(Unread::Limit);
        }
        has_room
    }

    /// Reads text that a shell runs, which is `None` if it is unknown.
    pub fn text(&mut self, text: Option<&str>, scope: &mut Scope) {
        let Some(text) = text else {
            return self.note(Unread::Computed);
        };
        if text.len() > LINE_BYTES || !self.spend(text.len()) || is_too_deep(text) {
            return self.note(Unread::Limit);
        }
        match rable::parse(text, true) {
            Ok(nodes) => nodes.iter().for_each(|node| self.node(node, scope)),
            Err(_) => self.note(Unread::Syntax),
        }
    }

    pub fn node(&mut self, node: &Node, scope: &mut Scope) {
        if self.spend(0) {
            self.depth += 1;
            self.enter(&node.kind, scope);
            self.depth -= 1;
        }
    }

    fn enter(&mut self, kind: &NodeKind, scope: &mut Scope) {
        match kind {
            NodeKind::Command {
                assignments,
                words,
                redirects,
            } => {
                self.simple(assignments, words, redirects, scope);
            }
            NodeKind::List { items } => self.list(items, scope),
            NodeKind::Pipeline { commands, .. } => {
                for command in commands {
                    self.node(command, &mut scope.clone());
                }
            }
            NodeKind::Subshell { body, redirects } => {
                self.simple(&[], &[], redirects, scope);
                self.node(body, &mut scope.clone());
            }
            NodeKind::BraceGroup { body, redirects }
            | NodeKind::ConditionalExpr { body, redirects } => {
                self.simple(&[], &[], redirects, scope);
                self.node(body, scope);
            }
            NodeKind::If {
                condition,
                then_body,
                else_body,
                redirects,
            } => {
                self.simple(&[], &[], redirects, scope);
                self.node(condition, scope);
                let mut taken = scope.clone();
                self.node(then_body, &mut taken);
                if let Some(body) = else_body {
                    self.node(body, scope);
                }
                scope.merge(taken);
            }
            NodeKind::While {
                condition,
                body,
                redirects,
            }
            | NodeKind::Until {
                condition,
                body,
                redirects,
            } => {
                self.simple(&[], &[], redirects, scope);
                self.node(condition, scope);
                self.perhaps(body, scope);
            }
            NodeKind::For {
                var,
                words,
                body,
                redirects,
            }
            | NodeKind::Select {
                var,
                words,
                body,
                redirects,
            } => {
                self.simple(&[], &[], redirects, scope);
                for value in self.loop_values(words.as_deref(), scope) {
                    scope.variables.insert(var.clone(), value);
                    self.node(body, scope);
                }
            }
            NodeKind::ForArith {
                body, redirects, ..
            } => {
                self.simple(&[], &[], redirects, scope);
                self.perhaps(body, scope);
            }
            NodeKind::Case {
                word,
                patterns,
                redirects,
            } => {
                self.simple(&[], &[], redirects, scope);
                self.words(word, scope, false);
                for body in patterns.iter().filter_map(|case| case.body.as_ref()) {
                    self.perhaps(body, scope);
                }
            }
            NodeKind::Function { name, body } => {
                scope.functions.insert(name.clone(), Rc::new(*body.clone()));
            }
            NodeKind::Coproc { command, .. } => self.node(command, &mut scope.clone()),
            NodeKind::Negation { pipeline: inner }
            | NodeKind::Time {
                pipeline: inner, ..
            }
            | NodeKind::UnaryTest { operand: inner, .. }
            | NodeKind::CondNot { operand: inner }
            | NodeKind::CondParen { inner } => self.node(inner, scope),
            NodeKind::BinaryTest { left, right, .. }
            | NodeKind::CondAnd { left, right }
            | NodeKind::CondOr { left, right } => {
                self.node(left, scope);
                self.node(right, scope);
            }
            NodeKind::CondTerm { value: text, .. }
            | NodeKind::ArithmeticCommand {
                raw_content: text, ..
            } => {
                self.note_substitution_in(text);
            }
            _ => {}
        }
    }

    /// Reads what may or may not run.
    fn perhaps(&mut self, node: &Node, scope: &mut Scope) {
        let mut taken = scope.clone();
        self.node(node, &mut taken);
        scope.merge(taken);
    }

    /// Commands are taken to succeed, so what follows `||` is the exception.
    fn list(&mut self, items: &[ListItem], scope: &mut Scope) {
        let mut before = None;
        for item in items {
            if item.operator == Some(ListOperator::Background) {
                let first = self.script.commands.len();
                self.node(&item.command, &mut scope.clone());
                for command in self.script.commands.iter_mut().skip(first) {
                    command.is_background = true;
                }
            } else if before == Some(ListOperator::Or) {
                self.perhaps(&item.command, scope);
            } else {
                self.node(&item.command, scope);
            }
            before = item.operator;
        }
    }

    fn loop_values(&mut self, words: Option<&[Node]>, scope: &Scope) -> Vec<Word> {
        let Some(words) = words else {
            return vec![Word::UNKNOWN];
        };
        let mut values = Vec::new();
        for word in self.all_words(words, scope) {
            match word.expand(scope.directory.as_deref()) {
                Some(names) => values.extend(names.into_iter().map(Word::Literal)),
                None => values.push(Word::UNKNOWN),
            }
        }
        values
    }

    fn all_words(&mut self, nodes: &[Node], scope: &Scope) -> Vec<Word> {
        let mut words = Vec::new();
        for node in nodes {
            if self.spend(0) {
                words.extend(self.words(node, scope, true));
            } else {
                words.push(Word::UNKNOWN);
            }
        }
        words
    }

    fn simple(&mut self, assigned: &[Node], words: &[Node], redirects: &[Node], scope: &mut Scope) {
        let mut command = Command {
            words: self.all_words(words, scope),
            directory: scope.directory.clone(),
            ..Command::default()
        };
        for name in &scope.exported {
            let value = scope.variables.get(name).cloned().unwrap_or(Word::UNKNOWN);
            self.spend(value.known_start().0.len());
            command.assignments.insert(name.clone(), value);
        }
        for node in assigned {
            let word = self.words(node, scope, false).pop();
            let assignment = word.as_ref().and_then(Word::assignment);
            if words.is_empty() {
                scope.variables.extend(assignment);
            } else {
                command.assignments.extend(assignment);
            }
        }
        for node in redirects {
            command.redirects.extend(self.redirect(node, scope));
        }
        self.run(command, scope);
    }

    fn redirect(&mut self, node: &Node, scope: &Scope) -> Option<Redirect> {
        let (op, target) = match &node.kind {
            NodeKind::Redirect { op, target, .. } => (op.as_str(), target),
            NodeKind::HereDoc {
                content, quoted, ..
            } => {
                if *quoted || !content.contains(['$', '`', '\\']) {
                    return Some(Redirect::Text(Word::Literal(content.clone())));
                }
                self.note_substitution_in(content);
                return Some(Redirect::Text(Word::UNKNOWN));
            }
            _ => return None,
        };
        let target = self.words(target, scope, false).pop()?;
        let is_descriptor = |text: &str| text.chars().all(|c| c.is_ascii_digit() || c == '-');
        match op {
            "<" => Some(Redirect::Read(target)),
            "<<<" => Some(Redirect::Text(target)),
            ">>" | "&>>" | "<>" => Some(Redirect::Append(target)),
            ">&" if target.literal().is_none_or(is_descriptor) => None,
            ">" | ">|" | "&>" | ">&" => Some(Redirect::Overwrite(target)),
            _ => None,
        }
    }
}

/// Deep brackets are what makes the parser slow. This count is rough, since it ignores quotes.
fn is_too_deep(text: &str) -> bool {
    let mut depth = 0_usize;
    text.bytes().any(|byte| {
        match byte {
            b'(' | b'{' => depth += 1,
            b')' | b'}' => depth = depth.saturating_sub(1),
            _ => {}
        }
        depth > DEPTH
    })
}

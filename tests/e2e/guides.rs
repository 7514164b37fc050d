//! Follows each guide, at a terminal, and compares what is printed with what the guide shows.
//!
//! A `console` block has commands after `$`, or after `NAME$` for another machine, each with some
//! of its output. A `toml` block is added to the file that its first line names. A comment sets the
//! scene or plays an agent, and a `text` block after it has some of what that agent is told.

use std::collections::BTreeMap;
use std::fs;
use std::path::PathBuf;

use crate::support::*;

const SERVER: &str = "https://leasehold.example.com";
const LINK: &str = "https://leasehold.example.com/join#…";

struct Reader {
    server: Sandbox,
    /// By the name before the prompt. The reader's own has none.
    machines: BTreeMap<String, Sandbox>,
    daemons: Vec<Daemon>,
    places: BTreeMap<String, PathBuf>,
    link: String,
    told: String,
    faults: Vec<String>,
}

/// Ids, lengths of time and spacing differ from run to run.
fn steady(line: &str) -> String {
    let mut text = String::new();
    for part in line.split_inclusive(|it: char| !it.is_ascii_alphanumeric()) {
        let word = part.trim_end_matches(|it: char| !it.is_ascii_alphanumeric());
        let is_id = word.len() >= 6 && word.chars().all(|it| it.is_ascii_hexdigit());
        let is_time = word
            .strip_suffix(['s', 'm', 'h'])
            .is_some_and(|it| it.parse::<u32>().is_ok());
        text += if is_id {
            "ID"
        } else if is_time {
            "TIME"
        } else {
            word
        };
        text += &part[word.len()..];
    }
    Vec::from_iter(text.split_whitespace())
        .join(" ")
        .replace("TIME TIME", "TIME")
}

/// `…` stands for any text.
fn is_like(shown: &str, actual: &str) -> bool {
    let Some((start, rest)) = shown.split_once('…') else {
        return shown == actual;
    };
    let Some(actual) = actual.strip_prefix(start) else {
        return false;
    };
    (0..=actual.len())
        .filter_map(|at| actual.get(at..))
        .any(|tail| is_like(rest, tail))
}

impl Reader {
    fn new() -> Self {
        let own = Sandbox::new();
        commit(
            &own.checkout,
            "cart.py",
            "def total(items):\n    return sum(items)\n",
        );
        git(&own.base, &["clone", "-q", "--bare", "shop", "origin.git"]);
        git(&own.checkout, &["remote", "add", "origin", "../origin.git"]);
        git(&own.checkout, &["push", "-qu", "origin", "main"]);
        Self {
            server: Sandbox::new(),
            machines: BTreeMap::from([(String::new(), own)]),
            daemons: Vec::new(),
            places: BTreeMap::new(),
            link: String::new(),
            told: String::new(),
            faults: Vec::new(),
        }
    }

    fn own(&self) -> &Sandbox {
        &self.machines[""]
    }

    fn machine(&mut self, name: &str) -> &Sandbox {
        let origin = self.own().base.join("origin.git");
        self.machines.entry(name.to_owned()).or_insert_with(|| {
            let machine = Sandbox::new();
            fs::remove_dir_all(&machine.checkout).unwrap();
            git(
                &machine.base,
                &["clone", "-q", origin.to_str().unwrap(), "shop"],
            );
            machine
        })
    }

    fn compare(&mut self, deed: &str, shown: &[&str], actual: &str) {
        let mut lines = actual.lines().map(steady);
        let mut shown = shown.iter().filter(|line| !line.trim().is_empty());
        if let Some(missing) = shown.find(|line| !lines.any(|it| is_like(&steady(line), &it))) {
            self.faults
                .push(format!("{deed}\nlacks: {missing}\nin:\n{actual}"));
        }
    }

    fn run(&mut self, name: &str, typed: &str, shown: &[&str]) {
        let mut line = typed.replace(LINK, &self.link);
        if line.contains(SERVER) {
            line = line.replace(SERVER, &self.server.url());
            let secret = self.server.local().root_secret().unwrap();
            fs::write(self.own().base.join("leasehold.secret"), secret).unwrap();
        }
        let machine = self.machine(name);
        if let Some(line) = line.strip_suffix(" &") {
            let words = Vec::from_iter(line.split(' ').skip(1));
            let daemon = Daemon::start(&mut machine.command(&words));
            machine.await_online(1);
            return self.daemons.push(daemon);
        }
        let mut terminal = machine.at_terminal(&line);
        terminal
            .envs([("NO_COLOR", "1"), ("TERM", "dumb"), ("USER", "you")])
            .env("HOME", &machine.base);
        for role in ["AUTHOR", "COMMITTER"] {
            terminal.env(format!("GIT_{role}_NAME"), "test");
            terminal.env(format!("GIT_{role}_EMAIL"), "test@example.invalid");
        }
        let ran = Finished::of(&mut terminal);
        if ran.code != 0 && shown.is_empty() {
            self.faults
                .push(format!("{typed}\nfails with:\n{}", ran.stdout));
        }
        self.note_secrets(&ran.stdout);
        let url = self
            .server
            .local()
            .find()
            .unwrap()
            .map(|running| running.url());
        self.compare(
            typed,
            shown,
            &ran.stdout.replace(url.as_deref().unwrap_or(SERVER), SERVER),
        );
    }

    /// The reader passes an invitation to a teammate, and a new key to CI.
    fn note_secrets(&mut self, printed: &str) {
        for word in printed
            .split_whitespace()
            .map(|word| word.trim_matches('\''))
        {
            if word.contains("/join#") {
                self.link = word.to_owned();
            } else if word.starts_with("lh1.") {
                self.machine("ci");
                let ci = self
                    .machines
                    .remove("ci")
                    .unwrap()
                    .using(&self.server.url(), word);
                self.machines.insert("ci".to_owned(), ci);
            }
        }
    }

    fn direct(&mut self, comment: &str) {
        let (deed, text) = comment.split_once(": ").unwrap_or((comment, ""));
        let words = Vec::from_iter(deed.split(' '));
        let own = &self.machines[""];
        let agent = own.conversation(self.places.get(words[0]).unwrap_or(&own.checkout), words[0]);
        match words[..] {
            ["team"] => {
                self.run(
                    "",
                    &format!("leasehold admin bootstrap {SERVER} < ~/leasehold.secret"),
                    &[],
                );
                self.run("", &format!("leasehold init claude --server {SERVER}"), &[]);
                self.run("", "git add -A && git commit -qm Set && git push -q", &[]);
            }
            [name, "works", "in", folder] => {
                drop(self.places.insert(name.to_owned(), own.base.join(folder)))
            }
            [_, "edits", file] => {
                self.told = agent.writes_file(file, &text.replace("\\n", "\n")).said
            }
            [_, "runs"] => self.told = agent.runs_line(text).said,
            [_, "ends", "its", "turn"] => agent.end_turn(),
            _ => panic!("no such direction: {comment}"),
        }
    }

    fn block(&mut self, language: &str, lines: &[&str]) {
        let prompt = |line: &str| {
            line.split_once("$ ")
                .is_some_and(|(name, _)| name.chars().all(char::is_lowercase))
        };
        match language {
            "console" => {
                for step in lines.chunk_by(|_, next| !prompt(next)) {
                    let (name, typed) = step[0].split_once("$ ").unwrap();
                    self.run(name, typed, &step[1..]);
                }
            }
            "toml" => {
                let file = self.own().checkout.join(lines[0].trim_start_matches("# "));
                let before = fs::read_to_string(&file).unwrap_or_default();
                fs::write(file, before + &lines.join("\n") + "\n").unwrap();
            }
            "text" => self.compare("an agent's news", lines, &self.told.clone()),
            _ => {}
        }
    }
}

fn follow(page: &str) {
    if !has_terminal() {
        return;
    }
    let text = fs::read_to_string(repository_root().join(page)).unwrap();
    assert!(text.contains("```console"));
    let (mut reader, mut lines) = (Reader::new(), text.lines());
    while let Some(line) = lines.next() {
        if let Some(comment) = line.strip_prefix("<!-- ") {
            reader.direct(comment.trim_end_matches(" -->"));
        } else if let Some(language) = line.strip_prefix("```") {
            reader.block(
                language,
                &Vec::from_iter(lines.by_ref().take_while(|line| *line != "```")),
            );
        }
    }
    assert!(reader.faults.is_empty(), "{}", reader.faults.join("\n\n"));
}

#[test]
fn the_readme() {
    follow("README.md");
}

#[test]
fn one_checkout() {
    follow("docs/guides/one-checkout.md");
}

#[test]
fn worktrees() {
    follow("docs/guides/worktrees.md");
}

#[test]
fn sharing() {
    follow("docs/guides/sharing.md");
}

#[test]
fn team() {
    follow("docs/guides/team.md");
}

#[test]
fn ci() {
    follow("docs/guides/ci.md");
}

#[test]
fn a_wrong_line_is_noticed() {
    assert!(is_like(
        &steady("… holds a.rs for 10m, id 583edfde"),
        &steady("bo holds  a.rs for 9m 59s, id 00aa11bb")
    ));
    assert!(!is_like(&steady("0 conflicts…"), &steady("1 conflicts.")));
}

#[test]
fn every_link_in_the_manual_leads_somewhere() {
    let root = repository_root();
    let mut broken = Vec::new();
    for page in git(root, &["ls-files", "*.md", ":!tests/fixtures/*/*"]).lines() {
        let text = fs::read_to_string(root.join(page)).unwrap();
        let targets = text
            .split("](")
            .skip(1)
            .filter_map(|rest| Some(rest.split_once(')')?.0));
        for target in targets.filter(|target| !target.contains("://")) {
            let (file, anchor) = target.split_once('#').unwrap_or((target, ""));
            let file = if file.is_empty() {
                root.join(page)
            } else {
                root.join(page).parent().unwrap().join(file)
            };
            let slug = |heading: &str| {
                let kept = heading
                    .trim_start_matches('#')
                    .trim()
                    .to_lowercase()
                    .replace(' ', "-");
                kept.replace(|it: char| !it.is_alphanumeric() && !"-_".contains(it), "")
            };
            let has_anchor = |text: String| {
                text.lines()
                    .any(|line| line.starts_with('#') && slug(line) == anchor)
            };
            if !file.exists()
                || !anchor.is_empty() && !fs::read_to_string(file).is_ok_and(has_anchor)
            {
                broken.push(format!("{page}: {target}"));
            }
        }
    }
    assert_eq!(broken, [""; 0]);
}

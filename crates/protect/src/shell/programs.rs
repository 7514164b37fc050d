//! The programs that change a shell's state, or that start another command.

use leasehold_client::checkout;
use leasehold_client::settings::RUN_VARIABLE;

use super::arguments::is_among;
use super::walk::{Reader, Scope};
use super::{Arguments, Command, GitCall, Redirect, Unread, Word, folder};

const SHELLS: &str = "sh bash dash ash ksh zsh";

/// The programs that run their operands as a command, each with its options that take a value.
const WRAPPERS: [(&str, &str); 12] = [
    ("builtin", ""),
    ("command", ""),
    ("doas", "-u -C"),
    ("env", "-u --unset -C --chdir -S --split-string"),
    ("exec", "-a"),
    ("nice", "-n --adjustment"),
    ("nohup", ""),
    ("stdbuf", "-i -o -e"),
    (
        "sudo",
        "-u --user -g --group -D --chdir -C -h -p -r -t -T -U",
    ),
    ("time", "-f --format -o --output"),
    ("timeout", "-k --kill-after -s --signal"),
    ("xargs", "-a -d -E -I -L -n -P -s --max-args --max-procs"),
];

impl Reader {
    /// Notes a command, or else the commands that it comes to.
    pub(super) fn run(&mut self, mut command: Command, scope: &mut Scope) {
        while self.spend(command.words.len()) && unwrap(&mut command) {}
        if command.words.is_empty() {
            return self.note_redirects(&command);
        }
        let program = command.program().unwrap_or_default();
        if let Some(body) = scope.functions.get(program).cloned() {
            self.note_redirects(&command);
            return self.node(&body, scope);
        }
        match program {
            "" => self.note(Unread::Computed),
            "eval" => {
                self.note_redirects(&command);
                let words: Option<Vec<_>> = command.arguments().iter().map(Word::literal).collect();
                return self.text(words.map(|words| words.join(" ")).as_deref(), scope);
            }
            "source" | "." => self.note(Unread::ScriptFile),
            "cd" | "pushd" | "popd" => change_directory(&command, scope),
            "export" | "declare" | "local" | "readonly" | "unset" | "read" => {
                set_variables(&command, scope);
            }
            "git" => return self.git(command),
            _ if is_among(program, SHELLS) => return self.shell(command),
            _ => {}
        }
        self.script.commands.push(command);
    }

    /// A file is opened even if no program starts.
    fn note_redirects(&mut self, command: &Command) {
        let is_file = |redirect: &Redirect| !matches!(redirect, Redirect::Text(_));
        if command.redirects.iter().any(is_file) {
            self.script.commands.push(Command {
                words: Vec::new(),
                ..command.clone()
            });
        }
    }

    fn shell(&mut self, command: Command) {
        let arguments = Arguments::read_leading(command.arguments(), "-o -O --rcfile --init-file");
        if arguments.has("-n --version --help") {
            return self.script.commands.push(command);
        }
        let (text, parameters) = match (arguments.operands.split_first(), command.input()) {
            (Some(given), _) if arguments.has("-c") => given,
            (None, Some(input)) => (input, &[][..]),
            _ => {
                self.note(Unread::ScriptFile);
                return self.script.commands.push(command);
            }
        };
        self.note_redirects(&command);
        let mut scope = child_scope(&command);
        for (number, word) in parameters.iter().enumerate() {
            scope.variables.insert(number.to_string(), word.clone());
        }
        self.text(text.literal(), &mut scope);
    }

    /// Puts what an alias stands for in its place.
    fn git(&mut self, mut command: Command) {
        let mut seen = Vec::new();
        while let Some(call) = GitCall::of(&command)
            && !seen.contains(&call.subcommand)
            && let Some(alias) = call.alias()
        {
            if let Some(text) = alias.strip_prefix('!') {
                self.note_redirects(&command);
                let mut scope = child_scope(&command);
                scope.directory = call.directory.map(|at| checkout::root_of(&at).to_owned());
                let mut text = text.to_owned();
                for (number, word) in (1..).zip(call.arguments) {
                    text.push_str(&format!(" \"${{{number}}}\""));
                    scope.variables.insert(number.to_string(), word);
                }
                return self.text(Some(&text), &mut scope);
            }
            let at = command.words.len() - call.arguments.len() - 1;
            let words = shlex::split(&alias).unwrap_or_default();
            command
                .words
                .splice(at..=at, words.into_iter().map(Word::Literal));
            seen.push(call.subcommand);
        }
        self.script.commands.push(command);
    }
}

impl Command {
    fn input(&self) -> Option<&Word> {
        self.redirects
            .iter()
            .rev()
            .find_map(|redirect| match redirect {
                Redirect::Text(text) => Some(text),
                _ => None,
            })
    }

    /// What it prints, for the two commands that lines commonly use to find a folder.
    pub(super) fn foreseeable_output(&self) -> Option<String> {
        let words: Option<Vec<_>> = self.words.iter().map(Word::literal).collect();
        let directory = self.directory.as_deref()?;
        let printed = match words?.as_slice() {
            ["pwd"] => directory,
            ["git", "rev-parse", "--show-toplevel"] => checkout::root_of(directory),
            _ => return None,
        };
        printed.to_str().map(str::to_owned)
    }
}

/// The state of a shell that this command starts.
fn child_scope(command: &Command) -> Scope {
    Scope {
        directory: command.directory.clone(),
        variables: command.assignments.clone(),
        exported: command.assignments.keys().cloned().collect(),
        ..Scope::default()
    }
}

/// Takes one wrapper off the command, and says whether it had one.
fn unwrap(command: &mut Command) -> bool {
    let program = command.program();
    if program == Some("leasehold") {
        return unwrap_run(command);
    }
    let Some(&(wrapper, valued)) = WRAPPERS.iter().find(|(name, _)| Some(*name) == program) else {
        return false;
    };
    let arguments = Arguments::read_leading(command.arguments(), valued);
    let mut words = arguments.operands.clone();
    match wrapper {
        "command" if arguments.has("-v -V") => return false,
        "timeout" if !words.is_empty() => drop(words.remove(0)),
        "xargs" if !words.is_empty() => {
            let marks: Vec<_> = arguments.values("-I").filter_map(Word::literal).collect();
            for word in &mut words {
                if marks.iter().any(|mark| word.known_start().0.contains(mark)) {
                    *word = Word::UNKNOWN;
                }
            }
            words.extend(marks.is_empty().then_some(Word::UNKNOWN));
        }
        "env" if arguments.has("-S --split-string") => words = vec![Word::UNKNOWN],
        "env" | "sudo" => {
            let is_env = wrapper == "env";
            if is_env && arguments.has("-i --ignore-environment") {
                command.assignments.clear();
            }
            for name in arguments.values("-u --unset").filter(|_| is_env) {
                command.assignments.remove(name.known_start().0);
            }
            for word in arguments.values(if is_env { "-C --chdir" } else { "-D --chdir" }) {
                command.directory = folder(command.directory.as_deref(), word);
            }
            let assignments: Vec<_> = words.iter().map_while(Word::assignment).collect();
            words.drain(..assignments.len());
            command.assignments.extend(assignments);
        }
        _ => {}
    }
    command.words = words;
    true
}

/// `leasehold run`. With `--path` it first waits for those files, so who holds them now says nothing.
fn unwrap_run(command: &mut Command) -> bool {
    let valued = "--agent --path --device --lock -m --reason --ttl --wait --type --pool --any-of \
        --count --slots --scope";
    let arguments = Arguments::read(command.arguments(), valued);
    let is_run = arguments.separator == Some(1) && arguments.operands[0].literal() == Some("run");
    if !is_run || arguments.has("--path") {
        return false;
    }
    // The real variable lists the run's leases. Here it lists their names, for the command's rules.
    let names = arguments.values("--lock --pool").filter_map(Word::literal);
    let names = Vec::from_iter(command.variable(RUN_VARIABLE).into_iter().chain(names)).join(",");
    (command.assignments).insert(RUN_VARIABLE.to_owned(), Word::Literal(names));
    command.words = arguments.operands[1..].to_vec();
    true
}

fn change_directory(command: &Command, scope: &mut Scope) {
    let operands = Arguments::read_leading(command.arguments(), "").operands;
    let target = match (command.program(), operands.first()) {
        (Some("popd"), _) => scope.pushed.pop().flatten(),
        (_, Some(word)) if word.literal() == Some("-") => scope.previous.clone(),
        (_, Some(word)) => folder(scope.directory.as_deref(), word),
        (Some("cd"), None) => scope.value("HOME").map(Into::into),
        (_, None) => None,
    };
    if command.program() == Some("pushd") {
        scope.pushed.push(scope.directory.clone());
    }
    scope.previous = std::mem::replace(&mut scope.directory, target);
}

fn set_variables(command: &Command, scope: &mut Scope) {
    let program = command.program().unwrap_or_default();
    let arguments = Arguments::read_leading(command.arguments(), "");
    for word in &arguments.operands {
        let name = word.known_start().0.split('=').next().unwrap_or_default();
        scope.variables.extend(word.assignment());
        if program == "export" || arguments.has("-x") {
            scope.exported.insert(name.to_owned());
        } else if program == "read" {
            scope.variables.insert(name.to_owned(), Word::UNKNOWN);
        } else if program == "unset" {
            scope.variables.remove(name);
            scope.exported.remove(name);
        }
    }
}

//! Wires `leasehold guard` into git's pre-commit hook, beside whatever runs there already.

mod husky;
mod lefthook;
mod script;

use std::fs;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use leasehold_git::{Failure, Git, top_folder};
use script::GuardLine;

use super::files::{Files, real};
use super::launcher::{self, Launcher};
use super::{Action, Check, Step};

const HOOK: &str = "pre-commit";
/// The pre-commit framework rewrites its own hook at each install, and runs this one first.
const LEGACY: &str = "pre-commit.legacy";
const PURPOSE: &str = "git: commit guard";

/// Where git keeps the hooks of a checkout.
pub struct GitHooks {
    root: PathBuf,
    /// The folder that all worktrees share.
    common: PathBuf,
    /// Where git looks for hooks, with `core.hooksPath` applied.
    hooks: PathBuf,
}

impl GitHooks {
    /// `None` if `root` is a plain folder.
    pub fn open(root: &Path) -> Result<Option<Self>, String> {
        Self::open_with(root, Git::with_configured_hooks)
    }

    /// `git` makes the command to ask, with whatever environment it should have.
    pub fn open_with(root: &Path, git: impl Fn() -> Git) -> Result<Option<Self>, String> {
        if !root.join(".git").exists() {
            return Ok(None);
        }
        let ask = |question: &[&str]| {
            let asked = git().in_directory(root).arg("rev-parse").args(question);
            match asked.run() {
                Ok(path) => Ok(root.join(path.trim_end_matches(['\r', '\n']))),
                Err(Failure::NotRun(error)) => Err(format!("git cannot be run ({error})")),
                Err(Failure::Exited { complaint, .. }) => {
                    Err(format!("git says: {}", complaint.unwrap_or_default()))
                }
            }
        };
        Ok(Some(Self {
            root: real(root),
            common: real(&ask(&["--git-common-dir"])?),
            hooks: real(&ask(&["--git-path", "hooks"])?),
        }))
    }

    /// Husky 9 generates its folder `_`, whose hooks give their namesakes one folder up to `sh`.
    fn husky_script(&self) -> Option<PathBuf> {
        let is_husky = self.hooks.ends_with(".husky/_")
            || (self.hooks.ends_with("_") && self.hooks.join("h").exists());
        is_husky.then(|| self.hooks.with_file_name(HOOK))
    }

    /// Lefthook's settings file, if lefthook is what git runs.
    fn lefthook_file(&self) -> Option<PathBuf> {
        let hook = fs::read(self.hooks.join(HOOK)).ok()?;
        let mut files = lefthook::FILES.iter().map(|name| self.root.join(name));
        files.find(|path| script::is_lefthook(&hook) && path.is_file())
    }

    /// The script that git comes to run, and that no hook manager overwrites.
    fn script(&self) -> PathBuf {
        let is_framework = fs::read(self.hooks.join(HOOK))
            .is_ok_and(|hook| script::is_pre_commit_framework(&hook));
        self.husky_script()
            .unwrap_or_else(|| self.hooks.join(if is_framework { LEGACY } else { HOOK }))
    }

    fn is_shared(&self, script: &Path) -> bool {
        !script.starts_with(&self.root) && !script.starts_with(top_folder(&self.common))
    }

    fn line(&self, script: &Path) -> GuardLine {
        GuardLine::new(
            self.is_shared(&real(script)).then_some(&self.common),
            script.is_symlink(),
        )
    }

    /// The hook that git itself starts, if it is another than the guard's script and would not
    /// start.
    fn dead_entry(&self) -> Option<PathBuf> {
        Some(self.hooks.join(HOOK)).filter(|entry| *entry != self.script() && !is_executable(entry))
    }

    pub(super) fn add_guard(&self, files: &Files, launcher: &Launcher) -> Step {
        let path = self.script();
        if let Some(settings) = self.lefthook_file() {
            let command = GuardLine::new(None, false).text(launcher);
            let result = files.add(&settings, |text| {
                if lefthook::has_job(text) && !launcher.is_chosen {
                    return Ok(text.to_owned());
                }
                lefthook::add_job(text, &command)
            });
            // A line that is still in the hook itself would run the guard twice.
            let result = result.and_then(|action| self.unwire(&path, files).map(|_| action));
            return step(settings, result);
        }
        let mut result = self.wire(&path, files, launcher);
        if let Ok(action) = &result
            && self.husky_script().is_some()
            && !self.is_shared(&real(&path))
        {
            match husky::add(&path, files) {
                Ok(Action::Unchanged) => {}
                Ok(_) if *action == Action::Unchanged => result = Ok(Action::Updated),
                Ok(_) => {}
                Err(problem) => result = Err(format!("post-checkout beside it: {problem}")),
            }
        }
        let note = if self.dead_entry().is_some() {
            Some(
                "The guard will not run until your hook manager is installed in this checkout."
                    .to_owned(),
            )
        } else {
            let note = format!(
                "Other repositories may use {}; the guard runs only for this one.",
                real(&path).display()
            );
            (result.is_ok() && self.is_shared(&real(&path))).then_some(note)
        };
        Step {
            path,
            purpose: PURPOSE.to_owned(),
            result,
            note,
        }
    }

    fn wire(&self, path: &Path, files: &Files, launcher: &Launcher) -> Result<Action, String> {
        if self.hooks.exists() && !self.hooks.is_dir() {
            return Err("core.hooksPath is not a folder, so git runs no hooks".to_owned());
        }
        let line = self.line(path);
        let write = |script: &[u8]| {
            let action = files.write(path, script)?;
            files.change(|| make_executable(path)).map(|()| action)
        };
        let Some(present) = read(path)?.or_else(|| path.is_symlink().then(Vec::new)) else {
            return write(&line.insert(script::new(), launcher));
        };
        let runs =
            self.husky_script().is_some() || (is_executable(path) && script::is_shell(&present));
        if runs {
            let wired = line.insert(&present, launcher);
            let is_done =
                wired == present || (!launcher.is_chosen && line.program(&present).is_some());
            return if is_done {
                Ok(Action::Unchanged)
            } else {
                files.write(path, &wired)
            };
        }
        let rest = line.strip(&present);
        if rest == script::new() || script::is_wrapper(&rest) {
            return write(&line.insert(&present, launcher));
        }
        // A hook in another language cannot take the line, and one that is turned off must stay
        // off.
        let original = path.with_file_name(script::ORIGINAL);
        if read(&original)?.is_some_and(|earlier| earlier != present) {
            return Err(format!(
                "it would be moved to {}, which holds an earlier hook",
                script::ORIGINAL
            ));
        }
        let line = GuardLine::new(self.is_shared(path).then_some(&self.common), false);
        files.change(|| fs::rename(path, &original))?;
        write(&line.insert(&script::wrapper(&present), launcher))
            .map(|_| Action::Updated)
            .inspect_err(|_| {
                let _ = fs::rename(&original, path);
            })
    }

    /// Looks wherever the guard may be, since a hook manager may have come or gone.
    pub(super) fn remove_guard(&self, files: &Files) -> Vec<Step> {
        let mut paths: Vec<PathBuf> = self
            .husky_script()
            .into_iter()
            .chain([self.root.join(".husky").join(HOOK)])
            .collect();
        for folder in [&self.hooks, &self.common.join("hooks")] {
            paths.extend([folder.join(HOOK), folder.join(LEGACY)]);
        }
        paths.retain(|path| path.is_file());
        paths.sort();
        paths.dedup();
        let mut steps = Vec::new();
        for path in paths {
            let mut result = self.unwire(&path, files);
            if !self.is_shared(&real(&path)) {
                result = husky::remove(&path, files).and(result);
            }
            steps.push(step(path, result));
        }
        for path in lefthook::FILES.map(|name| self.root.join(name)) {
            let text = fs::read_to_string(&path).unwrap_or_default();
            let rest = lefthook::strip(&text);
            if rest != text {
                let result = files.write(&path, rest.as_bytes());
                steps.push(step(path, result));
            }
        }
        steps
    }

    fn unwire(&self, path: &Path, files: &Files) -> Result<Action, String> {
        let present = read(path)?.unwrap_or_default();
        let rest = self.line(path).strip(&present);
        let original = path.with_file_name(script::ORIGINAL);
        if rest == present {
            Ok(Action::Unchanged)
        } else if script::is_wrapper(&rest) && original.symlink_metadata().is_ok() {
            files
                .change(|| fs::rename(original, path))
                .map(|()| Action::Updated)
        } else if rest == script::new() || script::is_wrapper(&rest) {
            files.delete(path)
        } else {
            files.write(path, &rest)
        }
    }

    /// Follows the path that git takes, without running the user's own hooks.
    pub fn check_guard(&self) -> Check {
        const NAME: &str = "git guard";
        const INIT: &str = "run `leasehold init`";
        let path = self.script();
        let shown = |path: &Path| {
            path.strip_prefix(&self.root)
                .unwrap_or(path)
                .display()
                .to_string()
        };
        if self.hooks.exists() && !self.hooks.is_dir() {
            return Check::broken(
                NAME,
                "core.hooksPath is not a folder, so git runs no hooks",
                format!("unset it, then {INIT}"),
            );
        }
        if let Some(settings) = self.lefthook_file()
            && fs::read_to_string(&settings).is_ok_and(|text| lefthook::has_job(&text))
        {
            return Check::ok(NAME, format!("a job in {}", shown(&settings)));
        }
        let Some(program) = self
            .line(&path)
            .program(&fs::read(&path).unwrap_or_default())
        else {
            return Check::broken(
                NAME,
                format!("{} does not run `leasehold guard`", shown(&path)),
                INIT,
            );
        };
        if let Some(entry) = self.dead_entry() {
            let fix =
                "install your hook manager in this checkout: `npx husky`, or `pre-commit install`";
            Check::broken(
                NAME,
                format!("{} is missing or not executable", shown(&entry)),
                fix,
            )
        } else if self.husky_script().is_none() && !is_executable(&path) {
            Check::broken(
                NAME,
                format!("{} is not executable", shown(&path)),
                "run `chmod +x` on it",
            )
        } else if launcher::locate(&program, &self.root).is_none() {
            Check::not_on_path(NAME, &program)
        } else {
            Check::ok(NAME, shown(&path))
        }
    }
}

fn step(path: PathBuf, result: Result<Action, String>) -> Step {
    Step {
        path,
        purpose: PURPOSE.to_owned(),
        result,
        note: None,
    }
}

fn read(path: &Path) -> Result<Option<Vec<u8>>, String> {
    match fs::read(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        read => read
            .map(Some)
            .map_err(|error| format!("it cannot be read ({error})")),
    }
}

#[cfg(unix)]
fn is_executable(path: &Path) -> bool {
    use std::os::unix::fs::PermissionsExt;
    path.metadata()
        .is_ok_and(|file| file.permissions().mode() & 0o100 != 0)
}

#[cfg(unix)]
fn make_executable(path: &Path) -> io::Result<()> {
    use std::os::unix::fs::PermissionsExt;
    let mode = path.metadata()?.permissions().mode();
    // For whoever may read it.
    fs::set_permissions(
        path,
        fs::Permissions::from_mode(mode | ((mode & 0o444) >> 2)),
    )
}

#[cfg(not(unix))]
fn is_executable(path: &Path) -> bool {
    path.is_file()
}

#[cfg(not(unix))]
fn make_executable(_: &Path) -> io::Result<()> {
    Ok(())
}

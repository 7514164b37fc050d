//! All that Leasehold knows of editors: what their hooks send and take back, and their settings files.

pub mod hook;
pub mod setup;
pub mod text;

use std::fmt;
use std::str::FromStr;

use leasehold_api::outcome::quoted;

/// The name under which editors know Leasehold's MCP server.
const SERVER: &str = "leasehold";

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Editor {
    Claude,
    Codex,
    Cursor,
    Gemini,
}

impl Editor {
    pub const ALL: [Self; 4] = [Self::Claude, Self::Codex, Self::Cursor, Self::Gemini];

    /// The product's name, for people.
    pub fn title(self) -> &'static str {
        match self {
            Self::Claude => "Claude Code",
            Self::Codex => "Codex",
            Self::Cursor => "Cursor",
            Self::Gemini => "Gemini CLI",
        }
    }

    /// Whether its hooks say which subagent acts.
    pub fn identifies_subagents(self) -> bool {
        matches!(self, Self::Claude | Self::Codex)
    }
}

impl fmt::Display for Editor {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(match self {
            Self::Claude => "claude",
            Self::Codex => "codex",
            Self::Cursor => "cursor",
            Self::Gemini => "gemini",
        })
    }
}

impl FromStr for Editor {
    type Err = String;

    fn from_str(typed: &str) -> Result<Self, String> {
        match typed
            .to_ascii_lowercase()
            .replace(['-', '_', ' '], "")
            .as_str()
        {
            "claude" | "claudecode" => Ok(Self::Claude),
            "codex" | "codexcli" => Ok(Self::Codex),
            "cursor" | "cursoragent" => Ok(Self::Cursor),
            "gemini" | "geminicli" => Ok(Self::Gemini),
            _ => Err(format!(
                "{} is not a known editor; use claude, codex, cursor or gemini",
                quoted(typed)
            )),
        }
    }
}

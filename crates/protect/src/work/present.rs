//! Who is at work in a checkout, with or without changes there.

use std::fs;

use leasehold_client::identity::Speaker;

use super::Work;
use super::turns::{self, Turn};

impl Work {
    /// Those in mid-turn that have edited a file here, or run a command, in that turn.
    pub fn speakers_in_turn(&self) -> Vec<Speaker> {
        let entries = fs::read_dir(turns::folder(&self.home)).into_iter();
        let speakers = entries.flatten().flatten().filter_map(|entry| {
            let name = entry.file_name();
            let (conversation, subagent) = name.to_str()?.split_once('-')?;
            Some(Speaker {
                conversation: conversation.to_owned(),
                subagent: subagent.to_owned(),
                ..Speaker::default()
            })
        });
        let is_here = |speaker: &Speaker| Turn::of(&self.home, speaker).roots.contains(&self.root);
        speakers
            .filter(|speaker| is_here(speaker) && self.is_in_turn(speaker))
            .collect()
    }
}

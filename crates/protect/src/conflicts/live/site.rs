//! Where a round takes place, and for whom.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use leasehold_api::conflicts::{BranchState, Summary};
use leasehold_client::checkout::{self, Checkout, PathList};
use leasehold_client::identity::Speaker;
use leasehold_client::{Client, Control, Project, digest};
use leasehold_git::{Repository, common_directory};

use super::peers::Peer;

#[derive(Clone)]
pub struct Site {
    pub home: PathBuf,
    /// It holds the states and the notes of this project's checkouts.
    pub folder: PathBuf,
    pub id: String,
    pub repository: Repository,
    /// `None` if the checkout's server cannot be used.
    pub project: Option<Arc<Project>>,
    /// Another checkout's hook is acting here. Only a checkout's own hooks speak to the server.
    pub is_visited: bool,
    /// With `stale = "off"`, a checkout tells nobody of its work.
    pub is_tracked: bool,
    ignore: PathList,
    /// `None` for a person, who does not take the place of the agent that works here.
    pub speaker: Option<Speaker>,
    /// All of the checkout's state that does not come from its files.
    pub who: BranchState,
}

impl Site {
    /// `None` outside git.
    pub fn of(
        client: &Client,
        checkout: &Checkout,
        control: &Control,
        agent: &str,
    ) -> Option<Self> {
        let root = checkout.root.as_ref()?;
        let (home, origin) = (client.home(), control.origin(checkout));
        Some(Self {
            home: home.to_owned(),
            folder: home.join("branches").join(digest::of(&[&checkout.project])),
            id: checkout.id.clone(),
            repository: Repository::open(root)?,
            project: client.project_of(checkout).ok(),
            is_visited: false,
            is_tracked: checkout.tracked().is_some(),
            ignore: checkout.policy.ignore.clone(),
            speaker: control.speaker.clone(),
            who: BranchState {
                repository: checkout::id_of_repository(&common_directory(root)?, home),
                agent: agent.to_owned(),
                editor: origin.editor,
                machine: origin.machine,
                ..BranchState::default()
            },
        })
    }

    /// The site of another checkout in this home folder.
    pub fn moved_to(&self, peer: &Peer) -> Option<Self> {
        Some(Self {
            id: peer.id().to_owned(),
            repository: Repository::open(peer.root.as_ref()?)?,
            is_visited: true,
            speaker: Some(peer.speaker.clone()?),
            who: peer.state().clone(),
            ..self.clone()
        })
    }

    pub fn root(&self) -> &Path {
        &self.repository.root
    }

    pub fn leave_out_ignored(&self, summary: &mut Summary) {
        (summary.files).retain(|file| !self.ignore.contains(&file.path));
    }

    /// A file about the checkout at `root`. One that is made anew there takes the file over.
    pub fn file(&self, root: &Path, extension: &str) -> PathBuf {
        let name = digest::of(&[&root.to_string_lossy()]);
        self.folder.join(name).with_extension(extension)
    }
}

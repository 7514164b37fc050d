//! Invitations. Each is a code that can be traded for a key once.

use leasehold_api::admin::{INVITE_MS, Invite, Join, Joined, NewInvite, NewKey};
use leasehold_api::key::{self, Identity, Role};
use leasehold_api::time;
use serde::{Deserialize, Serialize};

use super::keys::project_names;
use super::{Answer, Transaction, plain_name};
use crate::admission::{try_again_in, unauthorized};
use crate::sql::Param;

const OPEN_MAX: usize = 200;

#[derive(Serialize, Deserialize)]
struct StoredInvite {
    /// The id of the key that made it. Revoking that key ends it.
    maker: String,
    name: Option<String>,
    role: Role,
    projects: Vec<String>,
}

impl Transaction<'_> {
    pub(super) fn create_invite(&self, caller: &Identity, new: NewInvite) -> Answer<Invite> {
        let name = new.name.as_deref().filter(|name| !name.trim().is_empty());
        let invite = StoredInvite {
            maker: caller.id.clone(),
            name: name.map(plain_name).transpose()?,
            role: new.role.unwrap_or(Role::Agent),
            projects: project_names(&new.projects.unwrap_or_default())?,
        };
        // The admin can mend a name or a quota, and the invited person cannot.
        self.check_room_for_key(invite.name.as_deref().unwrap_or_default())?;
        self.sql.execute(
            "DELETE FROM invites WHERE expires_at <= ?",
            &[self.now.into()],
        )?;
        if self.texts("SELECT hash FROM invites", &[])?.len() >= OPEN_MAX {
            let message =
                format!("{OPEN_MAX} invitations are open. Wait until one is used or expires.");
            return Err(try_again_in(60, message).into());
        }
        let (code, expires_at) = (self.new_code(), self.now + INVITE_MS);
        let (hash, body) = (key::hash(&code), serde_json::to_string(&invite)?);
        let row = [Param::Text(&hash), expires_at.into(), Param::Text(&body)];
        self.sql
            .execute("INSERT INTO invites VALUES (?, ?, ?)", &row)?;
        Ok(Invite {
            code,
            role: invite.role,
            expires_at: time::format(expires_at),
        })
    }

    /// A refusal uses nothing up.
    pub(super) fn join(&self, join: &Join) -> Answer<Joined> {
        let hash = key::hash(&join.code);
        let statement = "SELECT body FROM invites WHERE hash = ? AND expires_at > ?";
        let rows = self
            .sql
            .query(statement, &[Param::Text(&hash), self.now.into()])?;
        let Some(row) = rows.first() else {
            let message = "This invitation has been used, or is over an hour old. Ask for another.";
            return Err(unauthorized(message).into());
        };
        let invite: StoredInvite = row.json(0)?;
        let mut name = plain_name(invite.name.as_deref().unwrap_or(&join.name))?;
        if self.check_room_for_key(&name).is_err() {
            name = format!("{name:.59}-{:.4}", key::hash(&hash));
        }
        let issued = self.create_key(&NewKey {
            name,
            role: invite.role,
            projects: Some(invite.projects),
            expires_in_days: None,
        })?;
        self.sql
            .execute("DELETE FROM invites WHERE hash = ?", &[Param::Text(&hash)])?;
        Ok(Joined {
            issued,
            tenant: self.settings.name.clone(),
        })
    }
}

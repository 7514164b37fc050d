//! `leasehold admin restore`. The whole file and the target are checked before anything changes.

use std::io::{self, BufRead};
use std::iter::Peekable;
use std::path::{Path, PathBuf};

use clap::Args;
use leasehold_api::admin::{
    CreateTenant, KeyList, KeyRow, ListKeys, ListProjects, NewTenant, ProjectList, RestoreTenant,
    ShowTenant, TenantAndKey, TenantChanges, TenantRestore, TenantRestored,
};
use leasehold_api::text::{counted, printable, quoted};
use leasehold_api::wire::{Backup, FLEET};
use leasehold_api::{Empty, Outcome, Status};
use serde::{Deserialize, Serialize};

use super::Target;
use super::check::{Checked, bad_file, check};
use super::read::send_rows;
use super::server::{Header, Section, is_operator, project_access};
use crate::admin::Routes;
use crate::output::Output;
use crate::table;

#[derive(Args)]
pub struct RestoreOptions {
    /// From `leasehold admin backup`
    file: PathBuf,
    /// Go ahead where a tenant has data: the backup's projects lose their later history and board
    #[arg(long, short = 'y')]
    yes: bool,
    /// Move each counter on by this much, past the numbers that were handed out since the backup
    #[arg(long, value_name = "N", default_value_t = 100)]
    margin: u32,
}

struct Tenant {
    id: String,
    name: String,
    exists: bool,
}

#[derive(Default, Serialize)]
struct Restored {
    tenants: u64,
    projects: u64,
    margin: u32,
    keys: Vec<KeyRow>,
    left_out: Vec<String>,
    lacks_secret: bool,
}

pub async fn restore(
    routes: &Routes<'_>,
    options: RestoreOptions,
    output: Output,
) -> Result<i32, Outcome> {
    let file = options.file.as_path();
    let mut tenants = Vec::new();
    let Checked { rows, .. } = check::<Header>(file, |line| {
        let section = Section::deserialize(line);
        if let Ok(Section::Tenant { id, name }) = &section {
            tenants.push(Tenant {
                id: id.clone(),
                name: name.clone(),
                exists: false,
            });
        }
        section.is_ok()
    })?;
    choose(routes, file, &mut tenants).await?;
    for tenant in &mut tenants {
        tenant.exists = check_target(routes, tenant, options.yes).await?;
    }
    let mut restored = Restored {
        margin: options.margin,
        ..Restored::default()
    };
    let mut lines = rows.lines().peekable();
    while let Some(line) = lines.next() {
        if let Some(Section::Tenant { id, .. }) = section_of(&line)
            && let Some(tenant) = tenants.iter().find(|tenant| tenant.id == id)
        {
            let done = restore_tenant(routes, tenant, file, &mut lines, &mut restored).await;
            done.map_err(|failure| {
                let message = format!(
                    "The restore stopped in the tenant {}: {}. Run it again with --yes.",
                    quoted(&tenant.name),
                    failure.bare_message()
                );
                Outcome::failure(failure.status(), message)
            })?;
        }
    }
    output.success(&restored, || restored.prose());
    Ok(0)
}

fn section_of(line: &io::Result<String>) -> Option<Section> {
    serde_json::from_str(line.as_ref().ok().filter(|line| line.starts_with('{'))?).ok()
}

/// Keeps the tenants that are to be restored. A tenant's own admin gets only that one.
async fn choose(
    routes: &Routes<'_>,
    file: &Path,
    tenants: &mut Vec<Tenant>,
) -> Result<(), Outcome> {
    let mut wanted = routes.tenant.map(str::to_ascii_lowercase);
    if !is_operator(routes) {
        let own: TenantAndKey = routes.request::<ShowTenant>("", &Empty {}).await.reply()?;
        wanted = Some(own.tenant.id);
    }
    tenants.retain(|tenant| {
        wanted
            .as_ref()
            .is_none_or(|it| *it == tenant.id || *it == tenant.name)
    });
    if tenants.is_empty() {
        return Err(bad_file(
            file,
            "does not have that tenant; with the root secret and no --tenant, all of it is restored",
        ));
    }
    Ok(())
}

/// Returns whether the server has the tenant.
async fn check_target(
    routes: &Routes<'_>,
    tenant: &Tenant,
    is_confirmed: bool,
) -> Result<bool, Outcome> {
    let routes = Routes {
        address: routes.address,
        tenant: Some(&tenant.name),
    };
    let shown = routes.request::<ShowTenant>("", &Empty {}).await;
    if shown.status() == Status::NotFound {
        return Ok(false);
    }
    let name = quoted(&tenant.name);
    if shown.reply::<TenantAndKey>()?.tenant.id != tenant.id {
        let message = format!(
            "This server has another tenant named {name}, in which the backup's keys could not work. Nothing was \
             changed. Delete that one with `leasehold admin tenant delete`, and restore again."
        );
        return Err(Outcome::failure(Status::Conflict, message));
    }
    let KeyList { keys } = routes.request::<ListKeys>("", &Empty {}).await.reply()?;
    let ProjectList { projects, .. } = routes
        .request::<ListProjects>("", &Empty {})
        .await
        .reply()?;
    let is_empty = keys.is_empty() && projects.is_empty();
    if !is_empty && !is_confirmed {
        let message = format!(
            "The tenant {name} has {} and {} already. Nothing was changed. With --yes, the backup replaces the \
             history and the board of each project that it has, and adds the keys that are missing.",
            counted(projects.len() as u64, "project"),
            counted(keys.len() as u64, "key")
        );
        return Err(Outcome::failure(Status::Conflict, message));
    }
    Ok(true)
}

async fn restore_tenant(
    routes: &Routes<'_>,
    tenant: &Tenant,
    file: &Path,
    lines: &mut Peekable<impl Iterator<Item = io::Result<String>>>,
    restored: &mut Restored,
) -> Result<(), Outcome> {
    if !tenant.exists {
        let (name, id) = (tenant.name.clone(), Some(tenant.id.clone()));
        let new = NewTenant {
            name,
            id,
            settings: TenantChanges {
                projects: Some(0),
                keys: Some(0),
                ..TenantChanges::default()
            },
        };
        routes
            .request::<CreateTenant>("", &new)
            .await
            .reply::<Empty>()?;
    }
    let routes = Routes {
        address: routes.address,
        tenant: Some(&tenant.id),
    };
    let address = project_access(&routes).await?;
    // The quotas come last, since a tenant may have had more than they allow.
    let mut settings = None;
    while let Some(section) = lines.peek().and_then(section_of) {
        match section {
            Section::Tenant { .. } => break,
            Section::Records(records) => {
                lines.next();
                if records.settings.is_some() {
                    settings = Some(records);
                } else {
                    restored.add(&routes, TenantRestore { records }).await?;
                }
            }
            Section::Project { name, format } => {
                lines.next();
                restored.projects += u64::from(name != FLEET);
                let (target, margin) = (Target::at(&address, name)?, restored.margin.into());
                target.send(Backup::Restore { format, margin }).await?;
                let is_row = |line: &io::Result<String>| {
                    !line.as_ref().is_ok_and(|line| line.starts_with('{'))
                };
                send_rows(&target, file, std::iter::from_fn(|| lines.next_if(is_row))).await?;
                target.send(Backup::Finish {}).await?;
            }
        }
    }
    restored.tenants += 1;
    restored
        .add(
            &routes,
            TenantRestore {
                records: settings.unwrap_or_default(),
            },
        )
        .await
}

impl Restored {
    async fn add(&mut self, routes: &Routes<'_>, page: TenantRestore) -> Result<(), Outcome> {
        let part: TenantRestored = routes.request::<RestoreTenant>("", &page).await.reply()?;
        self.keys.extend(part.keys);
        self.left_out.extend(part.left_out);
        self.lacks_secret |= part.lacks_secret;
        Ok(())
    }

    fn prose(&self) -> String {
        let mut prose = format!(
            "Restored {} and {}, with no leases. Each counter was moved on by {}.",
            counted(self.tenants, "tenant"),
            counted(self.projects, "project"),
            self.margin
        );
        if !self.keys.is_empty() {
            let row = |key: &KeyRow| {
                [
                    printable(&key.id),
                    printable(&key.name),
                    key.role.name().to_owned(),
                ]
            };
            let keys = table::listing("keys", ["ID", "NAME", "ROLE"], self.keys.iter().map(row));
            prose += &format!(
                "\n\nThese keys are back. Revoke any that was revoked after the backup:\n{keys}"
            );
        }
        if !self.left_out.is_empty() {
            let names = printable(&self.left_out.join(", "));
            prose += &format!(
                "\n\nThese keys were left out, since their names are taken or the quota is full: {names}."
            );
        }
        if self.lacks_secret {
            prose += "\n\nWarning: this server lacks a root secret, current or previous, that the old one had, so the keys that it signed do not work yet. Add it to \
                      LEASEHOLD_PREVIOUS_SECRETS, or on your own host to local/previous.secrets, and restart the server.";
        }
        prose
    }
}

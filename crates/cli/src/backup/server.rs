//! `leasehold admin backup`: every tenant, or one, while the server runs.
//!
//! The file is laid out as an export is, with a [`Section`] before each tenant, page and project.

use std::fs::File;
use std::io::{Read, Write};
use std::path::Path;

use leasehold_api::admin::{
    BackUpTenant, CreateToken, ListTenants, Resume, ShowTenant, SignedIn, TenantAndKey, TenantList,
    TenantPage, TenantRecords,
};
use leasehold_api::key::{self, DEFAULT_TENANT};
use leasehold_api::text::counted;
use leasehold_api::wire::FLEET;
use leasehold_api::{Empty, Invalid, Outcome, Status};
use leasehold_client::server::Address;
use serde::{Deserialize, Serialize};

use super::check::Layout;
use super::write::{Draft, Lines, write_rows};
use super::{LAYOUT, Target};
use crate::admin::Routes;
use crate::output::Output;

/// The first line of the file.
#[derive(Serialize, Deserialize)]
pub(super) struct Header {
    leasehold_backup: u64,
}

impl Layout for Header {
    const MISMATCH: &str =
        "is not a backup that this version reads; `leasehold import` takes one project's export";

    fn is_readable(&self) -> bool {
        self.leasehold_backup == LAYOUT
    }

    fn has_checksum(&self) -> bool {
        true
    }
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Section {
    /// All that follows is this tenant's, up to the next.
    Tenant {
        id: String,
        name: String,
    },
    Records(TenantRecords),
    /// Its rows follow. The fleet's name is empty.
    Project {
        name: String,
        format: u64,
    },
}

#[derive(Default, Serialize)]
struct Written {
    tenants: u64,
    keys: u64,
    projects: u64,
    rows: u64,
}

/// Whether the routes are used with the root secret.
pub(super) fn is_operator(routes: &Routes<'_>) -> bool {
    !key::is_key(&routes.address.key)
}

/// The way to a tenant's projects, which do not know the root secret.
pub(super) async fn project_access(routes: &Routes<'_>) -> Result<Address, Outcome> {
    let mut address = routes.address.clone();
    if is_operator(routes) {
        let SignedIn { token, .. } = routes.request::<CreateToken>("", &Empty {}).await.reply()?;
        address.key = token;
    }
    Ok(address)
}

pub async fn back_up(routes: &Routes<'_>, file: &Path, output: Output) -> Result<i32, Outcome> {
    refuse_other_file(file)?;
    let mut tenants = vec![routes.tenant.map(str::to_owned)];
    if is_operator(routes) && routes.tenant.is_none() {
        let list: TenantList = routes.request::<ListTenants>("", &Empty {}).await.reply()?;
        let ids = list.tenants.into_iter().map(|tenant| tenant.id);
        tenants = [DEFAULT_TENANT.to_owned()]
            .into_iter()
            .chain(ids)
            .map(Some)
            .collect();
    }
    let (draft, mut written) = (Draft::of(file)?, Written::default());
    let mut lines = draft.lines();
    lines.write(&Header {
        leasehold_backup: LAYOUT,
    })?;
    for tenant in &tenants {
        let routes = Routes {
            address: routes.address,
            tenant: tenant.as_deref(),
        };
        write_tenant(&routes, &mut lines, &mut written).await?;
    }
    lines.finish(written.rows)?;
    draft.publish()?;
    output.success(&written, || {
        format!(
            "Backed up {}, {} and {} to {}. It lacks the root secret and any previous ones, without which its keys do not work: keep those too.",
            counted(written.tenants, "tenant"),
            counted(written.keys, "key"),
            counted(written.projects, "project"),
            file.display()
        )
    });
    Ok(0)
}

/// An earlier backup is replaced, as a nightly job needs.
fn refuse_other_file(file: &Path) -> Result<(), Invalid> {
    let mut start = Vec::new();
    let _ = File::open(file).and_then(|file| file.take(64).read_to_end(&mut start));
    if start.is_empty() || start.starts_with(b"{\"leasehold_backup\"") {
        return Ok(());
    }
    Err(Invalid::new(
        "FILE",
        "exists, and is no backup; give another name",
    ))
}

async fn write_tenant(
    routes: &Routes<'_>,
    lines: &mut Lines<'_, impl Write>,
    written: &mut Written,
) -> Result<(), Outcome> {
    let TenantAndKey { tenant, .. } = routes.request::<ShowTenant>("", &Empty {}).await.reply()?;
    lines.write(&Section::Tenant {
        id: tenant.id,
        name: tenant.name,
    })?;
    written.tenants += 1;
    let (mut resume, mut projects) = (Resume::default(), vec![FLEET.to_owned()]);
    loop {
        let page: TenantPage = routes.request::<BackUpTenant>("", &resume).await.reply()?;
        written.keys += page
            .records
            .keys
            .iter()
            .filter(|key| key.revoked_at.is_none())
            .count() as u64;
        lines.write(&Section::Records(page.records))?;
        projects.extend(page.projects);
        resume.from = page.next;
        if resume.from.is_none() {
            break;
        }
    }
    let address = project_access(routes).await?;
    for name in projects {
        let target = Target::at(&address, name.clone())?;
        let mut has_begun = false;
        let section = |format| {
            has_begun = true;
            Section::Project { name, format }
        };
        match write_rows(&target, false, lines, section).await {
            Ok(rows) => {
                written.rows += rows;
                written.projects += u64::from(target.project != FLEET);
            }
            // A fleet may never have been used, and a project may just have been deleted.
            Err(failure) if failure.status() == Status::NotFound && !has_begun => {}
            Err(failure) => {
                let message = format!(
                    "No backup was written, since {} failed: {}",
                    target.name(),
                    failure.message()
                );
                return Err(Outcome::failure(failure.status(), message));
            }
        }
    }
    Ok(())
}

//! `leasehold admin`: the commands on the admin routes.

mod arguments;
mod bootstrap;
mod login;
mod prose;

use leasehold_api::admin::{
    AdminRoute, CreateKey, CreateTenant, DeleteFleet, DeleteProject, DeleteTenant, KeyList,
    KeyReleased, KeyRow, ListKeys, ListProjects, ListTenants, NewTenant, ReleaseKey, Resume,
    RevokeKey, RotateKey, ShowTenant, TenantDeleted, UpdateTenant, Usage,
};
use leasehold_api::arguments::to_object;
use leasehold_api::text::counted;
use leasehold_api::wire::{Backup, FLEET};
use leasehold_api::{Empty, Invalid, Outcome, Status};
use leasehold_client::checkout::Checkouts;
use leasehold_client::link::Http;
use leasehold_client::server::{Address, Server};
use leasehold_client::settings::Settings;
use serde::Serialize;
use serde_json::Value;

pub use self::arguments::Admin;
use self::arguments::{Command, FleetCommand, KeyCommand, ProjectCommand, TenantCommand};
pub use self::login::{LoginOptions, dashboard, login, logout};
use self::prose::Prose;
use crate::arguments::integer;
use crate::backup::{self, Target};
use crate::output::Output;
use crate::storage::discard_if_damaged;

/// The body of [`CreateKey`] with its role as the user wrote it, which the server reads leniently.
#[derive(Serialize)]
struct WrittenKey {
    name: String,
    role: String,
    projects: Vec<String>,
    expires_in_days: Option<i64>,
}

/// A server's admin routes.
pub struct Routes<'a> {
    pub address: &'a Address,
    /// The tenant to act in, if it is not the key's own.
    pub tenant: Option<&'a str>,
}

impl<'a> Routes<'a> {
    pub fn at(address: &'a Address) -> Self {
        Self {
            address,
            tenant: None,
        }
    }

    /// `argument` fills the `{name}` in the route's path, if it has one.
    pub async fn request<R: AdminRoute>(&self, argument: &str, body: &R::Body) -> Outcome {
        self.send::<R>(argument, body).await
    }

    async fn send<R: AdminRoute>(&self, argument: &str, body: &impl Serialize) -> Outcome {
        let path = R::OPERATION.route().path_with(argument);
        let fields = to_object(body);
        let body = if fields.is_empty() {
            Value::Null
        } else {
            Value::Object(fields)
        };
        Http::request(self.address, R::METHOD, &path, self.tenant, &body).await
    }

    async fn ask<R>(&self, argument: &str, body: &R::Body) -> Result<Answer, Outcome>
    where
        R: AdminRoute<Reply: Prose>,
    {
        Answer::of::<R>(self.request::<R>(argument, body).await)
    }
}

/// A route's success, both as it came and as prose.
struct Answer {
    outcome: Outcome,
    prose: String,
}

impl Answer {
    fn of<R: AdminRoute<Reply: Prose>>(outcome: Outcome) -> Result<Self, Outcome> {
        let prose = outcome.reply::<R::Reply>()?.prose();
        Ok(Self { outcome, prose })
    }
}

/// The checkout's server and project. On the local server the key is the root secret.
pub async fn admin_address(settings: &Settings) -> Result<(Address, String), Outcome> {
    let checkout = Checkouts::new(settings).select(None)?;
    let address = Server::choose(&settings.as_admin(), checkout.server.as_deref())?
        .address()
        .await?;
    Ok((address, checkout.project.clone()))
}

pub async fn run(settings: &Settings, admin: Admin, output: Output) -> Result<i32, Outcome> {
    match admin.command {
        Command::Bootstrap(options) => {
            return bootstrap::run(settings, admin.tenant, options, output).await;
        }
        Command::RotateSecret => return bootstrap::rotate_secret(settings, output).await,
        _ => {}
    }
    let (address, _) = admin_address(settings).await?;
    let routes = Routes {
        address: &address,
        tenant: admin.tenant.as_deref(),
    };
    let answer = match admin.command {
        Command::Tenant(command) => tenant(&routes, command).await,
        Command::Key(command) => key(&routes, command).await,
        Command::Project(command) => project(settings, &routes, command).await,
        Command::Fleet(FleetCommand::Reset) => reset(&routes, FLEET.to_owned()).await,
        Command::Fleet(FleetCommand::Delete) => {
            delete::<DeleteFleet>(settings, &routes, FLEET).await
        }
        Command::Usage => routes.ask::<Usage>("", &Empty {}).await,
        Command::Backup { file } => return backup::back_up(&routes, &file, output).await,
        Command::Restore(options) => return backup::restore(&routes, options, output).await,
        Command::Bootstrap(_) | Command::RotateSecret => unreachable!("these need no server"),
    }?;
    output.show(&answer.outcome, || answer.prose);
    Ok(0)
}

async fn tenant(routes: &Routes<'_>, command: TenantCommand) -> Result<Answer, Outcome> {
    match command {
        TenantCommand::Create { name, settings } => {
            let settings = settings.into();
            let tenant = NewTenant {
                name,
                id: None,
                settings,
            };
            routes.ask::<CreateTenant>("", &tenant).await
        }
        TenantCommand::List => routes.ask::<ListTenants>("", &Empty {}).await,
        TenantCommand::Show => routes.ask::<ShowTenant>("", &Empty {}).await,
        TenantCommand::Set(settings) => routes.ask::<UpdateTenant>("", &settings.into()).await,
        // Each request erases only some of the tenant's projects.
        TenantCommand::Delete { name } => loop {
            let outcome = routes.request::<DeleteTenant>(&name, &Empty {}).await;
            if outcome.reply::<TenantDeleted>()?.remaining == 0 {
                return Answer::of::<DeleteTenant>(outcome);
            }
        },
    }
}

async fn key(routes: &Routes<'_>, command: KeyCommand) -> Result<Answer, Outcome> {
    match command {
        KeyCommand::Create {
            name,
            role,
            projects,
            expires_in_days,
        } => {
            let key = WrittenKey {
                name,
                role,
                projects,
                expires_in_days: expires_in_days.map(integer),
            };
            Answer::of::<CreateKey>(routes.send::<CreateKey>("", &key).await)
        }
        KeyCommand::List => routes.ask::<ListKeys>("", &Empty {}).await,
        KeyCommand::Rotate { id } => routes.ask::<RotateKey>(&id, &Empty {}).await,
        KeyCommand::Revoke { id, release } => {
            let id = match release {
                true => revoked_id(routes, &id).await.unwrap_or(id),
                false => id,
            };
            let revoked = routes.ask::<RevokeKey>(&id, &Empty {}).await?;
            if release {
                release_key(routes, revoked).await
            } else {
                Ok(revoked)
            }
        }
    }
}

/// The server knows only a live key by its name, but `--release` may come after the revocation.
async fn revoked_id(routes: &Routes<'_>, name: &str) -> Option<String> {
    let KeyList { keys, .. } = routes
        .request::<ListKeys>("", &Empty {})
        .await
        .reply()
        .ok()?;
    let named = keys
        .into_iter()
        .filter(|key| key.name.eq_ignore_ascii_case(name.trim()));
    let latest = named.max_by_key(|key| (key.revoked_at.is_none(), key.revoked_at.clone()));
    latest.map(|key| key.id)
}

async fn release_key(routes: &Routes<'_>, revoked: Answer) -> Result<Answer, Outcome> {
    let KeyRow { id, .. } = revoked.outcome.reply()?;
    let (mut resume, mut leases) = (Resume::default(), 0);
    loop {
        let part: KeyReleased = routes.request::<ReleaseKey>(&id, &resume).await.reply().map_err(|failure: Outcome| {
            let message = format!(
                "The key is revoked, but may still have leases: {}. Run `leasehold admin key revoke {id} --release`.",
                failure.bare_message()
            );
            Outcome::failure(failure.status(), message)
        })?;
        leases += part.leases;
        resume.from = part.next;
        if resume.from.is_none() {
            return Ok(Answer {
                outcome: revoked.outcome.and(&KeyReleased { leases, next: None }),
                prose: format!("{} Ended {}.", revoked.prose, counted(leases, "lease")),
            });
        }
    }
}

async fn project(
    settings: &Settings,
    routes: &Routes<'_>,
    command: ProjectCommand,
) -> Result<Answer, Outcome> {
    match command {
        ProjectCommand::List => routes.ask::<ListProjects>("", &Empty {}).await,
        ProjectCommand::Reset { name } => reset(routes, name).await,
        ProjectCommand::Delete { name } => delete::<DeleteProject>(settings, routes, &name).await,
    }
}

async fn delete<R>(
    settings: &Settings,
    routes: &Routes<'_>,
    project: &str,
) -> Result<Answer, Outcome>
where
    R: AdminRoute<Body = Empty, Reply: Prose>,
{
    let attempt = async || routes.ask::<R>(project, &Empty {}).await;
    match attempt().await {
        Err(failure)
            if failure.status() == Status::Unavailable
                && discard_if_damaged(settings, routes, project).await? =>
        {
            attempt().await
        }
        answer => answer,
    }
}

async fn reset(routes: &Routes<'_>, project: String) -> Result<Answer, Outcome> {
    if routes.tenant.is_some() {
        let problem = "does not apply to a reset; run it with an admin key of that tenant";
        return Err(Invalid::new("--tenant", problem).into());
    }
    let target = Target::at(routes.address, project)?;
    Ok(Answer {
        outcome: target.send(Backup::Reset {}).await?,
        prose: "Reset. Every lease has ended, and its holder was not told. Callers that were \
                waiting ask again."
            .to_owned(),
    })
}

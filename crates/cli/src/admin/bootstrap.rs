//! The commands about the root secret: making the first keys from it, and replacing it.

use clap::Args;
use leasehold_api::admin::{
    CreateKey, CreateTenant, IssuedKey, KeyRow, NewKey, NewTenant, RevokeKey, TenantChanges,
};
use leasehold_api::key::Role;
use leasehold_api::text::printable;
use leasehold_api::{Empty, Outcome, Status};
use leasehold_client::checkout::Checkouts;
use leasehold_client::logins::Logins;
use leasehold_client::server::{Address, Server, blocking};
use leasehold_client::settings::Settings;
use serde::Serialize;

use super::Routes;
use super::login::read_key;
use crate::output::Output;
use crate::team::{personal_name, refuse_if_member};

const FIRST_TENANT: &str = "team";

#[derive(Args)]
pub struct Options {
    /// Such as https://leasehold.example.com. The secret is read from LEASEHOLD_KEY, stdin or a prompt
    url: String,
    /// Your keys' name [default: your user and machine]
    #[arg(long)]
    name: Option<String>,
    /// Replace a working key that you have for that server
    #[arg(long)]
    replace: bool,
    /// Allow plain http to another machine, which shows the secret to the network
    #[arg(long)]
    allow_http: bool,
}

#[derive(Serialize)]
struct Founded<'a> {
    url: &'a str,
    tenant: &'a str,
    keys: [&'a KeyRow; 2],
}

/// The person gets two keys, so that their agents cannot act as an admin.
pub async fn run(
    settings: &Settings,
    tenant: Option<String>,
    options: Options,
    output: Output,
) -> Result<i32, Outcome> {
    let mut address = Address::typed(
        &options.url,
        String::new(),
        options.allow_http || settings.allow_http,
    )?;
    if !options.replace {
        refuse_if_member(settings, &address).await?;
    }
    address.key = read_key(settings, "Root secret: ")?;
    // This fails now if the keys could not be stored.
    Logins::update(&settings.home, |_| {})?;
    let tenant = tenant.unwrap_or_else(|| FIRST_TENANT.to_owned());
    let new = NewTenant {
        name: tenant.clone(),
        id: None,
        settings: TenantChanges::default(),
    };
    let created = Routes::at(&address).request::<CreateTenant>("", &new).await;
    // A tenant that exists gets a further admin.
    if !matches!(created.status(), Status::Ok | Status::Conflict) {
        return Err(created);
    }
    let routes = Routes {
        address: &address,
        tenant: Some(&tenant),
    };
    let create = async |name: String, role| {
        let new = NewKey {
            name,
            role,
            projects: None,
            expires_in_days: None,
        };
        routes
            .request::<CreateKey>("", &new)
            .await
            .reply::<IssuedKey>()
    };
    let name = options.name.unwrap_or_else(personal_name);
    let admin = create(format!("{name}-admin"), Role::Admin).await?;
    let agent = match create(name, Role::Agent).await {
        Ok(agent) => agent,
        Err(failure) => {
            // Nobody would hold the first key, and its name would stop the next try.
            routes
                .request::<RevokeKey>(&admin.details.id, &Empty {})
                .await;
            return Err(failure);
        }
    };
    let url = &address.url;
    Logins::update(&settings.home, |logins| {
        logins.store(url, agent.key, Some(admin.key))
    })?;
    let founded = Founded {
        url,
        tenant: &tenant,
        keys: [&admin.details, &agent.details],
    };
    output.success(&founded, || {
        format!(
            "You are an admin of {tenant}. Your commands use the key {}, and your agents {}. The root secret was not \
             stored, so keep it safe.\nIn your checkout, run `leasehold init --server {url}`, and then `leasehold invite`.",
            printable(&admin.details.name),
            printable(&agent.details.name)
        )
    });
    Ok(0)
}

pub async fn rotate_secret(settings: &Settings, output: Output) -> Result<i32, Outcome> {
    let checkout = Checkouts::new(settings).select(None)?;
    let Server::Local { local, .. } = Server::choose(settings, checkout.server.as_deref())? else {
        let message = "Run this on the server's own machine. On Cloudflare, put the old secret in \
                       LEASEHOLD_PREVIOUS_SECRETS with `wrangler secret put`, and then a new one in LEASEHOLD_ROOT_SECRET.";
        return Err(Outcome::failure(Status::Invalid, message));
    };
    blocking(move || local.rotate_secret()).await?;
    output.success(&Empty {}, || {
        "The root secret is new, and the old one opens nothing. Stored keys go on working. Dashboards must sign \
         in again, open invitations have ended, and whoever logged in with the old secret needs a key. Keep local/root.secret and local/previous.secrets with your backups."
            .to_owned()
    });
    Ok(0)
}

//! `leasehold invite` and `join`: a key for each person, which nobody has to copy.

use clap::Args;
use leasehold_api::admin::{
    AdminRoute, CreateInvite, CreateKey, Invite, IssuedKey, JOIN_PAGE, JOIN_PATH, Join, Joined,
    KeyRow, ListProjects, NewInvite, NewKey, ProjectList, ShowTenant, TenantAndKey,
};
use leasehold_api::arguments::to_object;
use leasehold_api::key::Role;
use leasehold_api::text::printable;
use leasehold_api::{Empty, Invalid, Outcome, Status, names};
use leasehold_client::checkout;
use leasehold_client::link::Http;
use leasehold_client::logins::Logins;
use leasehold_client::server::{self, Address};
use leasehold_client::settings::{self, Settings};
use leasehold_protect::editors::Editor;
use serde::Serialize;

use crate::admin::{Routes, admin_address};
use crate::init;
use crate::output::Output;

#[derive(Args)]
pub struct InviteOptions {
    /// The key's name, shown beside its agents [default: the person's user and machine]
    #[arg(long)]
    name: Option<String>,
    /// admin, agent, relay or viewer
    #[arg(long, default_value = "agent", value_parser = role)]
    role: Role,
    /// Limit the key to this project; may be repeated
    #[arg(long = "project", value_name = "PROJECT")]
    projects: Vec<String>,
    /// The address at which others reach the server [default: the one that you use]
    #[arg(long)]
    url: Option<String>,
}

#[derive(Args)]
pub struct JoinOptions {
    /// From `leasehold invite`
    link: String,
    /// Your key's name, unless the invitation has one [default: your user and machine]
    #[arg(long)]
    name: Option<String>,
    /// The editors to set up [default: those that are found]
    #[arg(long = "editor", value_name = "NAME", value_delimiter = ',')]
    editors: Vec<Editor>,
    /// Replace a working key that you have for that server
    #[arg(long)]
    replace: bool,
    /// Allow plain http to another machine, which shows the key to the network
    #[arg(long)]
    allow_http: bool,
}

#[derive(Serialize)]
struct Invited {
    link: String,
    role: Role,
    expires_at: String,
}

/// It leaves out the key itself, since an agent may be the one who runs `join`.
#[derive(Serialize)]
struct Member<'a> {
    url: &'a str,
    tenant: &'a str,
    key: &'a KeyRow,
}

fn role(typed: &str) -> Result<Role, &'static str> {
    serde_json::from_value(typed.trim().to_lowercase().into())
        .map_err(|_| "use admin, agent, relay or viewer")
}

pub async fn invite(
    settings: &Settings,
    options: InviteOptions,
    output: Output,
) -> Result<i32, Outcome> {
    let (address, _) = admin_address(settings).await?;
    let (url, is_loopback) = server::checked(options.url.as_deref().unwrap_or(&address.url), true)?;
    let new = NewInvite {
        name: options.name,
        role: Some(options.role),
        projects: Some(options.projects),
    };
    let made = Routes::at(&address).request::<CreateInvite>("", &new).await;
    if made.status() == Status::NotFound {
        return Err(server::unavailable(format!(
            "the server has no {}; upgrade it",
            CreateInvite::PATH
        )));
    }
    let Invite {
        code,
        role,
        expires_at,
    } = made.reply()?;
    // A fragment is never sent to a server, so the code reaches no log and no link preview.
    let link = printable(&format!("{url}{JOIN_PAGE}#{code}"));
    let mut prose = format!(
        "Send this to one teammate, to run in a checkout. It works once, within an hour, for the role {}:\n\n  \
         leasehold join '{link}'",
        role.name()
    );
    for project in unknown_projects(&address, new.projects.unwrap_or_default()).await {
        prose += &format!(
            "\n\nThe server has no project {} yet. Check it against `leasehold info`.",
            printable(&project)
        );
    }
    if is_loopback {
        prose += "\n\nThat address works only on this machine. For others, host the server, and give its URL with --url.";
    }
    output.success(
        &Invited {
            link,
            role,
            expires_at,
        },
        || prose,
    );
    Ok(0)
}

async fn unknown_projects(address: &Address, mut typed: Vec<String>) -> Vec<String> {
    let listed = Routes::at(address)
        .request::<ListProjects>("", &Empty {})
        .await;
    let Ok(ProjectList { projects, .. }) = listed.reply() else {
        return Vec::new();
    };
    let is_known = |name: String| projects.iter().any(|project| project.name == name);
    typed.retain(|typed| !names::project_or_remote(typed).is_ok_and(is_known));
    typed
}

/// All that can be refused is checked before the code is used up.
pub async fn join(
    settings: &Settings,
    options: JoinOptions,
    output: Output,
) -> Result<i32, Outcome> {
    let (url, code) = read_link(&options.link)?;
    let address = Address::typed(
        url,
        String::new(),
        options.allow_http || settings.allow_http,
    )?;
    let (url, root) = (&address.url, init::root(settings)?);
    let is_checkout = root.join(".git").exists() || checkout::is_set_up(&root);
    if is_checkout {
        if let Some(other) = init::server::recorded(settings)?.filter(|recorded| recorded != url) {
            let problem = format!(
                "is for {url}, but this repository uses {}. Ask for an invitation there, or change \
                 that with `leasehold init --server URL`",
                printable(&other)
            );
            return Err(Invalid::new("LINK", problem).into());
        }
        init::server::recordable(settings, &root, url)?;
    }
    if !options.replace {
        refuse_if_member(settings, &address).await?;
    }
    // This fails now if the key could not be stored.
    Logins::update(&settings.home, |_| {})?;
    let join = Join {
        code: code.to_owned(),
        name: options.name.unwrap_or_else(personal_name),
    };
    let answer = Http::request(&address, "POST", JOIN_PATH, None, &to_object(&join).into()).await;
    let Joined { issued, tenant } = answer.reply()?;
    Logins::update(&settings.home, |logins| {
        logins.store(url, issued.key.clone(), None)
    })?;
    let caveat = match issued.details.role {
        Role::Admin => keep_admin_from_agents(settings, &address, &issued).await?,
        _ => String::new(),
    };

    let key = &issued.details;
    let member = Member {
        url,
        tenant: &tenant,
        key,
    };
    let welcome = format!(
        "Joined {} at {url} as {}, with the role {}.{caveat}",
        printable(&tenant),
        printable(&key.name),
        key.role.name()
    );
    if !is_checkout {
        output.success(&member, || {
            format!(
                "{welcome} In each of the team's checkouts, run `leasehold init --server {url}`."
            )
        });
        return Ok(0);
    }
    output.say(&format!("{welcome}\n"));
    if init::server::recorded(settings)?.is_none() {
        output.say("This repository named no server, and now names that one. If it is not the team's, run `leasehold init --remove` here, and delete `server` from .leasehold.toml.\n");
    }
    let summary = init::set_up(
        settings,
        init::Options::for_server(url.clone(), options.editors),
    )?;
    Ok(summary.show_with(&member, output))
}

/// Makes a second key, for the person's agents. Returns what there is to say of that.
async fn keep_admin_from_agents(
    settings: &Settings,
    server: &Address,
    admin: &IssuedKey,
) -> Result<String, Outcome> {
    let address = Address {
        key: admin.key.clone(),
        ..server.clone()
    };
    let new = NewKey {
        name: format!("{:.57}-agents", admin.details.name),
        role: Role::Agent,
        projects: None,
        expires_in_days: None,
    };
    let made = Routes::at(&address).request::<CreateKey>("", &new).await;
    let Ok(IssuedKey { key, details }) = made.reply() else {
        return Ok(" No second key could be made, so your agents are admins too.".to_owned());
    };
    Logins::update(&settings.home, |logins| {
        logins.store(&server.url, key, Some(address.key))
    })?;
    Ok(format!(
        " Your agents use the key {}, which is no admin.",
        printable(&details.name)
    ))
}

/// The server's URL, and the code. The link is not repeated in an error.
fn read_link(typed: &str) -> Result<(&str, &str), Invalid> {
    let link = typed.trim().trim_matches(['\'', '"', '<', '>']);
    let parts = link
        .split_once('#')
        .and_then(|(page, code)| Some((page.strip_suffix(JOIN_PAGE)?, code)));
    parts.ok_or_else(|| {
        Invalid::new(
            "LINK",
            "is no invitation; copy the whole link, with the part after `#`",
        )
    })
}

/// One key is stored for each server, so a second would move the person's other repositories too.
pub async fn refuse_if_member(settings: &Settings, address: &Address) -> Result<(), Outcome> {
    let Some(key) = Logins::load(&settings.home)?.key(&address.url, false) else {
        return Ok(());
    };
    let stored = Address {
        key,
        ..address.clone()
    };
    let Ok(TenantAndKey { tenant, key, .. }) = Routes::at(&stored)
        .request::<ShowTenant>("", &Empty {})
        .await
        .reply()
    else {
        return Ok(());
    };
    let message = format!(
        "You have a key for {} already: {} of {}. Nothing was changed or used up. `leasehold init --server URL` sets \
         a checkout up with that key, and --replace takes the new one for all your repositories there.",
        address.url,
        printable(&key.name),
        printable(&tenant.name)
    );
    Err(Outcome::failure(Status::Conflict, message))
}

/// The user and the machine, in the alphabet of keys' names.
pub fn personal_name() -> String {
    let host = gethostname::gethostname().to_string_lossy().into_owned();
    let user = settings::user_name();
    let parts = [user.as_str(), host.split('.').next().unwrap_or_default()];
    let words = parts
        .iter()
        .flat_map(|part| part.split(|it: char| !it.is_ascii_alphanumeric()));
    let name = Vec::from_iter(words.filter(|word| !word.is_empty())).join("-");
    match name.as_str() {
        "" => "member".to_owned(),
        name => format!("{name:.48}"),
    }
}

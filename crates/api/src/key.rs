//! Access keys. A key is the text that a caller sends as its bearer token. It holds an
//! [`Identity`] and a MAC, so it is checked without any storage.

use base64::Engine as _;
use base64::engine::general_purpose::URL_SAFE_NO_PAD as BASE64;
use hmac::{Hmac, Mac};
use leasehold_core::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::tool::Effect;

/// Starts every key, and names its format.
const PREFIX: &str = "lh1.";
/// A shorter root secret could be guessed from any one key.
pub const SECRET_BYTES_MIN: usize = 32;
/// The tenant that every server has. The root secret is an admin key of it.
pub const DEFAULT_TENANT: &str = "default";
/// A stored key's id is its tenant's, `-`, and this many hex digits.
pub const ID_DIGITS: usize = 10;

/// What a key may do. A relay may report and drive devices, and call no tool. A viewer may only
/// read.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Role {
    Admin,
    Agent,
    Relay,
    Viewer,
}

impl Role {
    pub fn name(self) -> &'static str {
        match self {
            Self::Admin => "admin",
            Self::Agent => "agent",
            Self::Relay => "relay",
            Self::Viewer => "viewer",
        }
    }

    pub fn allows(self, effect: Effect) -> bool {
        match self {
            Self::Admin => true,
            Self::Agent => effect != Effect::Admin,
            Self::Viewer => effect == Effect::Read,
            Self::Relay => false,
        }
    }
}

/// Who a key stands for.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Identity {
    /// The tenant's id. It never changes, because the names of objects include it.
    pub tenant: String,
    /// The key's id. It survives a rotation, because agents are told apart by it.
    pub id: String,
    /// Shown after `@` where two keys use one agent name.
    pub name: String,
    pub role: Role,
    /// The projects that the key is limited to. It is empty for all of them.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub projects: Vec<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub expires_at: Option<Timestamp>,
    /// A random value that is new at each rotation, and whose hash the tenant stores. Only the
    /// default tenant takes a key without one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub nonce: Option<String>,
    /// A random value that only a dashboard's token has. The token is live for as long as the
    /// tenant stores this value's hash.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub session: Option<String>,
    /// Only an OAuth access token has it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub grant: Option<Box<GrantTerms>>,
    /// An earlier root secret signed it. That secret may have leaked, so the tenant compares the
    /// whole identity with the one that it has stored.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub has_old_signature: bool,
}

/// What a person has agreed to on the consent page, beside the role and the project.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct GrantTerms {
    pub agent: String,
    pub devices: bool,
    /// The one URL at which the token is good.
    pub audience: String,
}

/// The root secret, and those that it has replaced.
#[derive(Clone, Copy)]
pub struct Secrets<'a> {
    pub current: &'a str,
    /// Commas or white space separate them. They open nothing, and only vouch for stored keys.
    pub previous: &'a str,
}

impl<'a> From<&'a str> for Secrets<'a> {
    fn from(current: &'a str) -> Self {
        Self {
            current,
            previous: "",
        }
    }
}

impl<'a> Secrets<'a> {
    /// The current secret, and then the previous ones.
    pub fn all(self) -> impl Iterator<Item = &'a str> {
        std::iter::once(self.current).chain(self.earlier())
    }

    /// For what must end when the root secret is rotated.
    pub fn only_current(self) -> Self {
        self.current.into()
    }

    fn earlier(self) -> impl Iterator<Item = &'a str> {
        let secrets = self.previous.split([',', ' ', '\r', '\n']);
        secrets.filter(|secret| secret.len() >= SECRET_BYTES_MIN)
    }

    pub fn identify(self, key: &str) -> Option<Identity> {
        if let Some(identity) = Identity::verify(self.current, key) {
            return Some(identity);
        }
        let identity = self
            .earlier()
            .find_map(|secret| Identity::verify(secret, key))?;
        let is_stored =
            identity.nonce.is_some() && identity.session.is_none() && identity.grant.is_none();
        is_stored.then_some(Identity {
            has_old_signature: true,
            ..identity
        })
    }

    pub fn unseal(self, sealed: &str) -> Option<&str> {
        self.all().find_map(|secret| unseal(secret, sealed))
    }
}

impl Identity {
    /// An identity in the default tenant, with its name as its id.
    pub fn named(name: &str, role: Role) -> Self {
        Self {
            tenant: DEFAULT_TENANT.to_owned(),
            id: name.to_owned(),
            name: name.to_owned(),
            role,
            projects: Vec::new(),
            expires_at: None,
            nonce: None,
            session: None,
            grant: None,
            has_old_signature: false,
        }
    }

    /// A hash of all that the key may do.
    pub fn terms(&self) -> String {
        let terms = (
            &self.tenant,
            &self.name,
            self.role,
            &self.projects,
            self.expires_at,
        );
        hash(&serde_json::to_string(&terms).unwrap_or_default())
    }

    pub fn has_expired(&self, now: Timestamp) -> bool {
        self.expires_at.is_some_and(|at| at <= now)
    }

    /// Ids and names are joined with `/` and `@` elsewhere, so they keep to a plain alphabet.
    pub fn is_plain(word: &str) -> bool {
        (1..=64).contains(&word.len())
            && word
                .bytes()
                .all(|byte| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte))
    }

    pub fn sign(&self, secret: &str) -> String {
        let body = BASE64.encode(serde_json::to_vec(self).unwrap_or_default());
        let tag = mac(secret, &body)
            .map(|mac| BASE64.encode(mac.finalize().into_bytes()))
            .unwrap_or_default();
        format!("{PREFIX}{body}.{tag}")
    }

    /// Whose key this is, if `secret` signed it or is the key itself.
    pub fn verify(secret: &str, key: &str) -> Option<Self> {
        // The MACs are compared and not the texts, so that the time taken reveals nothing.
        let secret_tag = mac(secret, secret)?.finalize().into_bytes();
        if mac(secret, key)?.verify(&secret_tag).is_ok() {
            return Some(Self::named("root", Role::Admin));
        }
        let (body, tag) = key.strip_prefix(PREFIX)?.split_once('.')?;
        mac(secret, body)?
            .verify_slice(&BASE64.decode(tag).ok()?)
            .ok()?;
        let identity: Self = serde_json::from_slice(&BASE64.decode(body).ok()?).ok()?;
        [&identity.tenant, &identity.id, &identity.name]
            .iter()
            .all(|word| Self::is_plain(word))
            .then_some(identity)
    }
}

/// Whether the text has the form of a key. Any other bearer token can only be a root secret.
pub fn is_key(text: &str) -> bool {
    text.starts_with(PREFIX)
}

/// The tenant's id, if `id` has the form of a stored key's.
pub fn tenant_of(id: &str) -> Option<&str> {
    let (tenant, digits) = id.trim().rsplit_once('-')?;
    (digits.len() == ID_DIGITS && digits.bytes().all(|byte| byte.is_ascii_hexdigit()))
        .then_some(tenant)
}

/// `text` with a MAC after it. It can never pass for a key, whose body has no spaces.
pub fn seal(secret: &str, text: &str) -> String {
    let tag = mac(secret, &format!("sealed {text}"))
        .map(|mac| BASE64.encode(mac.finalize().into_bytes()));
    format!("{text}.{}", tag.unwrap_or_default())
}

/// The text that [`seal`] was given, if `secret` sealed it.
pub fn unseal<'a>(secret: &str, sealed: &'a str) -> Option<&'a str> {
    let (text, tag) = sealed.rsplit_once('.')?;
    mac(secret, &format!("sealed {text}"))?
        .verify_slice(&BASE64.decode(tag).ok()?)
        .ok()?;
    Some(text)
}

pub fn hash(text: &str) -> String {
    hex(&Sha256::digest(text))
}

fn mac(secret: &str, message: &str) -> Option<Hmac<Sha256>> {
    Some(
        Hmac::new_from_slice(secret.as_bytes())
            .ok()?
            .chain_update(PREFIX)
            .chain_update(message),
    )
}

pub fn hex<'a>(bytes: impl IntoIterator<Item = &'a u8>) -> String {
    bytes
        .into_iter()
        .flat_map(|byte| [byte >> 4, byte & 15])
        .filter_map(|digit| char::from_digit(digit.into(), 16))
        .collect()
}

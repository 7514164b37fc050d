//! Commands, from JSON.

use serde_json::Value;

use super::InputError;
use super::fields::{Fields, amount, duration, flag, id, name, quoted, reason, resources, time};
use crate::{Claim, Command, Mode, Party, Renewal, Selection, Session, Text, Wait};

const DEFAULT_TTL_MS: u64 = 10 * 60 * 1_000;
const OPS: &str =
    "claim, release, renew, touch, transfer, break, cancel, suspend, attend, leave, tick";

pub(super) fn command(value: Value) -> Result<Command, InputError> {
    let mut fields = Fields::of(value)?;
    let command = match &*fields.required("op", name)? {
        "claim" => Command::Claim {
            by: party(&mut fields)?,
            claim: claim(&mut fields)?,
            wait: wait(&mut fields)?,
        },
        "release" => Command::Release {
            by: party(&mut fields)?,
            what: selection(&mut fields)?,
        },
        "renew" => Command::Renew {
            by: party(&mut fields)?,
        },
        "touch" => Command::Touch {
            by: party(&mut fields)?,
        },
        "transfer" => Command::Transfer {
            by: party(&mut fields)?,
            lease: fields.required("lease", id)?,
            to: fields.required("to", name)?,
            origin: Text::default(),
        },
        "break" => Command::Break {
            by: fields.required("agent", name)?,
            lease: fields.required("lease", id)?,
            reason: fields.required("reason", reason)?,
        },
        "cancel" => Command::Cancel {
            waiter: fields.required("waiter", id)?,
        },
        "suspend" => Command::Suspend {
            waiter: fields.required("waiter", id)?,
        },
        "attend" => Command::Attend(Session {
            id: fields.required("session", name)?,
            until: fields.optional("until", time)?,
        }),
        "leave" => Command::Leave {
            session: fields.required("session", name)?,
        },
        "tick" => Command::Tick,
        other => {
            return Err(InputError::new(
                "op",
                format!("{} is not one of {OPS}", quoted(other)),
            ));
        }
    };
    fields.finish()?;
    Ok(command)
}

fn party(fields: &mut Fields) -> Result<Party, InputError> {
    Ok(Party {
        agent: fields.required("agent", name)?,
        session: fields.optional("session", name)?,
    })
}

fn claim(fields: &mut Fields) -> Result<Claim, InputError> {
    let any_of = fields.optional("any_of", resources)?;
    let resources = match any_of {
        Some(_) => fields.optional("resources", resources)?.unwrap_or_default(),
        None => fields.required("resources", resources)?,
    };
    let ttl_ms = fields.optional("ttl_ms", id)?;
    let claim = Claim {
        resources,
        mode: fields.optional("mode", mode)?.unwrap_or_default(),
        reason: fields.optional("reason", reason)?.unwrap_or_default(),
        ttl_ms: ttl_ms.unwrap_or(DEFAULT_TTL_MS),
        keep_ttl: ttl_ms.is_none(),
        renewal: fields.optional("renewal", renewal)?.unwrap_or_default(),
        origin: Text::default(),
        zone: Text::default(),
        choices: Vec::new(),
    };
    let count = fields.optional("count", amount)?;
    let slots = fields.optional("slots", amount)?;
    // Checked before the step, whose expiries and answers an error could not carry.
    claim
        .with_pools(any_of.unwrap_or_default(), count, slots)
        .and_then(crate::engine::checked)
        .map_err(|rejection| InputError::new("claim", format!("is not valid: {rejection}")))
}

fn wait(fields: &mut Fields) -> Result<Wait, InputError> {
    Ok(Wait {
        duration_ms: fields.optional("wait_ms", duration)?.unwrap_or_default(),
        keep_place: fields.optional("keep_place", flag)?.unwrap_or_default(),
        ticket: fields.optional("ticket", name)?.unwrap_or_default(),
        ..Wait::default()
    })
}

fn selection(fields: &mut Fields) -> Result<Selection, InputError> {
    Ok(
        match (
            fields.optional("resources", resources)?,
            fields.optional("partial", flag)?,
        ) {
            (None, _) => Selection::All,
            (Some(resources), Some(true)) => Selection::AnyOf(resources),
            (Some(resources), _) => Selection::Exactly(resources),
        },
    )
}

fn mode(field: &str, value: &Value) -> Result<Mode, InputError> {
    match value.as_str() {
        Some("exclusive") => Ok(Mode::Exclusive),
        Some("shared") => Ok(Mode::Shared),
        _ => Err(InputError::new(field, r#"must be "exclusive" or "shared""#)),
    }
}

fn renewal(field: &str, value: &Value) -> Result<Renewal, InputError> {
    match value.as_str() {
        Some("activity") => Ok(Renewal::Activity),
        Some("explicit") => Ok(Renewal::Explicit),
        _ => Err(InputError::new(
            field,
            r#"must be "activity" or "explicit""#,
        )),
    }
}

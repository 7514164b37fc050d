//! A call's way from its frame to its feature: it is checked, authorised, and replayed if it can be.

use std::collections::BTreeSet;

use leasehold_api::catalogue::{self, ToolInfo};
use leasehold_api::devices::results;
use leasehold_api::key::Identity;
use leasehold_api::leases::{ClaimInput, Granted, chosen_name};
use leasehold_api::protection::{HOOK_SUFFIX, Origin};
use leasehold_api::request::{Request, RequestKey};
use leasehold_api::wire::{self, ClientFrame};
use leasehold_api::{Effect, Invalid, Object, Outcome, Status};
use leasehold_core::{Engine, Party, Resource};

use super::delivery::{self, drain};
use super::{
    Answer, Call, Caller, Features, Input, Line, Mark, ResultOptions, Route, Turn, connections,
    parked,
};
use crate::Result;
use crate::store::{agents, requests};

/// Looks up the request keys of a whole batch with one statement.
pub(crate) fn expect(turn: &mut Turn<'_>, inputs: &[Input]) -> Result<()> {
    let keys = inputs.iter().filter_map(likely_record);
    turn.kernel.requests.expect(turn.writes, turn.now, keys)
}

/// The key under which a call will most likely be recorded. A wrong guess only costs a look-up.
fn likely_record(input: &Input) -> Option<String> {
    let Input::Frame {
        line,
        frame: ClientFrame::Call(call),
    } = input
    else {
        return None;
    };
    let text = |field| {
        let text = call.args.get(field)?.as_str()?;
        RequestKey::is_well_formed(text).then_some(text)
    };
    let agent = agents::id(text("agent")?, &line.key.id);
    Some(requests::key(&agent, text("request_id")?))
}

/// With a `restriction`, only a call that has been made before is served.
pub(crate) fn serve(
    turn: &mut Turn<'_>,
    features: &mut Features<'_>,
    line: &Line,
    call: wire::Call,
    restriction: Option<Outcome>,
) -> Result<()> {
    let origin = call.origin.map(|origin| *origin).unwrap_or_default();
    let request = match admit(turn, &line.key, &call.tool, call.args, &origin) {
        Ok(request) => request,
        Err(refusal) => {
            turn.send_result(&line.id, call.id, refusal);
            return Ok(());
        }
    };
    let party = match &request.agent {
        Some(name) if origin.hook.is_some() => {
            line.party(name.strip_suffix(HOOK_SUFFIX).unwrap_or(name))
        }
        Some(name) => line.party(name),
        None => Party {
            agent: agents::id(&line.key.name, &line.key.id),
            session: None,
        },
    };
    let wait_ms = if turn.host.is_blank() {
        0
    } else {
        request.wait.ms
    };
    let route = Route {
        line: line.id.clone(),
        id: call.id,
        socket: line.socket,
        job: None,
        acks: call.ack.is_some(),
        quiet: !request.inbox || origin.hook.is_some(),
        request_key: request.key.clone().map(|key| (key.id, key.fingerprint)),
        until: turn.now + wait_ms,
        options: ResultOptions {
            brief: false,
            note: request.wait.note.clone(),
            news: origin.news && origin.hook.is_some(),
        },
    };
    let caller = Caller {
        key: line.key.clone(),
        party,
        is_named: request.agent.is_some(),
        origin,
        route,
        resumes: None,
    };
    if let Some(refusal) = restriction
        && !is_retry(turn, features, &caller, &request)?
    {
        let mut objections = features.iter();
        let objection = objections.find_map(|feature| feature.objection(turn, &caller, &request));
        turn.send_result(&line.id, call.id, objection.unwrap_or(refusal));
        return Ok(());
    }
    connections::attend(turn, line)?;
    drain(turn, features)?;
    if let Some(party) = caller.named() {
        let agents = &mut turn.kernel.agents;
        agents.note(turn.sql, turn.now, &party.agent, &line.key)?;
        let mark = Mark::from_wire(call.ack.unwrap_or(0));
        delivery::acknowledge(turn, features, party, mark)?;
        for feature in features.iter_mut() {
            feature.on_call(turn, party)?;
        }
    }
    replay_or_run(turn, features, caller, request)
}

/// Reads the call, and refuses it if this role may not make it here.
fn admit(
    turn: &Turn<'_>,
    key: &Identity,
    tool: &str,
    arguments: Object,
    origin: &Origin,
) -> Result<Request, Outcome> {
    origin.check()?;
    let request = Request::decode(catalogue::find(tool)?, arguments)?;
    if !key.role.allows(request.tool.effect) {
        let message = match request.tool.effect {
            Effect::Admin => format!(
                "`{tool}` needs an admin key. Ask a person: on the server's machine, the \
                 `leasehold` command has one."
            ),
            _ => format!("This key's role may not call `{tool}`. Use a key with the role `agent`."),
        };
        return Err(Outcome::failure(Status::Denied, message));
    }
    if request.tool.effect == Effect::Admin && turn.is_shared() && !key.projects.is_empty() {
        let message = format!("Here `{tool}` needs an admin key for all projects.");
        return Err(Outcome::failure(Status::Denied, message));
    }
    turn.scope().check(&request)?;
    if request.tool.is_for_fleet != turn.is_fleet() {
        let problem =
            "is served elsewhere: device tools under /v1/fleet, and the others under /v1/projects";
        return Err(Invalid::new("tool", problem).into());
    }
    Ok(request)
}

fn is_retry(
    turn: &mut Turn<'_>,
    features: &Features<'_>,
    caller: &Caller,
    request: &Request,
) -> Result<bool> {
    let Some(key) = &request.key else {
        return Ok(false);
    };
    let agent = &caller.party.agent;
    let requests = &mut turn.kernel.requests;
    Ok(requests
        .find(turn.writes, turn.now, agent, &key.id)?
        .is_some()
        || parked::find(turn, features, agent, &key.id)?.is_some())
}

fn replay_or_run(
    turn: &mut Turn<'_>,
    features: &mut Features<'_>,
    mut caller: Caller,
    request: Request,
) -> Result<()> {
    if let Some(key) = &request.key {
        let agent = &caller.party.agent;
        let record = turn
            .kernel
            .requests
            .find(turn.writes, turn.now, agent, &key.id)?;
        let earlier = parked::find(turn, features, agent, &key.id)?;
        let first = match &record {
            Some(record) => record.fingerprint.as_deref(),
            None => earlier.as_ref().and_then(|call| call.route.fingerprint()),
        };
        if first.is_some_and(|fingerprint| fingerprint != key.fingerprint) {
            turn.answer(caller.answer(reused_key(request.tool)));
            return Ok(());
        }
        if let Some(record) = record {
            let ended = ended_since(turn.engine(), &caller.party, &request, &record);
            let answer = caller.answer(record.outcome);
            turn.answer(Answer { ended, ..answer });
            return Ok(());
        }
        if let Some(earlier) = earlier {
            caller.resumes = Some(earlier.id);
            parked::resume(turn, earlier, &mut caller.route);
        }
    }
    let mut call = Call {
        tool: request.tool,
        caller,
        input: request.input,
    };
    for feature in features {
        match feature.serve(turn, call)? {
            Some(unserved) => call = unserved,
            None => return Ok(()),
        }
    }
    let unserved = Invalid::new("tool", "has no handler on this server");
    turn.answer(call.caller.answer(unserved.into()));
    Ok(())
}

fn reused_key(tool: &ToolInfo) -> Outcome {
    let problem = "was used for a call with other arguments; give each call its own";
    let refusal = Invalid::new("request_id", problem).into();
    if tool.is_for_fleet {
        return results::completed(refusal);
    }
    refusal
}

/// What a claim that is replayed asked for and no longer holds.
fn ended_since(
    engine: &Engine,
    party: &Party,
    request: &Request,
    record: &requests::Record,
) -> Vec<Resource> {
    let Some(input) = request.input::<ClaimInput>() else {
        return Vec::new();
    };
    if record.leases.is_empty() {
        return Vec::new();
    }
    let held: BTreeSet<&str> = (record.leases.iter())
        .filter_map(|id| engine.lease(*id))
        .filter(|held| engine.acts_for(party, held.holder))
        .flat_map(|held| &held.lease.resources)
        .map(Resource::key)
        .collect();
    let mut asked = Vec::from_iter(&input.claim.resources);
    if let Some(grant) = record.outcome.part::<Granted>() {
        let mut names = grant.chosen.iter();
        for choice in &input.claim.choices {
            let member = |name: &String| choice.members.iter().find(|it| chosen_name(it) == *name);
            asked.extend(names.by_ref().take(choice.count).filter_map(member));
        }
    }
    asked
        .into_iter()
        .filter(|one| !held.contains(one.key()))
        .cloned()
        .collect()
}

//! The control channel's two forms: flat (1.0 and 1.1) and JSON-RPC (1.2).

use leasehold_api::Object;
use serde_json::{Value, json};

use super::{field, object, word};

/// A device's success or refusal, in the flat form. It may hold tokens.
pub type Reply = Result<Object, Object>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Form {
    Flat,
    Rpc,
}

const RPC_CODES: [(i64, &str); 11] = [
    (-32001, "occupied"),
    (-32002, "offline"),
    (-32003, "busy"),
    (-32004, "unauthorized"),
    (-32005, "denied"),
    (-32006, "bad-state"),
    (-32601, "unknown-action"),
    (-32602, "bad-arg"),
    (-32700, "parse-error"),
    (-32600, "invalid-request"),
    (-32603, "internal-error"),
];

pub fn rpc_code(name: &str) -> i64 {
    RPC_CODES
        .iter()
        .find(|(_, known)| *known == name)
        .map_or(-32603, |(number, _)| *number)
}

/// Reads a hello. Its shape decides the form, because a device may give the wrong `protocol`.
pub fn hello(mut line: Object) -> Option<(Form, Object)> {
    if line.contains_key("jsonrpc") {
        if word(&line, "method") != "hello" {
            return None;
        }
        return Some((Form::Rpc, take_object(&mut line, "params")));
    }
    (word(&line, "action") == "hello").then_some((Form::Flat, line))
}

/// A reply without the fields that only frame it.
pub fn without_envelope(mut reply: Object) -> Object {
    reply.retain(|name, _| name != "ok" && name != "action");
    reply
}

fn take_object(line: &mut Object, name: &str) -> Object {
    line.get_mut(name)
        .map(Value::take)
        .map(object)
        .unwrap_or_default()
}

impl Form {
    pub fn request(self, id: u64, action: &str, params: Object) -> Vec<u8> {
        let request = match self {
            Self::Rpc => json!({"jsonrpc": "2.0", "id": id, "method": action, "params": params}),
            Self::Flat => [("action".to_owned(), action.into())]
                .into_iter()
                .chain(params)
                .collect::<Object>()
                .into(),
        };
        format!("{request}\n").into_bytes()
    }

    /// The reply to this request, if the line is that and not an event or another's reply.
    pub fn reply(self, id: u64, action: &str, line: Object) -> Option<Reply> {
        match self {
            Self::Rpc => rpc_reply(id, line),
            Self::Flat => flat_reply(action, line),
        }
    }
}

fn rpc_reply(id: u64, mut line: Object) -> Option<Reply> {
    if line.contains_key("method") {
        return None;
    }
    let given = line.get("id")?;
    let is_ours = *given == id || given.as_str().is_some_and(|given| given.parse() == Ok(id));
    // A device that could not read the request cannot know its id.
    if field(&line, "error").is_object() && (is_ours || given.is_null()) {
        let mut error = take_object(&mut line, "error");
        let mut refusal = take_object(&mut error, "data");
        let by_number = RPC_CODES
            .iter()
            .find(|(number, _)| field(&error, "code") == number)
            .map(|(_, name)| *name);
        let code = field(&refusal, "bmahs_code")
            .as_str()
            .or(by_number)
            .unwrap_or("internal-error")
            .to_owned();
        refusal.insert("code".to_owned(), code.into());
        refusal.insert("error".to_owned(), word(&error, "message").into());
        return Some(Err(refusal));
    }
    if !is_ours {
        return None;
    }
    match line.get_mut("result")?.take() {
        Value::Object(result) if field(&result, "ok") == false => Some(Err(result)),
        Value::Object(result) => Some(Ok(result)),
        Value::Null => Some(Ok(Object::new())),
        other => Some(Ok(object(json!({"result": other})))),
    }
}

/// The flat form has no ids, and a reply may have an `event` field just as an event does. So the
/// line's `action` decides whether it is the reply.
fn flat_reply(action: &str, line: Object) -> Option<Reply> {
    let ok = field(&line, "ok").as_bool()?;
    let is_reply = match word(&line, "action") {
        _ if word(&line, "kind") == "event" || word(&line, "type") == "event" => false,
        "event" => false,
        named if named == action => true,
        "hello" => matches!(action, "describe" | "info" | "register"),
        "" => !line.contains_key("event"),
        _ => !ok && !line.contains_key("event"),
    };
    if !is_reply {
        return None;
    }
    Some(if ok { Ok(line) } else { Err(line) })
}

//! Structured logs: a JSON object a line. No caller passes a key, a code or a request's body.

use serde_json::Value;

pub fn error(event: &str, fields: Value) {
    write("error", event, fields);
}

pub fn info(event: &str, fields: Value) {
    write("info", event, fields);
}

fn write(level: &str, event: &str, fields: Value) {
    let at = leasehold_api::time::format(worker::Date::now().as_millis());
    let head = [("at", at.as_str()), ("level", level), ("event", event)]
        .map(|(name, text)| (name.to_owned(), Value::from(text)));
    let line = Value::Object(
        head.into_iter()
            .chain(fields.as_object().cloned().unwrap_or_default())
            .collect(),
    );
    // Both go to workerd's stderr.
    match level {
        "error" => worker::console_error!("{line}"),
        _ => worker::console_warn!("{line}"),
    }
}

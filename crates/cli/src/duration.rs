//! Lengths of time as people type them.

use std::time::Duration;

/// Reads `90`, `90s`, `10m` or `1h30m`. A part of a second counts as a whole one.
pub fn seconds(typed: &str) -> Result<u64, &'static str> {
    let typed = typed.trim();
    let whole = |time: Duration| {
        time.as_secs()
            .saturating_add((time.subsec_nanos() > 0).into())
    };
    // To `humantime`, `M` is a month.
    let read = || humantime::parse_duration(&typed.to_lowercase()).map(whole);
    (typed.parse().or_else(|_| read()))
        .map_err(|_| "give seconds, or a length such as 90s, 10m or 1h30m")
}

pub fn lease_length(typed: &str) -> Result<u64, &'static str> {
    match seconds(typed)? {
        secs @ 1..=86_400 => Ok(secs),
        _ => Err("a lease lasts from 1s to 24h"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn units_are_read_and_a_bare_number_is_seconds() {
        for (typed, secs) in [
            ("90", 90),
            ("10m", 600),
            ("10M", 600),
            (" 1h 30m ", 5_400),
            ("2 min", 120),
            ("500ms", 1),
        ] {
            assert_eq!(seconds(typed), Ok(secs), "{typed}");
        }
        for typed in ["", "-1", "soon", "10x"] {
            assert!(seconds(typed).is_err(), "{typed}");
        }
        assert!(lease_length("0").is_err() && lease_length("25h").is_err());
    }
}

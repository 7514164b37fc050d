//! Text as editors and shells save it.

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Encoding {
    #[default]
    Utf8,
    Utf8WithMark,
    /// What Windows PowerShell's `>` writes.
    Utf16 {
        big_endian: bool,
        mark: bool,
    },
}

/// The text without its byte order mark, or `None` if it is neither UTF-8 nor UTF-16.
pub fn decode(bytes: &[u8]) -> Option<(String, Encoding)> {
    let utf16 = |bytes: &[u8], big_endian, mark| {
        let (pairs, []) = bytes.as_chunks() else {
            return None;
        };
        let read = if big_endian {
            u16::from_be_bytes
        } else {
            u16::from_le_bytes
        };
        let units: Vec<u16> = pairs.iter().copied().map(read).collect();
        Some((
            String::from_utf16(&units).ok()?,
            Encoding::Utf16 { big_endian, mark },
        ))
    };
    match bytes {
        [0xff, 0xfe, rest @ ..] => utf16(rest, false, true),
        [0xfe, 0xff, rest @ ..] => utf16(rest, true, true),
        [1..=0x7f, 0, ..] => utf16(bytes, false, false),
        [0, 1..=0x7f, ..] => utf16(bytes, true, false),
        [0xef, 0xbb, 0xbf, rest @ ..] => Some((
            str::from_utf8(rest).ok()?.to_owned(),
            Encoding::Utf8WithMark,
        )),
        _ => Some((str::from_utf8(bytes).ok()?.to_owned(), Encoding::Utf8)),
    }
}

pub fn encode(text: &str, encoding: Encoding) -> Vec<u8> {
    match encoding {
        Encoding::Utf8 => text.into(),
        Encoding::Utf8WithMark => format!("\u{feff}{text}").into(),
        Encoding::Utf16 { big_endian, mark } => {
            let write = if big_endian {
                u16::to_be_bytes
            } else {
                u16::to_le_bytes
            };
            mark.then_some(0xfeff)
                .into_iter()
                .chain(text.encode_utf16())
                .flat_map(write)
                .collect()
        }
    }
}

/// JavaScript escapes half an emoji where it cut a string short, and serde_json refuses that.
pub fn without_lone_surrogates(json: &str) -> String {
    let unit = |text: &str| u16::from_str_radix(text.strip_prefix("\\u")?.get(..4)?, 16).ok();
    let mut mended = String::with_capacity(json.len());
    let mut rest = json;
    while let Some(at) = rest.find('\\') {
        mended.push_str(&rest[..at]);
        rest = &rest[at..];
        let (length, replacement) = match (unit(rest), rest.get(6..).and_then(unit)) {
            (Some(0xd800..=0xdbff), Some(0xdc00..=0xdfff)) => (12, None),
            (Some(0xd800..=0xdfff), _) => (6, Some("\u{fffd}")),
            _ if rest.starts_with("\\\\") => (2, None),
            _ => (1, None),
        };
        mended.push_str(replacement.unwrap_or(&rest[..length]));
        rest = &rest[length..];
    }
    mended + rest
}

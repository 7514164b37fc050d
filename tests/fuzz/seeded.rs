//! The fuzzers' checks on their seeds, and on seeded changes to those.
//!
//! `LEASEHOLD_FUZZ_INPUTS` multiplies the number of changed inputs.

mod checks;

use std::panic;

const WORDS: &[&str] = &[
    "null",
    "true",
    "0",
    "-1",
    "1.5",
    "1e308",
    "1e999",
    "4294967295",
    "4503599627370494",
    "18446744073709551615",
    "\"\"",
    "[]",
    "{}",
    r#""\u202e\u001b[2J\n""#,
    r#""\u0000""#,
    r#""\ud83d""#,
    "\"缓存\"",
    "\"**\"",
    "\"../a\"",
    "'",
    "$(",
    "`",
    "\\",
    "<<",
    "{a,b}",
];

struct Random(u64);

impl Random {
    fn below(&mut self, bound: usize) -> usize {
        self.0 = self
            .0
            .wrapping_mul(6_364_136_223_846_793_005)
            .wrapping_add(1);
        (self.0 >> 33) as usize % bound
    }
}

/// Splits a seed into its strings, its other words and its punctuation.
fn tokens(seed: &str) -> Vec<String> {
    let token = regex_lite::Regex::new(r#""(\\.|[^"\\])*"|[\w.-]+|."#).unwrap();
    token
        .find_iter(seed)
        .map(|found| found.as_str().to_owned())
        .collect()
}

/// Mostly it changes values, so that the JSON stays whole.
fn changed(seed: &[String], random: &mut Random) -> String {
    let mut tokens = seed.to_vec();
    let is_value = |at: &usize| {
        !"[]{},:|".contains(&seed[*at]) && seed.get(at + 1).is_none_or(|next| next != ":")
    };
    let values: Vec<usize> = (0..seed.len()).filter(is_value).collect();
    for _ in 0..=random.below(3) {
        let at = values[random.below(values.len())];
        tokens[at] = match random.below(12) {
            0 => String::new(),
            1 => {
                let depth = 90 + random.below(40);
                "[".repeat(depth) + &"]".repeat(depth)
            }
            2 => format!("\"{}\"", r#"\"é"#.repeat(random.below(3_000))),
            3 | 4 => seed[values[random.below(values.len())]].clone(),
            _ => WORDS[random.below(WORDS.len())].to_owned(),
        };
    }
    tokens.concat()
}

fn run(seeds: &str, inputs: usize, check: fn(&[u8])) {
    let factor = std::env::var("LEASEHOLD_FUZZ_INPUTS").map_or(1, |factor| factor.parse().unwrap());
    let tokens: Vec<Vec<String>> = seeds.lines().map(tokens).collect();
    let mut random = Random(1);
    let changes = tokens.iter().cycle().take(inputs * factor);
    let changes = changes.map(|seed| changed(seed, &mut random));
    let fails = |input: &String| panic::catch_unwind(|| check(input.as_bytes())).is_err();
    let all = seeds.lines().map(str::to_owned).chain(changes);
    let failed: Vec<String> = all.filter(fails).take(10).collect();
    assert!(failed.is_empty(), "these failed:\n{}", failed.join("\n"));
}

#[test]
fn backup() {
    run(include_str!("seeds/backup.txt"), 60, checks::backup::check);
}

#[test]
fn device() {
    run(include_str!("seeds/device.txt"), 100, checks::device::check);
}

#[test]
fn hook() {
    run(include_str!("seeds/hook.txt"), 500, checks::hook::check);
}

#[test]
fn shell() {
    run(include_str!("seeds/shell.txt"), 1_000, checks::shell::check);
}

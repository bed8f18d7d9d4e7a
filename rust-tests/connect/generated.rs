//! Seeded strings, well formed and damaged. None can name a host or a port, so all of them lead to
//! the test's own server.

use fastrand::Rng;

use super::oracle::{VERSION, agreed};
use super::site::{ODD_PASSWORD, Site};

const ROUNDS: u64 = 150;

fn pick<T: Copy>(rng: &mut Rng, choices: &[T]) -> T {
    choices[rng.usize(..choices.len())]
}

fn settings(rng: &mut Rng) -> Vec<(&'static str, String)> {
    let marks: Vec<char> = r#"ab '"\=&%?/:@,+#[]"#.chars().collect();
    let noise = (0..rng.usize(..8)).map(|_| pick(rng, &marks)).collect();
    let (user, password) = pick(rng, &[("odd@corp", ODD_PASSWORD), ("postgres", "")]);
    let modes = ["disable", "allow", "prefer", "require"];
    let mut settings = vec![
        ("user", user.into()),
        ("password", password.into()),
        ("dbname", pick(rng, &["shop", "my db/é"]).into()),
        ("application_name", noise),
        ("sslmode", pick(rng, &modes).into()),
        ("options", r"-c search_path=one,\ two".into()),
        ("connect_timeout", pick(rng, &["0", "20", "+30"]).into()),
    ];
    rng.shuffle(&mut settings[3..]);
    settings.truncate(rng.usize(4..=7));
    rng.shuffle(&mut settings);
    settings
}

fn as_pairs(rng: &mut Rng) -> String {
    let mut text = String::new();
    for (keyword, value) in settings(rng) {
        let quote = if value.is_empty() || rng.bool() {
            "'"
        } else {
            ""
        };
        text += &format!("{keyword}{}{quote}", pick(rng, &["=", "=", " = ", "=\t"]));
        for c in value.chars() {
            if "'\\".contains(c) || (c == ' ' && quote.is_empty()) || rng.u8(..20) == 0 {
                text.push('\\');
            }
            text.push(c);
        }
        text += &format!("{quote}{}", pick(rng, &[" ", "  ", "\r\n", "\x0b"]));
    }
    text
}

/// What follows the host of a URI.
fn as_path_and_query(rng: &mut Rng) -> String {
    let mut parameters = Vec::new();
    for (keyword, value) in settings(rng) {
        let encode = |byte: u8| match byte {
            _ if rng.u8(..8) == 0 => format!("%{byte:02x}"),
            b'%' | b'&' | b'=' | b' ' | 128.. => format!("%{byte:02X}"),
            _ => char::from(byte).to_string(),
        };
        let value: String = value.bytes().map(encode).collect();
        parameters.push(format!("{keyword}={value}"));
    }
    format!("{}?{}", pick(rng, &["", "postgres"]), parameters.join("&"))
}

/// Half the time, removes one character or adds one of `marks`.
fn damage(rng: &mut Rng, text: String, marks: &[char]) -> String {
    let mut chars: Vec<char> = text.chars().collect();
    let at = rng.usize(..chars.len());
    match rng.u8(..4) {
        0 => drop(chars.remove(at)),
        1 => chars.insert(at, pick(rng, marks)),
        _ => {}
    }
    chars.into_iter().collect()
}

fn compare(make: impl Fn(&mut Rng) -> String) {
    let site = Site::shared();
    let connects = |seed: &u64| {
        let conninfo = site.expand(&make(&mut Rng::with_seed(*seed)));
        match agreed(*VERSION, &conninfo, &site.variables("")) {
            Ok(_) => true,
            Err(error) => {
                assert!(!error.to_string().contains("w rd"), "{conninfo}: {error}");
                false
            }
        }
    };
    let connected = (0..ROUNDS).filter(connects).count() as u64;
    let both_outcomes = ROUNDS / 3..ROUNDS * 9 / 10;
    assert!(both_outcomes.contains(&connected), "{connected} connected");
}

#[test]
fn generated_keyword_strings_give_libpq_s_outcome() {
    compare(|rng| {
        let text = as_pairs(rng);
        damage(rng, text, &['\'', '\\', ' ', '=', '"'])
    });
}

#[test]
fn generated_uris_give_libpq_s_outcome() {
    compare(|rng| {
        let text = as_path_and_query(rng);
        let text = damage(rng, text, &['%', '&', '=', '?', '@', '/', '#']);
        format!(
            "postgresql://{}/{text}",
            pick(rng, &["", "{at}", "x:y@{at}"])
        )
    });
}

//! The strings of `strings.txt`.

use super::oracle::agreed;
use super::site::Site;

#[test]
fn real_world_strings_give_libpq_s_outcome_and_no_error_holds_a_password() {
    let site = Site::shared();
    let lines = include_str!("strings.txt").lines();
    let mut wrong = Vec::new();
    for row in lines.filter(|line| !line.is_empty() && !line.starts_with('#')) {
        let columns: Vec<&str> = row.splitn(4, '|').map(str::trim).collect();
        let [since, expected, variables, conninfo] = columns[..] else {
            panic!("malformed row: {row}");
        };
        let since = match since {
            "never" => u32::MAX,
            version => version.parse().unwrap(),
        };
        let expected = site.expand(expected);
        let outcome = agreed(since, &site.expand(conninfo), &site.variables(variables));
        let right = match (&outcome, expected.strip_prefix("! ")) {
            (Ok(info), None) => {
                let how = match info.tls {
                    Some(_) => "tls",
                    None if info.address.starts_with('/') => "unix",
                    None => "plain",
                };
                expected == format!("{how} {}/{}", info.user, info.database)
            }
            (Err(error), Some(cause)) => {
                error.to_string().contains(cause) && !format!("{error:?}").contains("s3cret")
            }
            _ => false,
        };
        if !right {
            wrong.push(format!("{row}\n    {outcome:?}"));
        }
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}

//! Service files: named groups of settings.

use std::path::Path;

use super::environment::Environment;
use super::keywords::{Keywords, is_secret, keyword};
use super::{bad_config, lines};
use crate::Result;

/// libpq has one of these compiled in: on Debian, on Red Hat, from its packagers, from source.
const SYSTEM_FOLDERS: [&str; 4] = [
    "/etc/postgresql-common",
    "/etc",
    "/etc/sysconfig/pgsql",
    "/usr/local/pgsql/etc",
];

/// Fills what `given` leaves unset from the service that it, or `PGSERVICE`, names.
pub(super) fn fill(given: &mut Keywords, environment: &Environment) -> Result<()> {
    let name = given.bytes("service").or(environment.get("PGSERVICE"));
    let Some(name) = name.map(<[u8]>::to_vec) else {
        return Ok(());
    };
    let exists = |path: &String| Path::new(path).exists();
    let own = environment
        .text("PGSERVICEFILE")?
        .or_else(|| environment.in_home(".pg_service.conf").filter(exists));
    let in_folder = |folder: &str| Some(format!("{folder}/pg_service.conf")).filter(exists);
    let system = match environment.text("PGSYSCONFDIR")? {
        Some(folder) => in_folder(&folder),
        None => SYSTEM_FOLDERS.into_iter().find_map(in_folder),
    };
    let paths: Vec<String> = own.into_iter().chain(system).collect();
    for path in &paths {
        let found = fill_from_file(given, &name, path);
        if found.map_err(|error| error.context(format_args!("service file {path:?}")))? {
            return Ok(());
        }
    }
    let name = name.escape_ascii();
    Err(bad_config(match paths.as_slice() {
        [] => format!("there is no service file to define the service \"{name}\""),
        _ => format!("no line [{name}] begins a service in {paths:?}"),
    }))
}

fn fill_from_file(given: &mut Keywords, name: &[u8], path: &str) -> Result<bool> {
    let lines = lines::read(path).map_err(|error| bad_config(error.to_string()))?;
    let heading = [b"[", name, b"]"].concat();
    let mut group = lines
        .iter()
        .map(|(number, line)| (number, line.trim_ascii()))
        .skip_while(|(_, line)| !line.starts_with(&heading));
    if group.next().is_none() {
        return Ok(false);
    }
    for (number, line) in group.take_while(|(_, line)| !line.starts_with(b"[")) {
        let (keyword, value) =
            setting(line).map_err(|reason| bad_config(format!("line {number} {reason}")))?;
        given.set_default(keyword, value);
    }
    Ok(true)
}

fn setting(line: &[u8]) -> Result<(&'static str, &[u8]), &'static str> {
    if line.starts_with(b"ldap") {
        return Err("asks for an LDAP lookup, which is not supported");
    }
    let equals = memchr::memchr(b'=', line).ok_or("is not keyword=value")?;
    let (name, value) = (&line[..equals], &line[equals + 1..]);
    match keyword(name.trim_ascii()).ok_or("has an unknown or upper-case keyword")? {
        "service" => Err("names a service inside a service"),
        // libpq reads this line too, and takes the spaces as part of the password.
        keyword if is_secret(keyword) && keyword.len() == name.len() => Ok((keyword, value)),
        keyword => Ok((keyword, value.trim_ascii())),
    }
}

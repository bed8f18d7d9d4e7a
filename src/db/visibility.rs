//! Whether a session sees every committed row.

use super::Session;
use crate::Result;

/// Why it may not, in words.
pub(crate) fn why_rows_may_be_missing(session: &mut Session) -> Result<Option<String>> {
    let sql = "SELECT CASE
        WHEN pg_is_in_recovery() THEN 'the server is a standby, which may be behind'
        WHEN EXISTS (
            SELECT FROM pg_class WHERE starts_with(relname, 'neograph_checkpoint')
                AND pg_table_is_visible(oid) AND row_security_active(oid)
        ) THEN 'row-level security may hide rows from this role'
    END";
    Ok(session.query_one(sql, &[])?.get(0))
}

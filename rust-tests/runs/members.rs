//! The members of an export's lines.

use neograph_pg::ErrorKind;

use super::{ended, export, import};
use crate::support::database::Database;
use crate::support::records::{pending_write, save_all};

#[test]
fn a_record_with_a_member_too_many_or_too_few_is_refused() {
    let (from, to) = (Database::new(), Database::new());
    let (from, to) = (from.store(), to.store());
    save_all(&from, [ended("t", "last")]);
    let write = pending_write("task", "1");
    from.put_writes("t", "last", write).wait().unwrap();
    let text = export(&from);
    for (member, changed, problem) in [
        (
            "\"metadata\"",
            "\"odd\":1,\"metadata\"",
            "unknown field `odd`",
        ),
        ("\"sends\"", "\"odd\":1,\"sends\"", "unknown field `odd`"),
        ("\"checkpoint_id\":\"last\",", "", "field `checkpoint_id`"),
        ("\"task_id\":\"task\",", "", "field `task_id`"),
    ] {
        let error = import(&to, &text.replace(member, changed)).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::InvalidInput);
        assert!(error.to_string().contains(problem), "{error}");
    }
    assert_eq!(import(&to, &text).unwrap().families, 1);
}

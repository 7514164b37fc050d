//! Reads all the stored leases, which is most of what waking a large project costs.

use std::sync::Arc;

use leasehold_core::{Lease, LeaseReader};

use crate::Result;
use crate::sql::Sql;

/// Rows in a page. With [`JOINED_BYTES`] each, they stay below the 2 MB that a value may have.
const PAGE_ROWS: u64 = 1_000;
/// A larger row is read alone. So is an empty one, which would else be passed over.
const JOINED_BYTES: u64 = 1_800;

/// One text crosses from SQLite several times faster than its rows do. JSON holds no line break.
const PAGE: &str = "SELECT count(*), coalesce(max(id), 0),
    coalesce(group_concat(CASE WHEN size BETWEEN 1 AND ?3 THEN body END, char(10)), ''),
    '[' || coalesce(group_concat(CASE WHEN size NOT BETWEEN 1 AND ?3 THEN id END), '') || ']'
    FROM (SELECT id, body, length(CAST(body AS BLOB)) AS size FROM leases
        WHERE id > ?1 ORDER BY id LIMIT ?2)";

/// Wasm memory never shrinks, so the text of the table is never held at once, and `make_room` is
/// told the weight so far while it grows.
pub(super) fn load(sql: &dyn Sql, make_room: &dyn Fn(usize)) -> Result<Vec<Arc<Lease>>> {
    let (mut leases, mut reader, mut after) = (Vec::new(), LeaseReader::default(), 0);
    loop {
        let params = [after, PAGE_ROWS, JOINED_BYTES].map(Into::into);
        let Some(page) = sql.query(PAGE, &params)?.pop() else {
            return Ok(leases);
        };
        for body in page.text(2)?.lines() {
            leases.push(Arc::new(reader.read(body)?));
        }
        for id in page.json::<Vec<u64>>(3)? {
            for row in sql.query("SELECT body FROM leases WHERE id = ?", &[id.into()])? {
                leases.push(Arc::new(reader.read(row.text(0)?)?));
            }
            make_room(reader.weight());
        }
        make_room(reader.weight());
        if page.number(0)? < PAGE_ROWS {
            return Ok(leases);
        }
        after = page.number(1)?;
    }
}
